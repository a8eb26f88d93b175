/* Operations on a service, of which the peer is both a client and a server. */
#ifndef TESTS_CRASH_CALLS_H
#define TESTS_CRASH_CALLS_H

#include "tests/crash/operations.h"

extern const struct operation serving, serving_cancelled, failing;
extern const struct operation submitting, submitting_view, cancelling, collecting, closing_service;

#endif
