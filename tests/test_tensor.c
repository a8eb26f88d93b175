/* Tensors within one process: shapes, sharing, views, copy-on-write and bad input. */
#include "tests/support/devices.h"

const bool suite_runs_on_gpu = true;

static accel_tensor *counting(int ndim, const int64_t *shape)
{
    accel_tensor *tensor = accel_tensor_new(test_device(), ACCEL_INT32, ndim, shape);
    int32_t data[256];
    ck_assert_msg(tensor, "%s", accel_last_error());
    for (int32_t i = 0; i < accel_tensor_elements(tensor); i++)
        data[i] = i;
    set_elements(tensor, data, (size_t)accel_tensor_elements(tensor) * sizeof *data);
    return tensor;
}

/* Where the Nth element in row-major order lies. */
static int64_t offset_of(int ndim, const int64_t *shape, const int64_t *strides, int64_t position)
{
    int64_t offset = 0;
    for (int axis = ndim - 1; axis >= 0; position /= shape[axis--])
        offset += position % shape[axis] * strides[axis];
    return offset;
}

static int32_t element(const accel_tensor *tensor, int64_t position)
{
    int32_t value;
    int64_t offset = offset_of(accel_tensor_ndim(tensor), accel_tensor_shape(tensor),
                               accel_tensor_strides(tensor), position);
    peek(test_device(), &value, (const int32_t *)accel_tensor_data(tensor) + offset, sizeof value);
    return value;
}

static accel_tensor *through_channel(accel_tensor *tensor)
{
    accel_channel *channel = accel_channel_open(context, "loop", ACCEL_SEND | ACCEL_RECV, NULL);
    assert_ok(accel_channel_send(channel, tensor, 0));
    accel_tensor *received = accel_channel_recv(channel, 0);
    accel_channel_close(channel);
    return received;
}

static void assert_same_layout(const accel_tensor *a, const accel_tensor *b)
{
    size_t bytes = (size_t)accel_tensor_ndim(a) * sizeof(int64_t);
    ck_assert_int_eq(accel_tensor_dtype(a), accel_tensor_dtype(b));
    ck_assert_int_eq(accel_tensor_ndim(a), accel_tensor_ndim(b));
    ck_assert_int_eq(accel_tensor_elements(a), accel_tensor_elements(b));
    ck_assert_mem_eq(accel_tensor_shape(a), accel_tensor_shape(b), bytes);
    ck_assert_mem_eq(accel_tensor_strides(a), accel_tensor_strides(b), bytes);
    ck_assert_int_eq(accel_tensor_is_contiguous(a), accel_tensor_is_contiguous(b));
    ck_assert_ptr_eq(accel_tensor_data(a), accel_tensor_data(b));
    ck_assert_ptr_eq(accel_tensor_device(a), accel_tensor_device(b));
}

START_TEST(every_dtype_keeps_its_bits)
{
    static const size_t sizes[] = {0, 1, 1, 2, 4, 8, 1, 2, 4, 8, 1, 1, 2, 2, 4, 8, 8, 16};
    accel_dtype dtype = (accel_dtype)_i;
    unsigned char bytes[15 * 16];
    for (size_t i = 0; i < sizeof bytes; i++)
        bytes[i] = (unsigned char)(i * 37 + 11);
    ck_assert_uint_eq(accel_dtype_size(dtype), sizes[dtype]);
    ck_assert_str_ne(accel_dtype_name(dtype), "unknown");

    accel_tensor *tensor = accel_tensor_from_data(test_device(), dtype, SHAPE(3, 5), bytes);
    accel_tensor *received = through_channel(tensor);
    assert_same_layout(tensor, received);
    ck_assert_uint_eq((uintptr_t)accel_tensor_data(tensor) % 64, 0);
    ck_assert_mem_eq(elements_of(received), bytes, 15 * sizes[dtype]);

    accel_tensor *column = accel_tensor_view(tensor, SHAPE(3), (int64_t[]){5}, 1);
    char copied[3 * 16];
    peek(test_device(), copied, accel_tensor_mutable_data(column), 3 * sizes[dtype]);
    for (size_t row = 0; row < 3; row++)
        ck_assert_mem_eq(copied + row * sizes[dtype], bytes + (5 * row + 1) * sizes[dtype],
                         sizes[dtype]);
    accel_tensor_release(column);
    accel_tensor_release(received);
    accel_tensor_release(tensor);
}
END_TEST

static const struct {
    int ndim;
    int64_t shape[ACCEL_MAX_RANK];
    int64_t elements;
} shapes[] = {
    {0, {0}, 1},
    {1, {0}, 0},
    {1, {1}, 1},
    {3, {2, 0, 3}, 0},
    {2, {0, INT64_C(1) << 40}, 0}, /* a dimension too wide for a record */
    {4, {2, 3, 4, 5}, 120},
    {4, {0, 3, 4, 5}, 0},
    {5, {2, 1, 3, 1, 2}, 12},
    {8, {1, 2, 1, 2, 1, 2, 1, 3}, 24},
    {9, {2, 1, 2, 1, 2, 1, 2, 1, 3}, 48},
    {16, {2, 1, 1, 2, 1, 1, 2, 1, 1, 2, 1, 1, 2, 1, 1, 3}, 96},
};

static void share_send_and_copy(int which)
{
    accel_tensor *tensor = counting(shapes[which].ndim, shapes[which].shape);
    ck_assert_int_eq(accel_tensor_elements(tensor), shapes[which].elements);
    ck_assert(accel_tensor_is_contiguous(tensor));
    for (int64_t position = 0; position < shapes[which].elements; position++)
        ck_assert_int_eq(element(tensor, position), position);
    accel_tensor *others[] = {accel_tensor_share(tensor), through_channel(tensor)};
    for (size_t i = 0; i < 2; i++) {
        assert_same_layout(tensor, others[i]);
        ck_assert_ptr_ne(accel_tensor_mutable_data(others[i]), accel_tensor_data(tensor));
        ck_assert_mem_eq(accel_tensor_shape(others[i]), shapes[which].shape,
                         (size_t)shapes[which].ndim * sizeof(int64_t));
        for (int64_t position = 0; position < shapes[which].elements; position++)
            ck_assert_int_eq(element(others[i], position), position);
        accel_tensor_release(others[i]);
    }
    accel_tensor_release(tensor);
}

/* A thread's first calls take the general paths. The quick ones need a handle and a block that it
 * has released, and those still have the last tensor's shape in them. */
START_TEST(shapes_survive_sharing_sending_and_copying)
{
    share_send_and_copy(_i);
    accel_tensor_release(counting(SHAPE(2, 2, 2, 2)));
    share_send_and_copy(_i);
}
END_TEST

START_TEST(zeros_clears_a_reused_block)
{
    accel_tensor *dirty = counting(SHAPE(100));
    const void *block = accel_tensor_data(dirty);
    accel_tensor_release(dirty);
    accel_tensor *clean = accel_tensor_zeros(test_device(), ACCEL_INT32, SHAPE(100));
    ck_assert_ptr_eq(accel_tensor_data(clean), block);
    ck_assert_mem_eq(elements_of(clean), (int32_t[100]){0}, 400);
    accel_tensor_release(clean);
}
END_TEST

START_TEST(a_write_copies_only_while_someone_else_holds_the_storage)
{
    accel_tensor *first = counting(SHAPE(4));
    const void *storage = accel_tensor_data(first);
    ck_assert_ptr_eq(accel_tensor_mutable_data(first), storage);

    accel_tensor *second = accel_tensor_share(first);
    ck_assert_uint_eq(stats_of(context).tensors, 1);
    int32_t *written = accel_tensor_mutable_data(second);
    ck_assert_ptr_ne(written, storage);
    poke(test_device(), written + 2, &(int32_t){99}, sizeof *written);
    ck_assert_int_eq(element(second, 2), 99);
    ck_assert_int_eq(element(first, 2), 2);
    ck_assert_int_eq(element(second, 3), 3);
    ck_assert_ptr_eq(accel_tensor_mutable_data(first), storage);
    accel_tensor_release(first);
    accel_tensor_release(second);
}
END_TEST

START_TEST(a_sole_view_writes_in_place_unless_its_elements_overlap)
{
    accel_tensor *base = counting(SHAPE(2, 3));
    accel_tensor *transposed = accel_tensor_view(base, SHAPE(3, 2), (int64_t[]){1, 3}, 0);
    const void *storage = accel_tensor_data(base);
    accel_tensor_release(base);
    ck_assert_ptr_eq(accel_tensor_mutable_data(transposed), storage);

    accel_tensor *repeated = accel_tensor_view(transposed, SHAPE(2, 3), (int64_t[]){0, 1}, 0);
    accel_tensor_release(transposed);
    set_elements(repeated, &(int32_t){99}, sizeof(int32_t));
    ck_assert_mem_eq(elements_of(repeated), ((int32_t[]){99, 1, 2, 0, 1, 2}), 6 * sizeof(int32_t));
    accel_tensor_release(repeated);
}
END_TEST

START_TEST(every_holder_of_an_aliased_tensor_writes_in_place)
{
    accel_tensor *tensor = accel_tensor_new_aliased(test_device(), ACCEL_INT64, 0, NULL);
    accel_tensor *received = through_channel(tensor);
    set_elements(received, &(int64_t){7}, sizeof(int64_t));
    ck_assert_int_eq(number_in(tensor), 7);
    ck_assert(accel_tensor_storage_flags(received) & ACCEL_STORAGE_ALIASED);
    accel_tensor_release(received);
    accel_tensor_release(tensor);

    accel_tensor *reused = number(test_device(), 1);
    ck_assert(!(accel_tensor_storage_flags(reused) & ACCEL_STORAGE_ALIASED));
    accel_tensor_release(reused);
}
END_TEST

enum { BASE_ELEMENTS = 200 };

/* Checks one layout against plain index arithmetic, and says whether it fits the base. */
static bool check_view(accel_tensor *base, int ndim, const int64_t *shape, const int64_t *strides,
                       int64_t offset)
{
    int64_t count = 1;
    bool fits = true;
    for (int axis = 0; axis < ndim; axis++)
        count *= shape[axis];
    for (int64_t i = 0; i < count; i++)
        fits &= (uint64_t)(offset + offset_of(ndim, shape, strides, i)) < BASE_ELEMENTS;
    accel_tensor *view = accel_tensor_view(base, ndim, shape, strides, offset);
    if (!fits) {
        assert_null(view, ACCEL_INVALID_ARGUMENT, "reaches outside");
        return false;
    }
    accel_tensor *received = through_channel(view);
    accel_tensor *copy = accel_tensor_copy(received, NULL);
    assert_same_layout(view, received);
    ck_assert(accel_tensor_is_contiguous(copy));
    const int32_t *viewed = elements_of(view);
    const int32_t *copied = elements_of(copy);
    bool matches = count == 0 || element(view, count - 1) == viewed[count - 1];
    for (int64_t i = 0; i < count; i++)
        matches &=
            viewed[i] == offset + offset_of(ndim, shape, strides, i) && copied[i] == viewed[i];
    ck_assert(matches);
    accel_tensor_release(copy);
    accel_tensor_release(received);
    accel_tensor_release(view);
    return true;
}

START_TEST(random_views_match_index_arithmetic)
{
    uint64_t seed = 1;
    int fitting = 0;
    accel_tensor *base = counting(SHAPE(BASE_ELEMENTS));
    for (int trial = 0; trial < 1000; trial++) {
        int ndim = (int)random_below(&seed, 7);
        int64_t shape[6];
        int64_t strides[6];
        for (int axis = 0; axis < ndim; axis++) {
            shape[axis] = random_below(&seed, 30) ? 1 + (int64_t)random_below(&seed, 4) : 0;
            strides[axis] = random_below(&seed, 4) ? (int64_t)random_below(&seed, 41) - 20 : 1;
        }
        fitting += check_view(base, ndim, shape, strides, (int64_t)random_below(&seed, 220) - 10);
    }
    ck_assert(fitting > 400 && fitting < 900);
    accel_tensor_release(base);
}
END_TEST

static void refuse_bad_shapes(void)
{
    const accel_status bad = ACCEL_INVALID_ARGUMENT;
    const int64_t huge = INT64_C(1) << 40;
    assert_null(accel_tensor_new(NULL, ACCEL_INT8, SHAPE(1)), bad,
                "accel_tensor_new: device is NULL");
    assert_null(accel_tensor_new(test_device(), ACCEL_INT8, 2, NULL), bad, "shape is NULL");
    assert_null(accel_tensor_new(test_device(), ACCEL_INT8, -1, NULL), bad, "rank is -1");
    assert_null(accel_tensor_new(test_device(), ACCEL_INT8, 17, (int64_t[17]){0}), bad,
                "rank is 17");
    assert_null(accel_tensor_new(test_device(), ACCEL_INT8, SHAPE(3, -2)), bad,
                "[3, -2] is negative");
    assert_null(accel_tensor_new(test_device(), ACCEL_INT8, SHAPE(0, -2)), bad, "negative");
    assert_null(accel_tensor_new(test_device(), ACCEL_INT8, SHAPE(huge, huge)), bad, "overflows");
    assert_null(accel_tensor_new(test_device(), ACCEL_INT8, SHAPE(0, huge, huge)), bad,
                "overflows");
    assert_null(accel_tensor_new(test_device(), ACCEL_FLOAT64, SHAPE(INT64_MAX / 4)), bad,
                "overflows");
    /* In 64 bits, the products of these two come to 1 and 4. */
    assert_null(accel_tensor_new(test_device(), ACCEL_INT8, SHAPE(-1, -1)), bad, "negative");
    assert_null(accel_tensor_new(test_device(), ACCEL_INT8, SHAPE(111620, 8681, 49477, 384773)),
                bad, "overflows");
    assert_null(accel_tensor_new(test_device(), (accel_dtype)0, SHAPE(1)), bad, "unknown dtype 0");
    assert_null(accel_tensor_new(test_device(), (accel_dtype)99, SHAPE(1)), bad,
                "unknown dtype 99");
    assert_null(accel_tensor_zeros(test_device(), ACCEL_VARIANT, 0, NULL), bad,
                "accel_variant_list");
}

START_TEST(bad_shapes_are_refused_by_name)
{
    refuse_bad_shapes();
    ck_assert_uint_eq(stats_of(context).bytes_reserved, 0);
    assert_null(accel_tensor_from_data(test_device(), ACCEL_INT8, SHAPE(1), NULL),
                ACCEL_INVALID_ARGUMENT, "data is NULL");
    refuse_bad_shapes(); /* now with a free handle and block, and so by the quick path */
}
END_TEST

START_TEST(more_memory_than_there_is_changes_nothing)
{
    static const int64_t sizes[] = {INT64_C(1) << 44, INT64_C(1) << 46, INT64_C(1) << 50,
                                    INT64_MAX};
    assert_ok(accel_device_reserve(test_device(), 1));
    accel_tensor_release(accel_tensor_new(test_device(), ACCEL_INT64, 0, NULL));
    accel_domain_stats before = stats_of(context);
    assert_null(accel_tensor_new(test_device(), ACCEL_UINT8, 1, &sizes[_i]),
                ACCEL_RESOURCE_EXHAUSTED, "cannot reserve");
    assert_fails(accel_device_reserve(test_device(), (size_t)sizes[_i]), ACCEL_RESOURCE_EXHAUSTED,
                 on_gpu ? "than a GPU" : "memory");
    accel_domain_stats after = stats_of(context);
    ck_assert_mem_eq(&before, &after, sizeof before);
}
END_TEST

START_TEST(overflowing_views_are_refused)
{
    accel_tensor *base = counting(SHAPE(8));
    accel_tensor *none = counting(SHAPE(0));
    const accel_status bad = ACCEL_INVALID_ARGUMENT;
    assert_null(accel_tensor_view(base, SHAPE(3), (int64_t[]){INT64_MIN}, 0), bad, "outside");
    assert_null(accel_tensor_view(base, SHAPE(2), NULL, INT64_MAX), bad, "outside");
    assert_null(accel_tensor_view(base, SHAPE(2, 2), ((int64_t[]){INT64_MAX, INT64_MAX}), 2), bad,
                "outside");
    assert_null(accel_tensor_view(none, 0, NULL, NULL, 0), bad, "outside");
    accel_tensor_release(none);
    accel_tensor_release(base);
}
END_TEST

START_TEST(null_handles_are_errors)
{
    const accel_status bad = ACCEL_INVALID_ARGUMENT;
    accel_tensor_release(NULL);
    assert_null(accel_tensor_share(NULL), bad, "accel_tensor_share: tensor is NULL");
    assert_null(accel_tensor_view(NULL, 0, NULL, NULL, 0), bad, "accel_tensor_view");
    assert_null(accel_tensor_copy(NULL, test_device()), bad, "accel_tensor_copy");
    assert_null(accel_tensor_data(NULL), bad, "accel_tensor_data");
    assert_null(accel_tensor_mutable_data(NULL), bad, "accel_tensor_mutable_data");
    assert_null(accel_tensor_shape(NULL), bad, "accel_tensor_shape");
    assert_null(accel_tensor_strides(NULL), bad, "accel_tensor_strides");
    assert_null(accel_tensor_device(NULL), bad, "accel_tensor_device");
    assert_fails(accel_tensor_prefault(NULL), bad, "accel_tensor_prefault");
    ck_assert_int_eq(accel_tensor_ndim(NULL), -1);
    ck_assert_int_eq(accel_tensor_elements(NULL), -1);
    ck_assert_int_eq(accel_tensor_dtype(NULL), 0);
    ck_assert_uint_eq(accel_tensor_storage_flags(NULL), 0);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("tensor");
    TCase *tests = test_case(suite, "tensor");
    tcase_add_loop_test(tests, every_dtype_keeps_its_bits, ACCEL_BOOL, ACCEL_VARIANT);
    tcase_add_loop_test(tests, shapes_survive_sharing_sending_and_copying, 0,
                        sizeof shapes / sizeof *shapes);
    tcase_add_test(tests, zeros_clears_a_reused_block);
    tcase_add_test(tests, a_write_copies_only_while_someone_else_holds_the_storage);
    tcase_add_test(tests, a_sole_view_writes_in_place_unless_its_elements_overlap);
    tcase_add_test(tests, every_holder_of_an_aliased_tensor_writes_in_place);
    tcase_add_test(tests, random_views_match_index_arithmetic);
    tcase_add_test(tests, bad_shapes_are_refused_by_name);
    tcase_add_loop_test(tests, more_memory_than_there_is_changes_nothing, 0, 4);
    tcase_add_test(tests, overflowing_views_are_refused);
    tcase_add_test(tests, null_handles_are_errors);
    return suite;
}
