/* Template: the optimizers' updates, for one floating-point type. */

/* A moment whose gradient stays zero would decay into the subnormals and stick there, and many
 * processors take a hundred times as long over those. */
static ALWAYS_INLINE T TYPED(flush)(T x)
{
    return LIBM(fabs)(x) < SMALLEST_NORMAL ? 0 : x;
}

static ALWAYS_INLINE void TYPED(adam_one)(T *parameter, T *mean, T *square, T gradient,
                                          struct adam_step step)
{
    *mean = TYPED(flush)((T)step.beta1 * *mean + (T)(1 - step.beta1) * gradient);
    *square = TYPED(flush)((T)step.beta2 * *square + (T)(1 - step.beta2) * gradient * gradient);
    *parameter = (T)step.retained * *parameter -
                 (T)step.step_size * *mean / (LIBM(sqrt)(*square) + (T)step.epsilon);
}

static void TYPED(adam)(const struct row *row, const struct adam_step *constants)
{
    T *parameter = row->data[0], *mean = row->data[1], *square = row->data[2];
    const T *gradient = row->data[3];
    const int64_t count = row->count, *step = row->step;
    const struct adam_step local = *constants;
    if (step[0] == 1 && step[1] == 1 && step[2] == 1 && step[3] == 1) {
        simd_for (int64_t i = 0; i < count; i++)
            TYPED(adam_one)(parameter + i, mean + i, square + i, gradient[i], local);
        return;
    }
    for (int64_t i = 0; i < count; i++) {
        T one_gradient = gradient[i * step[3]];
        T *one_parameter = parameter + i * step[0];
        TYPED(adam_one)
        (one_parameter, mean + i * step[1], square + i * step[2], one_gradient, local);
    }
}

#undef T
#undef TYPED
#undef LIBM
#undef SMALLEST_NORMAL
