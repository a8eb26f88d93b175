/* DLPack: what borrowers see, what they can change, and what an import accepts. */
#include <accel/private/binding.h>
#include <accel/private/dlpack_layout.h>
#include <signal.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/support/support.h"

/* As a program's own <dlpack.h> would, to show that nothing clashes with it. */
typedef struct DLManagedTensorVersioned {
    uint32_t version[2];
    void *manager_ctx;
    void (*deleter)(struct DLManagedTensorVersioned *self);
    uint64_t flags;
    accel_dl_tensor dl_tensor;
} DLManagedTensorVersioned;

static accel_tensor *counting(int64_t count)
{
    accel_tensor *tensor = accel_tensor_new(cpu, ACCEL_INT64, 1, &count);
    int64_t *data = accel_tensor_mutable_data(tensor);
    for (int64_t i = 0; i < count; i++)
        data[i] = i;
    return tensor;
}

static DLManagedTensorVersioned *lend(accel_tensor *tensor, accel_dlpack_access access)
{
    DLManagedTensorVersioned *view = accel_dlpack_export(tensor, access);
    ck_assert_msg(view, "%s", accel_last_error());
    return view;
}

static volatile int64_t *elements(const DLManagedTensorVersioned *view)
{
    return view->dl_tensor.data;
}

START_TEST(an_export_describes_the_tensor_and_outlives_its_context)
{
    accel_context *other = accel_context_open(TEST_DOMAIN, NULL);
    accel_tensor *base = counting(6);
    accel_tensor *copy = accel_tensor_copy(base, accel_device_current(other));
    accel_tensor *tensor = accel_tensor_view(copy, SHAPE(2, 2), (int64_t[]){1, 3}, 1);
    DLManagedTensorVersioned *view = lend(tensor, ACCEL_DLPACK_READ);
    accel_tensor_release(tensor);
    accel_tensor_release(copy);
    accel_tensor_release(base);
    accel_context_close(other);

    const accel_dl_tensor *seen = &view->dl_tensor;
    ck_assert(view->version[0] == 1 && view->flags == ACCEL_DL_READ_ONLY);
    ck_assert(seen->device_type == 1 && seen->device_id == 0 && seen->byte_offset == 0);
    ck_assert(seen->code == 0 && seen->bits == 64 && seen->lanes == 1);
    ck_assert(seen->ndim == 2 && seen->shape[0] == 2 && seen->shape[1] == 2);
    ck_assert(seen->strides[0] == 1 && seen->strides[1] == 3);
    ck_assert(elements(view)[0] == 1 && elements(view)[4] == 5);
    ck_assert_uint_eq(stats_of(context).tensors, 1);
    view->deleter(view);
}
END_TEST

START_TEST(every_dtype_comes_back_with_its_bits)
{
    uint64_t seed = 5;
    uint64_t bits[6];
    for (accel_dtype dtype = ACCEL_BOOL; dtype < ACCEL_VARIANT; dtype++) {
        for (size_t i = 0; i < 6; i++)
            bits[i] = random_next(&seed);
        accel_scope *scope = accel_scope_begin();
        accel_tensor *tensor = accel_tensor_from_data(cpu, dtype, SHAPE(3), bits);
        accel_tensor *again = accel_dlpack_import(cpu, lend(tensor, ACCEL_DLPACK_READ));
        accel_tensor *last =
            accel_dlpack_import_legacy(cpu, accel_dlpack_export_legacy(again, ACCEL_DLPACK_BEST));
        ck_assert_int_eq(accel_tensor_dtype(last), dtype);
        ck_assert_mem_eq(accel_tensor_data(last), bits, 3 * accel_dtype_size(dtype));
        assert_ok(accel_scope_end(scope));
    }
}
END_TEST

START_TEST(only_the_only_holder_writes_in_place)
{
    accel_tensor *tensor = counting(4);
    const void *storage = accel_tensor_data(tensor);
    DLManagedTensorVersioned *first = lend(tensor, ACCEL_DLPACK_BEST);
    DLManagedTensorVersioned *second = lend(tensor, ACCEL_DLPACK_WRITE);
    ck_assert(first->flags == 0 && first->dl_tensor.data == storage);
    ck_assert(second->dl_tensor.data == storage && accel_tensor_mutable_data(tensor) == storage);
    first->deleter(first);
    ck_assert(accel_dlpack_has_writers(tensor));
    second->deleter(second);
    ck_assert(!accel_dlpack_has_writers(tensor));

    accel_tensor *other = accel_tensor_share(tensor);
    ck_assert_ptr_eq(accel_tensor_data(other), storage);
    first = lend(tensor, ACCEL_DLPACK_BEST);
    ck_assert_uint_eq(first->flags, ACCEL_DL_READ_ONLY);
    assert_null(accel_dlpack_export_legacy(tensor, ACCEL_DLPACK_BEST), ACCEL_FAILED_PRECONDITION,
                "no read-only");
    second = lend(tensor, ACCEL_DLPACK_WRITE);
    elements(second)[0] = 9;
    ck_assert(number_in(tensor) == 9 && number_in(other) == 0 && elements(first)[0] == 0);
    first->deleter(first);
    second->deleter(second);

    first = lend(tensor, ACCEL_DLPACK_COPY);
    elements(first)[0] = 10;
    ck_assert(first->flags == ACCEL_DL_IS_COPIED && number_in(tensor) == 9);
    first->deleter(first);
    accel_tensor_release(other);
    accel_tensor_release(tensor);
}
END_TEST

START_TEST(everything_that_shares_copies_while_a_writer_lives)
{
    accel_scope *scope = accel_scope_begin();
    accel_channel *channel = accel_channel_open(context, "c", ACCEL_SEND | ACCEL_RECV, NULL);
    accel_variable *named = accel_variable_open(context, "v");
    accel_variable *private = accel_variable_open(context, NULL);
    accel_tensor *tensor = counting(4);
    DLManagedTensorVersioned *view = lend(tensor, ACCEL_DLPACK_WRITE);
    accel_channel_send(channel, tensor, 0);
    accel_variable_assign(named, tensor);
    accel_variable_assign(private, tensor);
    accel_tensor *saved = accel_tape_save(tensor);
    accel_tensor *broadcast = accel_tensor_view(tensor, SHAPE(1LL << 40, 4), (int64_t[]){0, 1}, 0);
    accel_tensor *shared[] = {accel_tensor_share(tensor),
                              accel_tensor_view(tensor, SHAPE(2), (int64_t[]){2}, 0),
                              accel_reshape(tensor, SHAPE(2, 2)),
                              accel_identity(tensor),
                              accel_variant_at(accel_variant_list(context, 1, &tensor), 0),
                              accel_channel_recv(channel, 0),
                              accel_variable_read(named, NULL),
                              accel_variable_read(private, NULL),
                              saved,
                              broadcast,
                              NULL};
    accel_channel_give(channel, tensor, 0);
    elements(view)[0] = 9;
    for (size_t i = 0; shared[i]; i++)
        ck_assert_msg(number_in(shared[i]) == 0, "sharing copy %zu changed", i);
    ck_assert_int_eq(number_in(accel_channel_recv(channel, 0)), 0);

    view->deleter(view);
    accel_tensor_release(saved);
    accel_variable_clear(named);
    accel_variable_close(named);
    accel_variable_close(private);
    accel_channel_close(channel);
    assert_ok(accel_scope_end(scope));
}
END_TEST

START_TEST(aliased_storage_is_always_written_in_place)
{
    accel_tensor *tensor = accel_tensor_new_aliased(cpu, ACCEL_INT64, 0, NULL);
    accel_tensor *before = accel_tensor_share(tensor);
    DLManagedTensorVersioned *view = lend(tensor, ACCEL_DLPACK_BEST);
    accel_tensor *after = accel_tensor_share(tensor);
    elements(view)[0] = 9;
    ck_assert(number_in(before) == 9 && number_in(after) == 9 && !accel_dlpack_has_writers(tensor));
    view->deleter(view);
    accel_tensor_release(after);
    accel_tensor_release(before);
    accel_tensor_release(tensor);
}
END_TEST

START_TEST(a_tape_survives_a_writable_view)
{
    accel_scope *scope = accel_scope_begin();
    accel_tensor *x = accel_scalar(cpu, ACCEL_FLOAT64, 3), *gradient;
    accel_tape *tape = accel_tape_begin(context, 0);
    accel_tape_watch(tape, x);
    accel_tensor *y = accel_mul(x, x);
    DLManagedTensorVersioned *view = lend(x, ACCEL_DLPACK_WRITE);
    *(double *)view->dl_tensor.data = 100;
    assert_ok(accel_tape_gradient(tape, y, 1, &x, &gradient));
    ck_assert(gradient && *(const double *)accel_tensor_data(gradient) == 6);
    view->deleter(view);
    accel_tape_free(tape);
    assert_ok(accel_scope_end(scope));
}
END_TEST

static void write_through(void *view)
{
    setrlimit(RLIMIT_CORE, &(struct rlimit){0});
    signal(SIGSEGV, SIG_DFL);
    require(elements(view)[1] == 1);
    elements(view)[1] = 9;
}

START_TEST(a_write_through_a_read_only_view_faults)
{
    accel_tensor *tensor = counting(4);
    DLManagedTensorVersioned *view = lend(tensor, ACCEL_DLPACK_READ);
    int status;
    ck_assert_int_gt(waitpid(child_start(write_through, view), &status, 0), 0);
    ck_assert(WIFSIGNALED(status) && WTERMSIG(status) == SIGSEGV);
    ck_assert_int_eq(elements(view)[1], 1);
    view->deleter(view);
    accel_tensor_release(tensor);
}
END_TEST

static int domain_mappings(void)
{
    FILE *maps = fopen("/proc/self/maps", "re");
    ck_assert_ptr_nonnull(maps);
    int count = 0;
    for (char line[512]; fgets(line, sizeof line, maps);)
        count += strstr(line, "memfd:") != NULL;
    fclose(maps);
    return count;
}

START_TEST(read_only_views_add_no_mappings_as_the_pool_grows)
{
    enum { COUNT = 300 };
    DLManagedTensorVersioned *views[COUNT];
    int mappings = 0;
    for (int64_t i = 0; i < COUNT; i++) {
        accel_tensor *tensor = counting(100 * i + 1);
        views[i] = lend(tensor, ACCEL_DLPACK_READ);
        accel_tensor_release(tensor);
        if (i == 0)
            mappings = domain_mappings();
    }
    ck_assert_int_eq(domain_mappings(), mappings);
    for (int64_t i = 0; i < COUNT; i++) {
        ck_assert_int_eq(elements(views[i])[100 * i], 100 * i);
        views[i]->deleter(views[i]);
    }
}
END_TEST

static void wait_for_kill(void *unused)
{
    (void)unused;
    pause();
}

START_TEST(a_writer_in_a_forked_child_still_makes_sharing_copy)
{
    accel_tensor *tensor = counting(4);
    DLManagedTensorVersioned *view = lend(tensor, ACCEL_DLPACK_WRITE);
    pid_t child = child_start(wait_for_kill, NULL);
    view->deleter(view);
    accel_tensor *copy = accel_tensor_share(tensor);
    ck_assert_ptr_ne(accel_tensor_data(copy), accel_tensor_data(tensor));
    accel_tensor_release(copy);

    child_kill(child);
    assert_eventually(stats_of(context).members == 1);
    copy = accel_tensor_share(tensor);
    ck_assert_ptr_eq(accel_tensor_data(copy), accel_tensor_data(tensor));
    accel_tensor_release(copy);
    accel_tensor_release(tensor);
}
END_TEST

static void count_deletion(DLManagedTensorVersioned *self)
{
    ++*(int *)self->manager_ctx;
}

static DLManagedTensorVersioned foreign(int64_t *data, int64_t *shape, int64_t *strides,
                                        int *deletions)
{
    return (DLManagedTensorVersioned){
        .version = {1, 3},
        .manager_ctx = deletions,
        .deleter = count_deletion,
        .dl_tensor = {data, ACCEL_DL_CPU, 0, 2, 0, 64, 1, shape, strides, 0}};
}

START_TEST(an_import_takes_any_strides_and_deletes_once)
{
    int64_t data[] = {0, 1, 2, 3, 4, 5};
    struct {
        int64_t *strides;
        uint64_t first;
        int32_t device_type;
        int64_t expected[4];
    } cases[] = {{NULL, 0, ACCEL_DL_CPU, {0, 1, 2, 3}},
                 {NULL, 2, ACCEL_DL_CUDA_HOST, {2, 3, 4, 5}},
                 {(int64_t[]){1, 3}, 0, ACCEL_DL_ROCM_HOST, {0, 3, 1, 4}},
                 {(int64_t[]){-2, -1}, 5, ACCEL_DL_CPU, {5, 4, 3, 2}},
                 {(int64_t[]){0, 1}, 1, ACCEL_DL_CPU, {1, 2, 1, 2}}};
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        int deletions = 0;
        DLManagedTensorVersioned managed =
            foreign(data, (int64_t[]){2, 2}, cases[i].strides, &deletions);
        managed.dl_tensor.byte_offset = cases[i].first * sizeof *data;
        managed.dl_tensor.device_type = cases[i].device_type;
        accel_tensor *tensor = accel_dlpack_import(cpu, &managed);
        for (size_t j = 0; j < 4; j++)
            ck_assert_int_eq(((const int64_t *)accel_tensor_data(tensor))[j], cases[i].expected[j]);
        ck_assert_int_eq(deletions, 1);
        accel_tensor_release(tensor);
    }
}
END_TEST

START_TEST(a_refused_import_is_still_the_callers)
{
    int deletions = 0;
    int64_t shape[] = {1, 3};
    const DLManagedTensorVersioned good = foreign((int64_t[3]){0}, shape, NULL, &deletions);
#define assert_refused(change, words)                                                              \
    do {                                                                                           \
        DLManagedTensorVersioned bad = good;                                                       \
        (void)(change);                                                                            \
        assert_null(accel_dlpack_import(cpu, &bad), ACCEL_INVALID_ARGUMENT, words);                \
    } while (0)
    assert_refused(bad.version[0] = 2, "DLPack 2.3");
    assert_refused(bad.dl_tensor.device_type = 10, "not host memory");
    assert_refused((bad.dl_tensor.code = 17, bad.dl_tensor.bits = 4), "type code 17 with 4 bits");
    assert_refused(bad.dl_tensor.lanes = 4, "4 lanes");
    assert_refused(bad.dl_tensor.ndim = 17, "17");
    assert_refused(bad.dl_tensor.data = NULL, "data is NULL");
    assert_refused(shape[1] = -3, "dimension 1");
    ck_assert_int_eq(deletions, 0);

    accel_tensor *list = accel_variant_list(context, 0, NULL);
    accel_tensor *tensor = counting(1);
    assert_null(accel_dlpack_export(list, ACCEL_DLPACK_READ), ACCEL_INVALID_ARGUMENT, "variant");
    assert_null(accel_dlpack_export(tensor, 0), ACCEL_INVALID_ARGUMENT, "unknown access");
    accel_tensor_release(tensor);
    accel_tensor_release(list);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("dlpack");
    TCase *tests = test_case(suite, "dlpack");
    tcase_add_test(tests, an_export_describes_the_tensor_and_outlives_its_context);
    tcase_add_test(tests, every_dtype_comes_back_with_its_bits);
    tcase_add_test(tests, only_the_only_holder_writes_in_place);
    tcase_add_test(tests, everything_that_shares_copies_while_a_writer_lives);
    tcase_add_test(tests, aliased_storage_is_always_written_in_place);
    tcase_add_test(tests, a_tape_survives_a_writable_view);
    tcase_add_test(tests, a_write_through_a_read_only_view_faults);
    tcase_add_test(tests, read_only_views_add_no_mappings_as_the_pool_grows);
    tcase_add_test(tests, a_writer_in_a_forked_child_still_makes_sharing_copy);
    tcase_add_test(tests, an_import_takes_any_strides_and_deletes_once);
    tcase_add_test(tests, a_refused_import_is_still_the_callers);
    return suite;
}
