#include "tokens.h"

#include <err.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define SEPARATORS " \t\n,[]"
#define BYTE_ORDER_MARK "\xef\xbb\xbf" /* with which Windows editors start a file */

static int64_t count_words(const char *line)
{
    int64_t count = 0;
    for (; *(line += strspn(line, SEPARATORS)); line += strcspn(line, SEPARATORS))
        count++;
    return count;
}

accel_tensor *tokens_parse(const struct gpt2 *model, const char *line, int64_t fewest, int64_t most)
{
    if (strncmp(line, BYTE_ORDER_MARK, strlen(BYTE_ORDER_MARK)) == 0)
        line += strlen(BYTE_ORDER_MARK);
    int64_t count = count_words(line);
    if (count < fewest || count > most) {
        if (count < fewest)
            warnx("the line has %" PRId64 " tokens, and needs at least %" PRId64, count, fewest);
        else
            warnx("the line has %" PRId64 " tokens, but the model's %" PRId64
                  " positions leave room for %" PRId64,
                  count, model->sizes.positions, most > 0 ? most : 0);
        return NULL;
    }
    accel_tensor *tokens = accel_tensor_new(gpt2_host(model), ACCEL_INT64, 1, &count);
    int64_t *ids = accel_tensor_mutable_data(tokens);
    for (int64_t i = 0; ids && i < count; i++) {
        char *end;
        line += strspn(line, SEPARATORS);
        ids[i] = strtoll(line, &end, 10);
        if (end != line + strcspn(line, SEPARATORS) || ids[i] < 0 ||
            ids[i] >= model->sizes.vocabulary) {
            warnx("token %" PRId64 " of the line is no id from 0 to %" PRId64, i + 1,
                  model->sizes.vocabulary - 1);
            return NULL;
        }
        line = end;
    }
    return tokens;
}

void tokens_print(const accel_tensor *tokens)
{
    const int64_t *ids = accel_tensor_data(tokens);
    for (int64_t i = 0; i < accel_tensor_elements(tokens); i++)
        printf("%s%" PRId64, i ? " " : "", ids[i]);
}
