/* The signatures that the rows of op_table.c have. */
#ifndef ACCEL_PYTHON_OP_FORMS_H
#define ACCEL_PYTHON_OP_FORMS_H

#include "python/src/op.h"

/* Those of several ops, each of which names its C function. */
extern const struct form UNARY, SHARING, BINARY, REDUCTION, ALONG_AXIS, SHAPED, UNIFORM, NORMAL;
extern const struct form COMPARISON, WHERE, CROSS_ENTROPY, PRODUCT, LINEAR, ATTENTION;

/* Those that call their own. */
extern const struct form SCALAR, FILL, ARANGE, PERMUTATION, CAST, LAYER_NORM, RMS_NORM;
extern const struct form TRANSPOSE, SLICE, CONCAT, GATHER, SCATTER_ADD;

#endif
