/* Template: the optimizers' passes, for parameters that are STORED as one type and computed in T.
 */

static ALWAYS_INLINE void TYPED(follow)(enum update_rule rule, const struct update_pass *pass,
                                        int64_t begin, int64_t end)
{
    const struct update_constants *constants = &pass->constants;
    const T mean_kept = (T)constants->kept[0], mean_gain = (T)constants->gain[0];
    const T square_kept = (T)constants->kept[1], square_gain = (T)constants->gain[1];
    const T decay = (T)constants->decay, retained = (T)(1 - constants->decay);
    const T gradient_rate = (T)constants->gradient_rate, mean_rate = (T)constants->mean_rate;
    const T epsilon = (T)constants->epsilon;
    const bool decays = constants->decay > 0;
    STORED *to = pass->to;
    const STORED *from = pass->from, *gradients = pass->gradient;
    T *means = pass->moments[0], *squares = pass->moments[1];

    simd_for (int64_t i = begin; i < end; i++) {
        T p = WIDEN(from[i]), g = WIDEN(gradients[i]), mean = 0;
        if (rule != UPDATE_ADAM)
            g += decay * (decays ? p : 0); /* 0 times an infinite p would be NaN */
        if (rule != UPDATE_DESCENT)
            means[i] = mean = mean_kept * means[i] + mean_gain * g;
        if (rule == UPDATE_ADAM) {
            const T square = square_kept * squares[i] + square_gain * g * g;
            squares[i] = square;
            p = retained * p - mean_rate * mean / (SQRT(square) + epsilon);
        } else {
            p -= gradient_rate * g + mean_rate * mean;
        }
        to[i] = NARROW(p);
    }
}

static void TYPED(run)(const struct update_pass *pass, int64_t begin, int64_t end)
{
    if (pass->rule == UPDATE_ADAM)
        TYPED(follow)(UPDATE_ADAM, pass, begin, end);
    else if (pass->rule == UPDATE_MOMENTUM)
        TYPED(follow)(UPDATE_MOMENTUM, pass, begin, end);
    else
        TYPED(follow)(UPDATE_DESCENT, pass, begin, end);
}

#undef T
#undef STORED
#undef TYPED
#undef SQRT
#undef WIDEN
#undef NARROW
