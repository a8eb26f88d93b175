/* Token ids as lines of text. */
#ifndef TOKENS_H
#define TOKENS_H

#include "gpt2.h"

/* The ids in a line, which spaces, commas or brackets separate. Says on stderr why not, and gives
 * NULL, unless there are `fewest` to `most`, all in the model's vocabulary. */
accel_tensor *tokens_parse(const struct gpt2 *model, const char *line, int64_t fewest,
                           int64_t most);

/* Prints them with spaces between. */
void tokens_print(const accel_tensor *tokens);

#endif
