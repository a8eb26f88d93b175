/* Template: the C library's functions on a block of reals, a vector at a time where it can. */

#ifndef ACCEL_KERNELS_ISA_TEMPLATE_MATH_H
#define ACCEL_KERNELS_ISA_TEMPLATE_MATH_H

enum { BLOCK = 256 }; /* elements, and a whole number of vectors */

#define VECTOR TYPED(vector)
#define LANES ((int64_t)(VECTOR_BYTES / sizeof(T)))

/* Each defines vector_NAME(). */
#define BY_LIBMVEC(name) VECTOR TYPED(vector_##name)(VECTOR x) __asm__(LIBMVEC("v_" #name));
#define BY_LANES(name)                                                                             \
    static inline VECTOR TYPED(vector_##name)(VECTOR x)                                            \
    {                                                                                              \
        for (int lane = 0; lane < LANES; lane++)                                                   \
            x[lane] = LIBM(name)(x[lane]);                                                         \
        return x;                                                                                  \
    }

/* Whether glibc has the vector functions that came to each architecture in that 2.x release. A
 * release of 0 means that they are not used there. */
#if defined(__GLIBC__) && defined(__x86_64__)
#define LIBMVEC_SINCE(x86_64, aarch64) (__GLIBC_MINOR__ >= (x86_64))
#elif defined(__GLIBC__) && defined(__aarch64__)
#define LIBMVEC_SINCE(x86_64, aarch64) ((aarch64) && __GLIBC_MINOR__ >= (aarch64))
#else
#define LIBMVEC_SINCE(x86_64, aarch64) 0
#endif

#endif

typedef T VECTOR __attribute__((vector_size(VECTOR_BYTES), may_alias));

/* clang-format off */
#if LIBMVEC_SINCE(22, 38)
BY_LIBMVEC(exp)
BY_LIBMVEC(log)
#else
BY_LANES(exp)
BY_LANES(log)
#endif

#if LIBMVEC_SINCE(22, 0)
VECTOR TYPED(vector_pow)(VECTOR a, VECTOR b) __asm__(LIBMVEC("vv_pow"));
#else
static inline VECTOR TYPED(vector_pow)(VECTOR a, VECTOR b)
{
    for (int lane = 0; lane < LANES; lane++)
        a[lane] = LIBM(pow)(a[lane], b[lane]);
    return a;
}
#endif

#if LIBMVEC_SINCE(35, 0)
BY_LIBMVEC(tanh)
BY_LIBMVEC(erf)
#else
BY_LANES(tanh)
BY_LANES(erf)
#endif
/* clang-format on */

/* The last few elements go through the vector function too, so that a result does not depend on
 * where its element lies. */
typedef union {
    T at[BLOCK];
    VECTOR vectors[BLOCK / LANES];
} TYPED(block);

/* Comes before a block gets `count` elements, and makes what follows them harmless. */
static ALWAYS_INLINE void TYPED(pad)(TYPED(block) * block, int64_t count)
{
    block->vectors[(count - 1) / LANES] = (VECTOR){0} + 1;
}

static ALWAYS_INLINE void TYPED(apply)(VECTOR (*f)(VECTOR), TYPED(block) * block, int64_t count)
{
    for (int64_t i = 0; i * LANES < count; i++)
        block->vectors[i] = f(block->vectors[i]);
}
