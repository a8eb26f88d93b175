/* Template: conversions between each dtype and the two wide ones. */

/* NOLINTBEGIN(bugprone-macro-parentheses): some arguments are types. */

/* Defines a loop that stores `expression`, in which x is the input. The output is dense. */
#define CONVERSION(name, To, From, expression)                                                     \
    static ALWAYS_INLINE To name##_one(From x)                                                     \
    {                                                                                              \
        return (To)(expression);                                                                   \
    }                                                                                              \
    static void name(const struct row *row)                                                        \
    {                                                                                              \
        To *out = row->data[0];                                                                    \
        const From *in = row->data[1];                                                             \
        int64_t count = row->count, step = row->step[1];                                           \
        if (step == 1) {                                                                           \
            simd_for (int64_t i = 0; i < count; i++)                                               \
                out[i] = name##_one(in[i]);                                                        \
        } else {                                                                                   \
            for (int64_t i = 0; i < count; i++)                                                    \
                out[i] = name##_one(in[i * step]);                                                 \
        }                                                                                          \
    }

/* C leaves a conversion undefined unless the value fits. */
#define SATURATE(Type, x, low, high)                                                               \
    (isnan(x) ? 0 : (x) <= (double)(low) ? (low) : (x) >= (double)(high) ? (high) : (Type)(x))

#define INTEGER(name, Type, low, high)                                                             \
    CONVERSION(name##_to_float64, double, Type, x)                                                 \
    CONVERSION(name##_from_float64, Type, double, SATURATE(Type, x, low, high))                    \
    CONVERSION(name##_to_int64, int64_t, Type, x)                                                  \
    CONVERSION(name##_from_int64, Type, int64_t, x)

/* NOLINTEND(bugprone-macro-parentheses) */

#define INTEGRAL_CONVERSIONS(name)                                                                 \
    {                                                                                              \
        name##_to_float64, name##_from_float64, name##_to_int64, name##_from_int64                 \
    }

INTEGER(int8, int8_t, INT8_MIN, INT8_MAX)
INTEGER(int16, int16_t, INT16_MIN, INT16_MAX)
INTEGER(int32, int32_t, INT32_MIN, INT32_MAX)
INTEGER(int64, int64_t, INT64_MIN, INT64_MAX)
INTEGER(uint8, uint8_t, 0, UINT8_MAX)
INTEGER(uint16, uint16_t, 0, UINT16_MAX)
INTEGER(uint32, uint32_t, 0, UINT32_MAX)
INTEGER(uint64, uint64_t, 0, UINT64_MAX)

/* A bool is read as a byte, since its holder may have written any. */
CONVERSION(boolean_to_float64, double, uint8_t, x != 0)
CONVERSION(boolean_from_float64, uint8_t, double, x != 0)
CONVERSION(boolean_to_int64, int64_t, uint8_t, x != 0)
CONVERSION(boolean_from_int64, uint8_t, int64_t, x != 0)

CONVERSION(widen_float32, double, float, x)
CONVERSION(narrow_float32, float, double, x)
CONVERSION(copy_float64, double, double, x)
