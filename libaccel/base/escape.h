/* Writing text that users chose, which may hold any byte, so that it stays text. */
#ifndef ACCEL_BASE_ESCAPE_H
#define ACCEL_BASE_ESCAPE_H

#include <stdio.h>

/* The bytes in the UTF-8 character that starts a string, or 0 if none does. */
size_t utf8_length(const char *text);

/* For a terminal: whatever could command it or reorder its line, and each byte that is not UTF-8,
 * becomes \xNN. Pads with spaces to `width` columns. */
void escape_for_terminal(FILE *stream, const char *text, int width);

/* The same in exactly `width` columns, at least 3. A longer text ends in "...". */
void escape_for_column(FILE *stream, const char *text, int width);

/* A JSON string with its quotes, and with U+FFFD for each byte that is not UTF-8. */
void escape_for_json(FILE *stream, const char *text);

/* The value of a Prometheus label, with its quotes. Different texts must stay different series, so
 * each byte that is not UTF-8, or is part of a U+FFFD, becomes U+FFFD and two hex digits. */
void escape_for_prometheus(FILE *stream, const char *text);

#endif
