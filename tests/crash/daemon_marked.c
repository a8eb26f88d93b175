/* Linked around the daemon's own objects with --wrap, so that the tracer can find its work. */
#include <stddef.h>
#include <stdint.h>

#include "tests/crash/marks.h"

/* As in the daemon's domain.h, exports.h and requests.h, which are not for tests to include. */
struct domain;
struct exports;
struct service;
struct session;
typedef void disconnect_function(struct domain *domain, uint32_t member);
typedef void answer_function(struct service *service, struct session *session, size_t length);
typedef void collect_function(struct exports *exports);

/* NOLINTBEGIN(bugprone-reserved-identifier): the linker chooses these names */
disconnect_function __real_domain_disconnect, __wrap_domain_disconnect;
answer_function __real_service_answer, __wrap_service_answer;
collect_function __real_exports_collect, __wrap_exports_collect;
/* NOLINTEND(bugprone-reserved-identifier) */

__attribute__((constructor)) static void open_marks(void)
{
    marks_open();
}

void __wrap_domain_disconnect(struct domain *domain, uint32_t member)
{
    bool is_traced = mark_begin(MARK_DISCONNECT);
    __real_domain_disconnect(domain, member);
    if (is_traced)
        mark_end();
}

void __wrap_service_answer(struct service *service, struct session *session, size_t length)
{
    bool is_traced = mark_begin(MARK_REQUEST);
    __real_service_answer(service, session, length);
    if (is_traced)
        mark_end();
}

void __wrap_exports_collect(struct exports *exports)
{
    bool is_traced = mark_begin(MARK_COLLECT);
    __real_exports_collect(exports);
    if (is_traced)
        mark_end();
}
