#include "kernels/onednn.h"

#include <dlfcn.h>
#include <pthread.h>
#include <sched.h>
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

/* oneDNN takes locks of its own, which a child must not inherit locked. So every thread inside it
 * is a reader of `occupied`, and a fork shuts the gate and waits for them to leave. */
static pthread_mutex_t gate = PTHREAD_MUTEX_INITIALIZER;
static pthread_rwlock_t occupied = PTHREAD_RWLOCK_INITIALIZER;

static void enter_library(void)
{
    pthread_mutex_lock(&gate);
    pthread_rwlock_rdlock(&occupied);
    pthread_mutex_unlock(&gate);
}

static void leave_library(void)
{
    pthread_rwlock_unlock(&occupied);
}

/* Only the gate is held across the fork: a child cannot unlock its parent's write lock. */
static void shut_gate(void)
{
    pthread_mutex_lock(&gate);
    pthread_rwlock_wrlock(&occupied);
    pthread_rwlock_unlock(&occupied);
}

static void open_gate(void)
{
    pthread_mutex_unlock(&gate);
}

/* Not left to the first product, which a fork that had already begun would know nothing of. */
static bool guards_forks;

__attribute__((constructor)) static void guard_forks(void)
{
    guards_forks = pthread_atfork(shut_gate, open_gate, open_gate) == 0;
}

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

/* If OMP_PROC_BIND or the like is set, OpenMP pins whichever thread loads it. An affinity that has
 * not changed is not set again, since a thread that never set one follows its cpuset's growth. */
static void *open_keeping_affinity(const char *name)
{
    enum { MOST_CPUS = 8192 }; /* that Linux can be built for */
    cpu_set_t before[MOST_CPUS / CPU_SETSIZE], after[MOST_CPUS / CPU_SETSIZE];
    bool known = sched_getaffinity(0, sizeof before, before) == 0;
    void *library = dlopen(name, RTLD_NOW | RTLD_LOCAL);
    if (known && sched_getaffinity(0, sizeof after, after) == 0 &&
        !CPU_EQUAL_S(sizeof before, before, after))
        sched_setaffinity(0, sizeof before, before);
    return library;
}

static void load(void)
{
    static const char *const names[] = {"libdnnl.so.3", "libdnnl.so.2"};
    const char *choice = getenv("ACCEL_MATMUL");
    if (choice && strcmp(choice, "builtin") == 0)
        return;
    for (size_t i = 0; i < ARRAY_LENGTH(names); i++) {
        void *library = open_keeping_affinity(names[i]);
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

static bool multiply_on_this_thread(const struct product *product, struct blas_layout a,
                                    struct blas_layout b)
{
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

bool onednn_multiply(const struct product *product)
{
    struct blas_layout a, b;
    if (!guards_forks || !find_layout(&product->a, product->rows, product->depth, &a) ||
        !find_layout(&product->b, product->depth, product->columns, &b))
        return false;
    enter_library();
    pthread_once(&load_once, load);
    bool done = onednn.sgemm && multiply_on_this_thread(product, a, b);
    leave_library();
    return done;
}
