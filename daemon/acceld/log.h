/* The daemon's messages, on stderr. */
#ifndef ACCELD_LOG_H
#define ACCELD_LOG_H

#include <stdio.h>

#define log_line(format, ...) fprintf(stderr, "acceld: " format "\n", __VA_ARGS__)

#endif
