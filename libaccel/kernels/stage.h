/* Inner loops take only dense arrays of the dtype that they compute in. A stage presents any other
 * operand, whether strided, repeated or of half precision, as such an array. */
#ifndef ACCEL_KERNELS_STAGE_H
#define ACCEL_KERNELS_STAGE_H

#include "kernels/convert.h"

enum { STAGE_BYTES = 4096 }; /* a buffer that leaves room for others in the first-level cache */

struct stage {
    accel_dtype stored, computed;
    int64_t step;
    void *buffer; /* the caller's, with room for the most elements that it will ask for */
    const void
        *loaded; /* whose elements the buffer holds, so that a repeated input is not redone */
    int64_t loaded_count;
};

static inline bool stage_is_needed(const struct stage *stage)
{
    return stage->step != 1 || stage->stored != stage->computed;
}

/* The `count` elements from `data` on, for the loop to read. */
static inline void *stage_input(struct stage *stage, void *data, int64_t count)
{
    if (!stage_is_needed(stage))
        return data;
    if (stage->loaded != data || stage->loaded_count < count) {
        convert_run((struct run){stage->buffer, 1, stage->computed},
                    (struct run){data, stage->step, stage->stored}, count);
        stage->loaded = data;
        stage->loaded_count = count;
    }
    return stage->buffer;
}

/* Where the loop writes what is meant for `data`. stage_flush() then delivers it. */
static inline void *stage_output(const struct stage *stage, void *data)
{
    return stage_is_needed(stage) ? stage->buffer : data;
}

static inline void stage_flush(const struct stage *stage, void *data, int64_t count)
{
    if (stage_is_needed(stage))
        convert_run((struct run){data, stage->step, stage->stored},
                    (struct run){stage->buffer, 1, stage->computed}, count);
}

#endif
