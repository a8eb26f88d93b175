#include "kernels/onednn.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

/* The little that is used of oneDNN's C interface, which versions 2 and 3 share. Declaring it here
 * keeps the library out of the build's requirements. */
enum { ONEDNN_SUCCESS = 0, ONEDNN_RUNTIME_SEQUENTIAL = 1, ONEDNN_RUNTIME_OPENMP = 2 };

struct onednn_version {
    int major, minor, patch;
    const char *hash;
    unsigned cpu_runtime, gpu_runtime;
};

static struct onednn {
    int (*sgemm)(char a_form, char b_form, int64_t rows, int64_t columns, int64_t depth,
                 float alpha, const float *a, int64_t a_step, const float *b, int64_t b_step,
                 float beta, float *c, int64_t c_step);
    int (*get_threads)(void); /* this pair is NULL in a build without OpenMP */
    void (*set_threads)(int count);
} onednn;

static pthread_once_t load_once = PTHREAD_ONCE_INIT;

/* Looks where the loader looked on oneDNN's behalf: if the program has an OpenMP runtime of its
 * own, that is the one in use. */
static void *find_openmp(void *library, const char *name)
{
    void *function = dlsym(RTLD_DEFAULT, name);
    return function ? function : dlsym(library, name);
}

/* A build whose threads cannot be turned off is no use, since they would not survive fork. */
static bool bind_functions(void *library)
{
    const struct onednn_version *(*version)(void) = dlsym(library, "dnnl_version");
    struct onednn found = {.sgemm = dlsym(library, "dnnl_sgemm")};
    if (!version || !found.sgemm)
        return false;
    if (version()->cpu_runtime == ONEDNN_RUNTIME_OPENMP) {
        found.get_threads = find_openmp(library, "omp_get_max_threads");
        found.set_threads = find_openmp(library, "omp_set_num_threads");
        if (!found.get_threads || !found.set_threads)
            return false;
    } else if (version()->cpu_runtime != ONEDNN_RUNTIME_SEQUENTIAL) {
        return false;
    }
    onednn = found;
    return true;
}

static void load(void)
{
    static const char *const names[] = {"libdnnl.so.3", "libdnnl.so.2"};
    const char *choice = getenv("ACCEL_MATMUL");
    if (choice && strcmp(choice, "builtin") == 0)
        return;
    for (size_t i = 0; i < ARRAY_LENGTH(names); i++) {
        void *library = dlopen(names[i], RTLD_NOW | RTLD_LOCAL);
        if (library && bind_functions(library))
            return;
        if (library)
            dlclose(library);
    }
}

/* A matrix as BLAS wants it: dense rows ('N') or dense columns ('T'), `step` apart. */
struct blas_layout {
    char form;
    int64_t step;
};

static bool find_layout(const struct matrix *matrix, int64_t rows, int64_t columns,
                        struct blas_layout *layout)
{
    if (matrix->column_step == 1 || columns == 1) {
        *layout = (struct blas_layout){'N', rows == 1 ? columns : matrix->row_step};
        return layout->step >= columns;
    }
    *layout = (struct blas_layout){'T', matrix->column_step};
    return (matrix->row_step == 1 || rows == 1) && layout->step >= rows;
}

bool onednn_multiply(const struct product *product)
{
    struct blas_layout a, b;
    if (!find_layout(&product->a, product->rows, product->depth, &a) ||
        !find_layout(&product->b, product->depth, product->columns, &b))
        return false;
    pthread_once(&load_once, load);
    if (!onednn.sgemm)
        return false;

    /* OpenMP keeps this setting for each thread, so no other sees it change. */
    int threads = onednn.get_threads ? onednn.get_threads() : 1;
    if (threads != 1)
        onednn.set_threads(1);
    int status = onednn.sgemm(a.form, b.form, product->rows, product->columns, product->depth, 1,
                              product->a.data, a.step, product->b.data, b.step, 0, product->c,
                              product->columns);
    if (threads != 1)
        onednn.set_threads(threads);
    return status == ONEDNN_SUCCESS;
}
