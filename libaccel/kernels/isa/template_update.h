/* Template: the optimizers' passes, for parameters that are STORED as one type and computed in T.
 * COMPUTING() names T's formulas. */

static ALWAYS_INLINE void TYPED(follow)(enum update_rule rule, const struct update_pass *pass,
                                        int64_t begin, int64_t end)
{
    COMPUTING(rates) rates;
    COMPUTING(set_rates)(&rates, &pass->constants);
    STORED *to = pass->to;
    const STORED *from = pass->from, *gradients = pass->gradient;
    T *means = pass->moments[0], *squares = pass->moments[1];

    simd_for (int64_t i = begin; i < end; i++) {
        const T p = WIDEN(from[i]), g = WIDEN(gradients[i]);
        to[i] = NARROW(COMPUTING(step)(rule, &rates, p, g, means, squares, i));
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
#undef COMPUTING
#undef WIDEN
#undef NARROW
