/* Devices that pad: their tensors lie as they say, and behave as dense ones do. */
#include <accel/accel.h>
#include <accel/private/dlpack_layout.h>
#include <unistd.h>

#include "tests/op_cases.h"
#include "tests/support/files.h"
#include "tests/support/members.h"

static const accel_device *pitched(void)
{
    const accel_device *device = accel_device_pitched(test_device(), 64);
    require(device);
    return device;
}

/* Tiles of 4 by 8, as a matrix unit might want. */
static accel_status pad_to_tiles(void *calls, accel_dtype dtype, int ndim, const int64_t *shape,
                                 int64_t *padded)
{
    (void)dtype;
    if (calls)
        ++*(int *)calls;
    padded[ndim - 1] = (shape[ndim - 1] + 7) / 8 * 8;
    if (ndim > 1)
        padded[ndim - 2] = (shape[ndim - 2] + 3) / 4 * 4;
    return ACCEL_OK;
}

static const accel_device *tiled(void)
{
    return accel_device_padded(test_device(), pad_to_tiles, NULL, NULL);
}

/* Whether its debug info has that shape on the device, and its strides bear that out. */
static bool lies_as(const accel_tensor *tensor, int ndim, const int64_t *dims)
{
    accel_debug_info *info = accel_tensor_debug_info(tensor);
    bool agrees = info && accel_debug_info_ndim(info) == ndim;
    int64_t stride = 1;
    for (int i = ndim - 1; agrees && i >= 0; stride *= dims[i--])
        agrees =
            accel_debug_info_dim(info, i) == dims[i] && accel_tensor_strides(tensor)[i] == stride;
    accel_debug_info_free(info);
    return agrees;
}

static bool is_padded_by(const accel_tensor *tensor, const accel_device *device)
{
    const struct shape shape = shape_of(tensor);
    int64_t padded[ACCEL_MAX_RANK], stride = 1;
    require(accel_device_padded_shape(device, accel_tensor_dtype(tensor), shape.ndim, shape.lengths,
                                      padded) == ACCEL_OK);
    bool agrees = accel_tensor_device(tensor) == device;
    for (int i = shape.ndim - 1; i >= 0 && count_of(&shape) > 0; stride *= padded[i--])
        agrees &= shape.lengths[i] == 1 || accel_tensor_strides(tensor)[i] == stride;
    return agrees;
}

static size_t bytes_of(const accel_tensor *tensor)
{
    return (size_t)accel_tensor_logical_bytes(tensor);
}

static bool have_same_values(const accel_tensor *a, const accel_tensor *b)
{
    return a && b && has_shape(a, accel_tensor_ndim(b), accel_tensor_shape(b)) &&
           memcmp(elements_of(a), elements_of(b), bytes_of(a)) == 0;
}

/* A copy whose padding is all ones: NaN, or -1. */
static accel_tensor *poisoned(accel_tensor *tensor, const accel_device *device)
{
    const struct shape shape = shape_of(tensor);
    const size_t size = accel_dtype_size(accel_tensor_dtype(tensor));
    accel_tensor *copy =
        accel_tensor_new(device, accel_tensor_dtype(tensor), shape.ndim, shape.lengths);
    const size_t bytes = bytes_of(copy) + accel_tensor_padding_bytes(copy);
    const char *values = elements_of(tensor);
    char *image = memset(malloc(bytes + 1), 0xff, bytes);
    for (int64_t flat = 0; flat < count_of(&shape); flat++) {
        const struct shape index = index_of(&shape, flat);
        int64_t offset = 0;
        for (int axis = 0; axis < shape.ndim; axis++)
            offset += index.lengths[axis] * accel_tensor_strides(copy)[axis];
        memcpy(image + (size_t)offset * size, values + (size_t)flat * size, size);
    }
    if (bytes > 0)
        set_elements(copy, image, bytes);
    free(image);
    return copy;
}

static accel_tensor *sample(const accel_device *device, uint64_t seed)
{
    return poisoned(accel_random_normal(cpu, ACCEL_FLOAT32, SHAPE(3, 5), 0, 1, seed), device);
}

static accel_tensor *model(accel_tensor *x, accel_tensor *w)
{
    accel_tensor *scores = accel_matmul(x, accel_transpose(w, 2, (int[]){1, 0}));
    return accel_mul(accel_softmax(accel_tanh(scores), -1), accel_sum(x, 1, (int[]){1}, true));
}

START_TEST(three_by_five_floats_at_a_pitch_of_64_are_3_by_16_and_compute_the_same)
{
    float values[15];
    for (int i = 0; i < 15; i++)
        values[i] = (float)i / 4;
    accel_tensor *dense = accel_tensor_from_data(test_device(), ACCEL_FLOAT32, SHAPE(3, 5), values);
    accel_tensor *padded = accel_tensor_from_data(pitched(), ACCEL_FLOAT32, SHAPE(3, 5), values);
    ck_assert(has_shape(padded, SHAPE(3, 5)));
    ck_assert(lies_as(padded, SHAPE(3, 16)));
    ck_assert(lies_as(dense, SHAPE(3, 5)));
    ck_assert_uint_eq(accel_tensor_logical_bytes(padded), 60);
    ck_assert_uint_eq(accel_tensor_padding_bytes(padded), 132);
    ck_assert_uint_eq(accel_tensor_reserved_bytes(padded), 192);
    float second_row;
    peek(test_device(), &second_row, (const char *)accel_tensor_data(padded) + 64, sizeof(float));
    ck_assert_float_eq(second_row, values[5]);

    accel_tensor *result = model(poisoned(padded, pitched()), padded);
    ck_assert(have_same_values(result, model(dense, dense)));
    ck_assert(lies_as(result, SHAPE(3, 16)));
    ck_assert(have_same_values(accel_add(dense, padded), accel_add(padded, dense)));
}
END_TEST

/* The op gets inputs whose padding would spoil any result that it reached. */
static void compare_with_dense(const struct op_case *op, const accel_device *device, int seed)
{
    const accel_dtype dtype =
        number_dtype(seed % (op->traits & INTEGRAL ? NUMBER_DTYPES : REAL_DTYPES));
    struct trial dense = draw_trial(op, dtype, MEDIUM, false, seed), padded = dense;
    for (int i = 0; i < dense.input_count; i++) {
        padded.inputs[i] = poisoned(dense.inputs[i], device);
        dense.inputs[i] = accel_tensor_copy(dense.inputs[i], NULL);
    }
    accel_tensor *expected = op->call(&dense), *actual = op->call(&padded);
    if (!actual || !expected || !has_shape(actual, dense.result.ndim, dense.result.lengths))
        ck_abort_msg("%s, seed %d: wrong shape (%s)", op->name, seed, accel_last_error());
    const bool is_view =
        accel_tensor_storage_id(actual) == accel_tensor_storage_id(padded.inputs[0]);
    if (!is_view && !is_padded_by(actual, device))
        ck_abort_msg("%s, seed %d: the result is not padded", op->name, seed);
    /* Sums run in another order over rows that lie apart. */
    const double tolerance = accel_dtype_size(dtype) == 2 ? 0x1p-7 : 1e-4;
    expected = on_host(expected);
    actual = on_host(actual);
    for (int64_t flat = 0; flat < count_of(&dense.result); flat++)
        if (!is_close(flat_at(actual, flat), flat_at(expected, flat),
                      is_real_dtype(dense.result_dtype) ? tolerance : 0))
            ck_abort_msg("%s, seed %d, element %" PRId64, op->name, seed, flat);
}

START_TEST(every_op_gives_what_it_gives_for_dense_inputs)
{
    const accel_device *device = _i ? tiled() : pitched();
    const int trials = SCALED(IS_SANITIZED ? 12 : 48, 3);
    for (const struct op_case *op = op_cases; op < op_cases + OP_CASES; op++) {
        for (int seed = _i * trials; seed < (_i + 1) * trials; seed++) {
            accel_scope *scope = accel_scope_begin();
            compare_with_dense(op, device, seed);
            assert_ok(accel_scope_end(scope));
        }
    }
}
END_TEST

START_TEST(every_way_of_making_a_tensor_pads_it)
{
    const accel_device *device = tiled();
    accel_tensor *host = accel_random_normal(cpu, ACCEL_FLOAT32, SHAPE(5, 3), 0, 1, 1);
    accel_tensor *turned = accel_transpose(host, 2, (int[]){1, 0});
    accel_tensor *copies[] = {
        accel_tensor_copy(turned, device),
        accel_tensor_copy(accel_tensor_copy(turned, pitched()), device),
        accel_tensor_copy(accel_tensor_copy(turned, device), NULL),
        accel_to_device(turned, device),
        accel_tensor_from_strided(device, ACCEL_FLOAT32, SHAPE(3, 5), accel_tensor_strides(turned),
                                  accel_tensor_data(turned)),
        accel_dlpack_import(device, accel_dlpack_export(turned, ACCEL_DLPACK_READ)),
        accel_dlpack_import(
            device, accel_dlpack_export(accel_to_device(turned, pitched()), ACCEL_DLPACK_READ))};
    for (size_t i = 0; i < sizeof copies / sizeof(accel_tensor *); i++)
        ck_assert_msg(have_same_values(copies[i], turned) && lies_as(copies[i], SHAPE(4, 8)), "%zu",
                      i);
    accel_tensor *zeros = accel_tensor_zeros(device, ACCEL_FLOAT32, SHAPE(3, 5));
    ck_assert(lies_as(zeros, SHAPE(4, 8)));
    ck_assert(have_same_values(zeros, accel_tensor_zeros(cpu, ACCEL_FLOAT32, SHAPE(3, 5))));
    ck_assert(
        lies_as(accel_tensor_new_aliased(device, ACCEL_INT8, SHAPE(2, 5, 9)), SHAPE(2, 8, 16)));
    ck_assert(lies_as(accel_fill(device, ACCEL_INT32, SHAPE(1, 1), 7), SHAPE(4, 8)));
    ck_assert(lies_as(accel_arange(device, ACCEL_INT32, 0, 3, 1), SHAPE(8)));
    ck_assert(lies_as(accel_tensor_copy(zeros, test_device()), SHAPE(3, 5)));
    accel_tensor *on_node = accel_tensor_copy(copies[0], accel_device_pitched(cpu, 32));
    ck_assert(lies_as(on_node, SHAPE(3, 8)) && have_same_values(on_node, turned));
    for (int repeat = 0; repeat < 2; repeat++)
        ck_assert_ptr_eq(accel_tensor_device(accel_scalar(device, ACCEL_FLOAT32, 2)), device);

    accel_tensor *moved = accel_tensor_copy(turned, test_device());
    assert_ok(accel_tensor_move(moved, device));
    ck_assert(lies_as(moved, SHAPE(4, 8)) && have_same_values(moved, turned));
    assert_ok(accel_tensor_move(moved, test_device()));
    ck_assert_ptr_eq(accel_tensor_device(moved), test_device());
    ck_assert(accel_tensor_is_contiguous(moved));
    ck_assert(have_same_values(moved, turned));
}
END_TEST

START_TEST(a_pitch_suits_every_dtype_and_rank)
{
    uint64_t random = 1;
    for (int trial = 0; trial < SCALED(200, 20); trial++) {
        const size_t pitch = 1 + random_below(&random, 130);
        const accel_dtype dtype = ACCEL_INT8 + random_below(&random, ACCEL_COMPLEX128 - ACCEL_BOOL);
        struct shape shape = {.ndim = 1 + (int)random_below(&random, ACCEL_MAX_RANK)};
        for (int axis = 0; axis < shape.ndim; axis++)
            shape.lengths[axis] = shape.ndim - axis > 3 ? 1 : (int64_t)random_below(&random, 7);
        accel_tensor *dense = random_bits(dtype, shape.ndim, shape.lengths, random);
        accel_tensor *padded = accel_tensor_copy(dense, accel_device_pitched(test_device(), pitch));
        ck_assert(have_same_values(padded, dense));
        int64_t *row = &shape.lengths[shape.ndim - 1];
        while ((size_t)*row * accel_dtype_size(dtype) % pitch != 0)
            ++*row;
        ck_assert(count_of(&shape) == 0 || lies_as(padded, shape.ndim, shape.lengths));
    }
}
END_TEST

START_TEST(a_write_copies_into_the_same_padding_without_asking_again)
{
    int calls = 0;
    accel_tensor *tensor =
        sample(accel_device_padded(test_device(), pad_to_tiles, &calls, NULL), 1);
    const uint64_t storage = accel_tensor_storage_id(tensor);
    set_first(tensor, float, 1);
    ck_assert_uint_eq(accel_tensor_storage_id(tensor), storage);
    accel_tensor *kept = accel_tensor_share(tensor);
    set_first(tensor, float, 2);
    ck_assert(lies_as(tensor, SHAPE(4, 8)));
    ck_assert(flat_at(kept, 0) == 1 && flat_at(tensor, 0) == 2);
    ck_assert(flat_at(kept, 14) == flat_at(tensor, 14));
    ck_assert_int_eq(calls, 1);
}
END_TEST

/* Trains x as a tensor, w in a private variable, and b in a dict in a named one. */
static void train(const accel_device *device, accel_tensor **results)
{
    accel_variable *variables[] = {accel_variable_open(context, NULL),
                                   accel_variable_open(context, "b")};
    accel_tensor *x = sample(device, 1), *first_x = accel_tensor_share(x);
    assert_ok(accel_variable_assign(variables[0], sample(device, 2)));
    assert_ok(accel_variable_assign(variables[1], dict_of("b", sample(device, 3))));
    const accel_adam_options options = {sizeof options, .learning_rate = 0.1};
    accel_optimizer *of_tensor = accel_optimizer_new_adam(1, &options);
    accel_optimizer *of_variables = accel_optimizer_new_adam(2, &options);
    for (int step = 0; step < 3; step++) {
        accel_scope *scope = accel_scope_begin();
        accel_tape *tape = accel_tape_begin(context, 0);
        assert_ok(accel_tape_watch(tape, x));
        accel_tensor *b = accel_variant_get(accel_variable_read(variables[1], NULL), "b");
        accel_tensor *y = model(accel_add(x, b), accel_variable_read(variables[0], NULL));
        accel_tensor *loss = accel_sum(accel_mul(y, y), ACCEL_ALL_AXES, NULL, false);
        accel_tensor *sources[] = {x, accel_variable_source(variables[0]),
                                   accel_variable_source(variables[1])};
        accel_tensor *gradients[3];
        assert_ok(accel_tape_gradient(tape, loss, 3, sources, gradients));
        accel_tape_free(tape);
        for (int i = 0; i < 3; i++)
            accel_scope_escape(gradients[i]);
        assert_ok(accel_scope_end(scope));
        ck_assert(is_padded_by(gradients[0], device) && is_padded_by(gradients[1], device));
        assert_ok(accel_optimizer_step(of_tensor, 1, &x, gradients));
        assert_ok(accel_optimizer_step_variables(of_variables, 2, variables, gradients + 1));
    }
    results[0] = accel_sub(x, first_x);
    results[1] = x;
    results[2] = accel_variable_read(variables[0], NULL);
    results[3] = accel_variant_get(accel_variable_read(variables[1], NULL), "b");
    assert_ok(accel_variable_clear(variables[1]));
    accel_optimizer_free(of_tensor);
    accel_optimizer_free(of_variables);
    accel_variable_close(variables[0]);
    accel_variable_close(variables[1]);
}

START_TEST(training_gives_the_same_weights_and_keeps_them_padded)
{
    const accel_device *device = _i ? tiled() : pitched();
    accel_tensor *dense[4], *padded[4];
    train(test_device(), dense);
    train(device, padded);
    ck_assert(fabs(flat_at(dense[0], 0)) > 0.01);
    for (int i = 0; i < 4; i++) {
        ck_assert_msg(is_padded_by(padded[i], device), "%d", i);
        for (int flat = 0; flat < 15; flat++)
            ck_assert(is_close(flat_at(padded[i], flat), flat_at(dense[i], flat), 1e-4));
    }
}
END_TEST

START_TEST(updates_keep_a_variable_padded)
{
    const accel_device *devices[] = {test_device(), tiled()};
    accel_tensor *values[2];
    for (int i = 0; i < 2; i++) {
        accel_variable *variable = accel_variable_open(context, _i ? "v" : NULL);
        assert_ok(accel_variable_assign_copy(variable, sample(devices[i], 1)));
        assert_ok(accel_variable_assign_add(variable, sample(devices[i], 2)));
        accel_tensor *before = accel_variable_read(variable, NULL);
        assert_ok(
            accel_variable_scatter_sub(variable, INTEGERS(2, 0, 2), sample(devices[i], 3), 0));
        assert_ok(accel_variable_scatter_add(variable, INTEGERS(1, 0, 1), before, 0));
        values[i] = accel_variable_read(variable, NULL);
        ck_assert(is_padded_by(before, devices[i]) && is_padded_by(values[i], devices[i]));
        assert_ok(accel_variable_clear(variable));
        accel_variable_close(variable);
    }
    ck_assert(have_same_values(values[0], values[1]));
}
END_TEST

static void send_padded(void *unused)
{
    (void)unused;
    accel_channel *channel = channel_named("padded", ACCEL_SEND);
    require(accel_channel_give(channel, sample(tiled(), 1), PATIENCE) == ACCEL_OK);
    for (int i = 0; i < 2; i++)
        require(accel_channel_give(channel, dict_of("x", sample(pitched(), 1)), PATIENCE) ==
                ACCEL_OK);
    finish_streams();
    require(receive_number(channel_named("done", ACCEL_RECV)) == 1);
}

START_TEST(a_receiver_needs_nothing_of_the_device)
{
    accel_channel *channel = channel_named("padded", ACCEL_RECV);
    accel_channel *done = channel_named("done", ACCEL_SEND);
    pid_t sender = child_start(send_padded, NULL);
    accel_tensor *tiles = accel_channel_recv(channel, PATIENCE);
    accel_tensor *rows = accel_variant_get(accel_channel_recv(channel, PATIENCE), "x");
    ck_assert(lies_as(tiles, SHAPE(4, 8)) && lies_as(rows, SHAPE(3, 16)));
    ck_assert_uint_eq(accel_tensor_padding_bytes(tiles), (32 - 15) * sizeof(float));
    ck_assert_ptr_eq(accel_tensor_device(tiles), test_device());
    ck_assert_ptr_eq(accel_tensor_device(rows), test_device());
    ck_assert(have_same_values(tiles, sample(cpu, 1)) && have_same_values(rows, tiles));
    ck_assert(lies_as(accel_neg(tiles), SHAPE(3, 5)));

    const accel_device *own = pitched();
    ck_assert(is_padded_by(accel_variant_get(accel_channel_recv(channel, PATIENCE), "x"), own));
    give_number(done, 1);
    child_join(sender);
    accel_channel_close(channel);
    accel_channel_close(done);
}
END_TEST

START_TEST(files_have_no_padding_and_load_with_it)
{
    accel_tensor *dense = sample(cpu, 1), *padded = sample(tiled(), 1);
    assert_ok(accel_npy_save("dense.npy", dense));
    assert_ok(accel_npy_save("padded.npy", padded));
    assert_same_bits(read_file("dense.npy"), read_file("padded.npy"));
    assert_ok(accel_safetensors_save("dense.safetensors", dict_of("x", dense), NULL));
    assert_ok(accel_safetensors_save("padded.safetensors", dict_of("x", padded), NULL));
    assert_same_bits(read_file("dense.safetensors"), read_file("padded.safetensors"));

    accel_tensor *array = accel_npy_load(pitched(), "padded.npy");
    accel_tensor *item =
        accel_variant_get(accel_safetensors_load(pitched(), "padded.safetensors"), "x");
    ck_assert(lies_as(array, SHAPE(3, 16)) && have_same_values(array, dense));
    ck_assert(is_padded_by(item, pitched()) && have_same_values(item, dense));
}
END_TEST

START_TEST(dlpack_lends_the_padded_rows_in_place)
{
    accel_tensor *tensor = sample(pitched(), 1);
    const void *data = accel_tensor_data(tensor);
    struct DLManagedTensorVersioned *managed = accel_dlpack_export(tensor, ACCEL_DLPACK_BEST);
    const accel_dl_versioned *lent = (const accel_dl_versioned *)managed;
    ck_assert(lent->tensor.data == data && !(lent->flags & ACCEL_DL_READ_ONLY));
    ck_assert(lent->tensor.shape[1] == 5 && lent->tensor.strides[0] == 16);
    accel_tensor *snapshot = accel_tensor_share(tensor);
    poke(test_device(), (float *)lent->tensor.data + 16, &(float){7}, sizeof(float));
    lent->deleter(managed);
    ck_assert(flat_at(tensor, 5) == 7 && have_same_values(snapshot, sample(cpu, 1)));
    ck_assert(lies_as(snapshot, SHAPE(3, 16)));
}
END_TEST

START_TEST(it_shares_its_bases_streams_and_threads)
{
    const accel_device *device = pitched();
    ck_assert_ptr_eq(accel_device_base(device), test_device());
    ck_assert_ptr_eq(accel_device_base(cpu), cpu);
    ck_assert_ptr_eq(accel_device_nearest(device), accel_device_nearest(test_device()));
    ck_assert_str_eq(accel_device_uuid(device), accel_device_uuid(test_device()));
    assert_ok(accel_device_reserve(device, 1));
    assert_ok(accel_device_set_threads(device, 3));
    ck_assert_uint_eq(accel_device_threads(test_device()), 3);
    accel_tensor *large = accel_fill(device, ACCEL_FLOAT32, SHAPE(SCALED(700, 7), 301), 1);
    ck_assert(value(accel_mean(accel_neg(large), ACCEL_ALL_AXES, NULL, false)) == -1);
    if (!on_gpu)
        return;
    ck_assert_ptr_eq(accel_stream_current(device), accel_stream_current(test_device()));
    if (sim)
        sim->hold(NULL); /* so that an op which waited would never return */
    accel_tensor *sum = accel_add(large, large);
    if (sim)
        sim->release(NULL);
    ck_assert(flat_at(sum, 302) == 2);
}
END_TEST

START_TEST(names_find_padded_devices)
{
    char name[64];
    const char *base = accel_device_name(test_device());
    snprintf(name, sizeof name, "%s+pitch128", base);
    const accel_device *found = accel_device_find(context, name);
    ck_assert_ptr_eq(found, accel_device_pitched(test_device(), 128));
    ck_assert_str_eq(accel_device_name(found), name);
    const accel_device *own = tiled();
    ck_assert_ptr_eq(accel_device_find(context, accel_device_name(own)), own);
    snprintf(name, sizeof name, "%s+padded9", base);
    assert_null(accel_device_find(context, name), ACCEL_NOT_FOUND, "has made no device");
    snprintf(name, sizeof name, "%s+pitch99999999999999999999", base);
    assert_null(accel_device_find(context, name), ACCEL_INVALID_ARGUMENT, "the pitch is");
    assert_null(accel_device_find(context, "CPU:999+pitch64"), ACCEL_NOT_FOUND, "CPU:999");
}
END_TEST

static accel_status answer(void *length, accel_dtype dtype, int ndim, const int64_t *shape,
                           int64_t *padded)
{
    (void)dtype, (void)shape;
    padded[ndim - 1] = *(int64_t *)length;
    return padded[ndim - 1] == 0 ? ACCEL_UNAVAILABLE : ACCEL_OK;
}

START_TEST(bad_answers_and_arguments_are_refused)
{
    int64_t length = 4;
    const accel_device *device = accel_device_padded(cpu, answer, &length, NULL);
    const accel_status invalid = ACCEL_INVALID_ARGUMENT;
    assert_null(accel_tensor_new(device, ACCEL_INT8, SHAPE(3, 5)), invalid, "[3, 5] to [3, 4]");
    accel_tensor *row = accel_fill(device, ACCEL_INT32, SHAPE(3), 1);
    assert_null(accel_concat(2, (accel_tensor *[]){row, row}, 0), invalid, "shorter along axis 0");
    length = -1;
    assert_null(accel_neg(row), invalid, "shorter");
    length = INT64_MAX;
    assert_null(accel_tensor_zeros(device, ACCEL_INT8, SHAPE(3, 5)), invalid, "too far");
    length = (int64_t)1 << 50;
    assert_null(accel_tensor_copy(row, NULL), ACCEL_RESOURCE_EXHAUSTED, "");
    length = 0;
    assert_null(accel_tensor_copy(row, NULL), ACCEL_UNAVAILABLE, "has refused");
    ck_assert_ptr_nonnull(accel_tensor_new(device, ACCEL_INT8, 0, NULL));
    assert_null(accel_tensor_new(device, ACCEL_INT8, -1, NULL), invalid, "rank");
    assert_null(accel_tensor_new(device, ACCEL_VARIANT, SHAPE(1)), invalid, "variant");
    assert_null(accel_tensor_new(pitched(), ACCEL_INT8, SHAPE(INT64_MAX)), ACCEL_RESOURCE_EXHAUSTED,
                "");
    assert_null(accel_device_pitched(cpu, 0), invalid, "the pitch is 0");
    assert_null(accel_device_pitched(device, 64), invalid, "padded already");
    while (accel_device_padded(cpu, answer, &length, NULL))
        length++;
    assert_error(ACCEL_RESOURCE_EXHAUSTED, "limit of 256");
    ck_assert_int_eq(length, ACCEL_MAX_PADDED_DEVICES - 2);
    ck_assert_ptr_nonnull(accel_device_pitched(cpu, 64));
}
END_TEST

static void count_deletion(void *count)
{
    *(int *)count += 100;
}

START_TEST(the_state_lasts_as_long_as_the_membership)
{
    int count = 0;
    accel_context *other = accel_context_open(TEST_DOMAIN, NULL);
    const accel_device *device =
        accel_device_padded(accel_device_current(other), pad_to_tiles, &count, count_deletion);
    accel_tensor *tensor = accel_tensor_zeros(device, ACCEL_INT32, SHAPE(3));
    accel_context_close(other);
    accel_tensor_release(accel_neg(tensor));
    ck_assert_int_eq(count, 2);
    accel_tensor_release(tensor);
    ck_assert_int_eq(count, 102);
}
END_TEST

static void churn(void *rounds)
{
    accel_channel *channel = channel_named("churn", ACCEL_SEND | ACCEL_RECV);
    for (;; ++*(_Atomic int *)rounds) {
        accel_tensor *tensor = accel_tensor_new(pitched(), ACCEL_INT32, SHAPE(3, 5));
        require(accel_channel_send(channel, tensor, PATIENCE) == ACCEL_OK);
        require(accel_tensor_mutable_data(tensor));
        accel_tensor_release(accel_channel_recv(channel, PATIENCE));
        accel_tensor_release(tensor);
    }
}

START_TEST(a_death_leaks_neither_the_elements_nor_their_description)
{
    _Atomic int *rounds = shared_bytes(sizeof *rounds);
    for (int kill = 0; kill < 10; kill++) {
        *rounds = 0;
        pid_t child = child_start(churn, (void *)rounds);
        assert_eventually(*rounds > 0);
        child_kill(child);
    }
    accel_channel_close(channel_with("churn", ACCEL_RECV, .flags = ACCEL_CHANNEL_RESET));
    assert_eventually(stats_of(context).tensors == 0 && stats_of(context).members == 1);
    assert_prints(0, "", "check", TEST_DOMAIN);
}
END_TEST

const bool suite_runs_on_gpu = true;

Suite *test_suite(void)
{
    Suite *suite = suite_create("padded");
    TCase *tests = test_case_scoped(suite, "padded");
    tcase_add_test(tests, three_by_five_floats_at_a_pitch_of_64_are_3_by_16_and_compute_the_same);
    tcase_add_loop_test(tests, every_op_gives_what_it_gives_for_dense_inputs, 0, 2);
    tcase_add_test(tests, every_way_of_making_a_tensor_pads_it);
    tcase_add_test(tests, a_pitch_suits_every_dtype_and_rank);
    tcase_add_test(tests, a_write_copies_into_the_same_padding_without_asking_again);
    tcase_add_loop_test(tests, training_gives_the_same_weights_and_keeps_them_padded, 0, 2);
    tcase_add_loop_test(tests, updates_keep_a_variable_padded, 0, 2);
    tcase_add_test(tests, a_receiver_needs_nothing_of_the_device);
    tcase_add_test(tests, dlpack_lends_the_padded_rows_in_place);
    tcase_add_test(tests, it_shares_its_bases_streams_and_threads);
    tcase_add_test(tests, names_find_padded_devices);
    if (!on_gpu) {
        tcase_add_test(tests, bad_answers_and_arguments_are_refused);
        tcase_add_test(tests, the_state_lasts_as_long_as_the_membership);
    }
    tcase_add_test(test_case_in_folder(suite, "files"), files_have_no_padding_and_load_with_it);
    tcase_add_test(test_case_host(suite, "deaths"),
                   a_death_leaks_neither_the_elements_nor_their_description);
    return suite;
}
