/* An op's binding is a row of op_table.c: its parameters, and the C function that they go to. */
#ifndef ACCEL_PYTHON_OP_H
#define ACCEL_PYTHON_OP_H

#include "python/src/arguments.h"

/* How an argument is read, and which field of struct op_call it fills. */
enum role {
    VALUE =
        1,   /* inputs[]: a tensor, with the dtype of the others if it has none; None if optional */
    VALUES,  /* inputs[]: a sequence of those */
    INDEX,   /* inputs[]: a tensor with a dtype of its own */
    CONTEXT, /* device: the first parameter of a source */
    DEVICE,  /* device */
    DTYPE,   /* dtype; 0 for None */
    SHAPE,   /* count and shape */
    AXES,    /* count and axes; ACCEL_ALL_AXES for None */
    AXIS,    /* axis */
    KEEP_DIMS, /* keep_dims */
    NUMBER,    /* numbers[] */
    INTEGER,   /* integers[] */
    BOUND,     /* integers[]: of a slice */
    SEED,      /* seed; a random one for None */
    UNUSED     /* only None: NumPy's functions pass these to the methods of their names */
};

struct parameter {
    const char *name;
    enum role role;
    const char *preset; /* "None", "False" or a number, or NULL if it is required */
};

struct op_call {
    size_t input_count;
    accel_tensor *const *inputs;
    const accel_device *device;
    accel_dtype dtype;
    int count, axis;
    bool keep_dims;
    bool has_fraction;  /* whether some number was no int */
    unsigned left_open; /* a bit for each of the numbers or integers that was None */
    int number_count;
    double numbers[3];
    int64_t integers[3];
    uint64_t seed;
    int64_t shape[ACCEL_MAX_RANK];
    int axes[ACCEL_MAX_RANK];
};

struct op;

/* Both may run without the GIL. */
typedef accel_tensor *invoke_fn(const struct op *op, const struct op_call *call);
typedef double work_fn(const struct op_call *call);

/* What ops of one signature share. */
struct form {
    invoke_fn *invoke;
    work_fn *work;
    struct parameter parameters[MOST_PARAMETERS];
    bool spreads; /* its second parameter may be given as several arguments */
};

struct op {
    const char *name;
    const struct form *form;
    bool is_method; /* of Tensor; every source is one of Context */
    union {
        accel_tensor *(*unary)(accel_tensor *x);
        accel_tensor *(*binary)(accel_tensor *a, accel_tensor *b);
        accel_tensor *(*ternary)(accel_tensor *a, accel_tensor *b, accel_tensor *c);
        accel_tensor *(*along)(accel_tensor *x, int axis);
        accel_tensor *(*reduce)(accel_tensor *x, int count, const int *axes, bool keep_dims);
        accel_tensor *(*shaped)(accel_tensor *x, int ndim, const int64_t *shape);
        accel_tensor *(*random)(const accel_device *device, accel_dtype dtype, int ndim,
                                const int64_t *shape, double first, double second, uint64_t seed);
    };
    const char *doc;
};

/* It ends with a row that has no name. */
extern const struct op op_table[];

/* Runs an op with one argument for each of its parameters. */
PyObject *op_run(const struct op *op, PyObject *const *arguments);

/* As tensor_wrap(), for what an op returned. */
PyObject *op_result(accel_tensor *handle);

#endif
