/* Template: the inner loops of reductions. */
#include "kernels/isa/template_scan.h"

#if IS_REAL
#define WIDE double
#else
#define WIDE int64_t
#endif

/* Whether x takes the place of the extreme so far. The first NaN keeps it for good. */
static ALWAYS_INLINE bool TYPED(beats)(bool largest, WIDE x, WIDE best)
{
    const bool within = largest ? x <= best : x >= best;
#if IS_REAL
    return !within & !isnan(best);
#else
    return !within;
#endif
}

/* The first NaN or `wanted`. If an aliased tensor has lost it since, the last element will do. */
static int64_t TYPED(find)(const T *x, int64_t count, T wanted)
{
    int64_t i = 0;
    for (; i + PARTS < count; i += PARTS) {
        int found = 0;
        for (int part = 0; part < PARTS; part++)
            found |= (x[i + part] == wanted) | TYPED(is_nan)(x[i + part]);
        if (found)
            break;
    }
    while (i < count - 1 && x[i] != wanted && !TYPED(is_nan)(x[i]))
        i++;
    return i;
}

static ALWAYS_INLINE void TYPED(extreme_along)(bool largest, WIDE *best, int64_t *best_position,
                                               const T *x, int64_t count, int64_t position)
{
    const T extreme = TYPED(extreme)(largest, x, count);
    if (!TYPED(beats)(largest, extreme, *best))
        return;
    *best = extreme;
    *best_position = position + TYPED(find)(x, count, extreme);
}

static ALWAYS_INLINE void TYPED(extreme_across)(bool largest, WIDE *best, int64_t *positions,
                                                const T *x, int64_t count, int64_t position)
{
    simd_for (int64_t i = 0; i < count; i++) {
        const WIDE candidate = x[i], holder = best[i];
        const int64_t held_at = positions[i];
        const bool beats = TYPED(beats)(largest, candidate, holder);
        best[i] = beats ? candidate : holder;
        positions[i] = beats ? position : held_at;
    }
}

#define FOLD(name)                                                                                 \
    static void TYPED(name)(union tally * tallies, int64_t * positions, const void *x,             \
                            int64_t count, int64_t position)

#define EXTREME_FOLD(name, way, largest)                                                           \
    FOLD(name##_##way)                                                                             \
    {                                                                                              \
        TYPED(extreme_##way)(largest, (WIDE *)tallies, positions, x, count, position);             \
    }

EXTREME_FOLD(largest, along, true)
EXTREME_FOLD(largest, across, true)
EXTREME_FOLD(smallest, along, false)
EXTREME_FOLD(smallest, across, false)

/* NOLINTBEGIN(readability-non-const-parameter): every fold has the same type. */

FOLD(sum_along)
{
    (void)positions, (void)position;
    *(TOTAL *)tallies += TYPED(total)(x, count);
}

FOLD(sum_across)
{
    (void)positions, (void)position;
    simd_for (int64_t i = 0; i < count; i++)
        ((TOTAL *)tallies)[i] += (TOTAL)((const T *)x)[i];
}

/* NOLINTEND(readability-non-const-parameter) */

static const struct folds TYPED(folds) = {
    .along[FOLD_SUM] = TYPED(sum_along),
    .along[FOLD_LARGEST] = TYPED(largest_along),
    .along[FOLD_SMALLEST] = TYPED(smallest_along),
    .across[FOLD_SUM] = TYPED(sum_across),
    .across[FOLD_LARGEST] = TYPED(largest_across),
    .across[FOLD_SMALLEST] = TYPED(smallest_across),
};

#undef WIDE
