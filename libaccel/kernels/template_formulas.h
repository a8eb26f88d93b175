/* Template: the arithmetic on single elements that the host's loops and the GPU's kernels share.
 * isa/each_real.h explains its macros. */

static ALWAYS_INLINE bool TYPED(is_nan)(T x)
{
#if IS_REAL
    return isnan(x);
#else
    return (void)x, false;
#endif
}

/* The larger or the smaller; NaN if either is. */
static ALWAYS_INLINE T TYPED(pick)(bool larger, T a, T b)
{
    const T ordered = (larger ? b > a : b < a) ? b : a;
    return TYPED(is_nan)(b) ? b : ordered;
}

#if IS_REAL
/* Subnormal exponentials are slow to make and to use, and beside 1 they count for nothing. So where
 * they are only terms or weights, exp(x) is keep_normal(x, exp(tame(x))). */
static ALWAYS_INLINE bool TYPED(underflows)(T x)
{
    return x < (sizeof x == sizeof(float) ? -87 : -708);
}

static ALWAYS_INLINE T TYPED(tame)(T x)
{
    return TYPED(underflows)(x) ? 0 : x;
}

static ALWAYS_INLINE T TYPED(keep_normal)(T x, T exponential)
{
    return TYPED(underflows)(x) ? 0 : exponential;
}

/* The logistic function of z comes in two halves, around an exponential that cannot overflow. */
static ALWAYS_INLINE T TYPED(logistic_exponent)(T z)
{
    return TYPED(tame)(-LIBM(fabs)(z));
}

static ALWAYS_INLINE T TYPED(logistic)(T z, T exponential)
{
    const T e = TYPED(keep_normal)(-LIBM(fabs)(z), exponential);
    return (z >= 0 ? 1 : e) / (1 + e);
}

/* The derivative of x * s, where s is the logistic function of a z whose derivative is dz. */
static ALWAYS_INLINE T TYPED(gate_slope)(T x, T s, T dz)
{
    return s + s * (1 - s) * x * dz;
}

/* Since (1 + tanh(u)) / 2 is the logistic function of 2u, GELU's approximation is such a gate. */
static ALWAYS_INLINE T TYPED(gelu_z)(T x)
{
    return x * ((T)GELU_LINEAR + (T)GELU_CUBIC * (x * x));
}

static ALWAYS_INLINE T TYPED(gelu_dz)(T x)
{
    return (T)GELU_LINEAR + (T)(3 * GELU_CUBIC) * (x * x);
}

/* Squares and cubes are common, and their bases often negative, which libmvec is slow for. */
static ALWAYS_INLINE bool TYPED(is_small_exponent)(T b)
{
    return (b == 1) | (b == 2) | (b == 3);
}

static ALWAYS_INLINE T TYPED(small_power)(T x, T n)
{
    return x * (n >= 2 ? x : 1) * (n >= 3 ? x : 1);
}

/* struct update_constants in the precision of the arithmetic. */
typedef struct {
    T mean_kept, mean_gain, square_kept, square_gain;
    T decay, retained, gradient_rate, mean_rate, epsilon;
} TYPED(rates);

static ALWAYS_INLINE void TYPED(set_rates)(TYPED(rates) * rates,
                                           const struct update_constants *from)
{
    rates->mean_kept = (T)from->kept[0];
    rates->mean_gain = (T)from->gain[0];
    rates->square_kept = (T)from->kept[1];
    rates->square_gain = (T)from->gain[1];
    rates->decay = (T)from->decay;
    rates->retained = (T)(1 - from->decay);
    rates->gradient_rate = (T)from->gradient_rate;
    rates->mean_rate = (T)from->mean_rate;
    rates->epsilon = (T)from->epsilon;
}

/* The parameter after a step, which also moves element `i` of the moments that the rule has. */
static ALWAYS_INLINE T TYPED(step)(enum update_rule rule, const TYPED(rates) * rates, T p, T g,
                                   T *means, T *squares, int64_t i)
{
    T mean = 0;
    if (rule != UPDATE_ADAM)
        g += rates->decay * (rates->decay > 0 ? p : 0); /* 0 times an infinite p would be NaN */
    if (rule != UPDATE_DESCENT)
        means[i] = mean = rates->mean_kept * means[i] + rates->mean_gain * g;
    if (rule != UPDATE_ADAM)
        return p - (rates->gradient_rate * g + rates->mean_rate * mean);
    const T square = rates->square_kept * squares[i] + rates->square_gain * g * g;
    squares[i] = square;
    return rates->retained * p - rates->mean_rate * mean / (LIBM(sqrt)(square) + rates->epsilon);
}
#else
static ALWAYS_INLINE T TYPED(power)(T base, T exponent)
{
    if (exponent < 0 && base != 1 && base != -1)
        return 0;
    /* The powers of 1 and -1 depend on the last bit alone, so the sign does not matter. */
    WRAPPING result = 1, square = (WRAPPING)base;
    for (WRAPPING bits = (WRAPPING)exponent; bits; bits >>= 1, square *= square)
        result *= bits & 1 ? square : 1;
    return (T)result;
}
#endif
