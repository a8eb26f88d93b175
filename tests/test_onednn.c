/* What using oneDNN must leave alone: the process's threads, their affinity, and fork. */
#include <dirent.h>
#include <dlfcn.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "tests/values.h"

static void *loaded_onednn(void)
{
    void *library = dlopen("libdnnl.so.3", RTLD_NOW | RTLD_NOLOAD);
    return library ? library : dlopen("libdnnl.so.2", RTLD_NOW | RTLD_NOLOAD);
}

static int count_threads(void)
{
    DIR *tasks = opendir("/proc/self/task");
    require(tasks);
    int count = 0;
    for (struct dirent *entry; (entry = readdir(tasks));)
        count += entry->d_name[0] != '.';
    closedir(tasks);
    return count;
}

static void multiply_ones(void *unused)
{
    (void)unused;
    accel_tensor *ones = accel_fill(cpu, ACCEL_FLOAT32, SHAPE(400, 400), 1);
    require(flat_at(accel_matmul(ones, ones), 400 * 400 - 1) == 400);
}

START_TEST(the_matrix_library_is_loaded_late_and_starts_no_threads)
{
    unsetenv("ACCEL_MATMUL");
    accel_tensor *small = accel_fill(cpu, ACCEL_FLOAT32, SHAPE(4, 4), 1);
    ck_assert_double_eq(flat_at(accel_matmul(small, small), 0), 4);
    ck_assert_ptr_null(loaded_onednn());

    int threads = count_threads();
    multiply_ones(NULL);
    void *library = loaded_onednn();
    if (!library)
        skip_test("oneDNN is not installed");
    child_join(child_start(multiply_ones, NULL));

    void (*set_threads)(int) = dlsym(library, "omp_set_num_threads");
    int (*get_threads)(void) = dlsym(library, "omp_get_max_threads");
    if (set_threads && get_threads) {
        set_threads(7);
        multiply_ones(NULL);
        ck_assert_int_eq(get_threads(), 7);
    }
    ck_assert_int_eq(count_threads(), threads);
}
END_TEST

static void *multiply_and_stay_put(void *unused)
{
    cpu_set_t before, after;
    require(sched_getaffinity(0, sizeof before, &before) == 0);
    accel_scope *scope = accel_scope_begin();
    multiply_ones(unused);
    require(accel_scope_end(scope) == ACCEL_OK);
    require(sched_getaffinity(0, sizeof after, &after) == 0);
    require(CPU_EQUAL(&before, &after));
    return NULL;
}

START_TEST(openmp_settings_pin_no_thread)
{
    unsetenv("ACCEL_MATMUL");
    setenv("OMP_PROC_BIND", "true", 1);
    multiply_and_stay_put(NULL);
    if (!loaded_onednn())
        skip_test("oneDNN is not installed");
    pthread_t thread;
    ck_assert_int_eq(pthread_create(&thread, NULL, multiply_and_stay_put, NULL), 0);
    ck_assert_int_eq(pthread_join(thread, NULL), 0);
}
END_TEST

enum { SIDE = 32 }; /* the least that oneDNN gets, so that it spends most time in its locks */
static atomic_bool finished;

static void square_once(void *ones)
{
    accel_tensor *product = accel_matmul(ones, ones);
    require(product && flat_at(product, 0) == SIDE);
    accel_tensor_release(product);
}

static void *square_until_finished(void *ones)
{
    while (!finished)
        square_once(ones);
    return NULL;
}

START_TEST(a_child_can_multiply_though_other_threads_were_multiplying)
{
    enum { THREADS = 3, FORKS = 300 };
    if (IS_SANITIZED)
        skip_test("a sanitizer's own locks do not survive a fork among busy threads");
    unsetenv("ACCEL_MATMUL");
    accel_tensor *ones = accel_fill(cpu, ACCEL_FLOAT32, SHAPE(SIDE, SIDE), 1);
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++)
        ck_assert_int_eq(pthread_create(&threads[i], NULL, square_until_finished, ones), 0);
    for (int i = 0; i < FORKS; i++)
        child_join(child_start(square_once, ones));
    finished = true;
    for (int i = 0; i < THREADS; i++)
        ck_assert_int_eq(pthread_join(threads[i], NULL), 0);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("onednn");
    TCase *tests = test_case_scoped(suite, "onednn");
    tcase_add_test(tests, the_matrix_library_is_loaded_late_and_starts_no_threads);
    tcase_add_test(tests, openmp_settings_pin_no_thread);
    tcase_add_test(tests, a_child_can_multiply_though_other_threads_were_multiplying);
    return suite;
}
