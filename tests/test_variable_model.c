/* Seeded sequences of operations on a variable, against a plain array. */
#include "tests/variables.h"

enum { SEEDS = 20, OPERATIONS = 400, RANK = 3, LONGEST = 4, MOST_ELEMENTS = 64, SNAPSHOTS = 2 };

struct plain {
    struct shape shape;
    double elements[MOST_ELEMENTS];
    bool is_strided;
    int storage; /* equal where storage is shared; 0 for no value */
};

struct world {
    uint64_t random;
    accel_dtype dtype;
    accel_variable *variable;
    struct plain value;
    uint64_t version;
    accel_write_counters counters;
    int last_storage;
    struct snapshot {
        accel_tensor *tensor;
        struct plain plain;
    } snapshots[SNAPSHOTS];
};

static int pick(struct world *world, int64_t limit)
{
    return (int)random_below(&world->random, (uint64_t)limit);
}

static struct shape random_shape(struct world *world, int most_axes)
{
    struct shape shape = {.ndim = pick(world, most_axes + 1)};
    for (int axis = 0; axis < shape.ndim; axis++)
        shape.lengths[axis] = pick(world, 20) ? 1 + pick(world, LONGEST) : 0;
    return shape;
}

/* Whole numbers from [0, limit), sometimes with an axis reversed, in storage of their own. */
static accel_tensor *random_tensor(struct world *world, accel_dtype dtype,
                                   const struct shape *shape, int64_t limit)
{
    accel_tensor *whole = accel_tensor_new(cpu, ACCEL_INT64, shape->ndim, shape->lengths);
    int64_t *elements = accel_tensor_mutable_data(whole);
    for (int64_t i = 0; i < count_of(shape); i++)
        elements[i] = pick(world, limit);
    accel_tensor *moved = accel_to_device(whole, test_device()), *dense = accel_cast(moved, dtype);
    accel_tensor_release(moved);
    accel_tensor_release(whole);
    if (shape->ndim == 0 || pick(world, 2))
        return dense;
    accel_tensor *reversed = accel_slice(dense, pick(world, shape->ndim), INT64_MAX, INT64_MIN, -1);
    accel_tensor_release(dense);
    return reversed;
}

static bool matches(accel_tensor *tensor, const struct plain *plain)
{
    return has_shape(tensor, plain->shape.ndim, plain->shape.lengths) &&
           has_elements(tensor, (size_t)count_of(&plain->shape), plain->elements);
}

/* A write that needs the storage to itself. */
static void expect_write(struct world *world, bool fits)
{
    bool reuses = fits && world->value.storage && !accel_variable_name(world->variable);
    for (int i = 0; i < SNAPSHOTS; i++)
        reuses &= world->snapshots[i].plain.storage != world->value.storage;
    world->counters.reused += reuses;
    world->counters.allocated += !reuses;
    world->value.is_strided &= reuses;
    world->value.storage = reuses ? world->value.storage : ++world->last_storage;
    world->version++;
}

static void keep(struct world *world, accel_tensor *tensor)
{
    struct snapshot *snapshot = &world->snapshots[pick(world, SNAPSHOTS)];
    accel_scope_keep(tensor);
    accel_tensor_release(snapshot->tensor);
    *snapshot = (struct snapshot){tensor, tensor ? world->value : (struct plain){.storage = 0}};
}

static void assign(struct world *world)
{
    const struct shape shape = pick(world, 2) ? world->value.shape : random_shape(world, RANK);
    accel_tensor *tensor = random_tensor(world, world->dtype, &shape, 100);
    bool copies = pick(world, 2), assigned = true;
    if (copies) {
        assert_ok(accel_variable_assign_copy(world->variable, tensor));
        expect_write(world, has_shape(tensor, world->value.shape.ndim, world->value.shape.lengths));
    } else {
        uint64_t expected = world->version + (uint64_t)pick(world, 2);
        assert_ok(accel_variable_compare_assign(world->variable, expected, tensor, &assigned));
        require(assigned == (expected == world->version));
        if (!assigned)
            return;
        world->counters.adopted++;
        world->value.is_strided = !accel_tensor_is_contiguous(tensor);
        world->value.storage = ++world->last_storage;
        world->version++;
    }
    world->value.shape = shape;
    for (int64_t i = 0; i < count_of(&shape); i++)
        world->value.elements[i] = flat_at(tensor, i);
    if (!copies && pick(world, 2))
        keep(world, tensor);
}

static void add(struct world *world)
{
    accel_tensor *delta = random_tensor(world, world->dtype, &world->value.shape, 100);
    bool subtracts = pick(world, 2);
    assert_ok((subtracts ? accel_variable_assign_sub : accel_variable_assign_add)(world->variable,
                                                                                  delta));
    for (int64_t i = 0; i < count_of(&world->value.shape); i++)
        world->value.elements[i] += subtracts ? -flat_at(delta, i) : flat_at(delta, i);
    expect_write(world, true);
}

static void scatter(struct world *world)
{
    static accel_status (*const ways[])(accel_variable *, accel_tensor *, accel_tensor *, int) = {
        accel_variable_scatter_sub, accel_variable_scatter_assign, accel_variable_scatter_add};
    const struct shape *shape = &world->value.shape, positions = random_shape(world, 2);
    if (shape->ndim == 0)
        return;
    const int axis = pick(world, shape->ndim), sign = pick(world, 3) - 1;
    const int64_t length = shape->lengths[axis], picks = count_of(&positions);
    struct shape picked = {0};
    int64_t inner = 1;
    for (int each = 0; each < shape->ndim; each++) {
        for (int i = 0; i < (each == axis ? positions.ndim : 1); i++)
            picked.lengths[picked.ndim++] =
                each == axis ? positions.lengths[i] : shape->lengths[each];
        inner *= each > axis ? shape->lengths[each] : 1;
    }
    accel_tensor *indices = random_tensor(world, pick(world, 2) ? ACCEL_INT32 : ACCEL_INT64,
                                          &positions, length + (length == 0 || !pick(world, 8)));
    accel_tensor *updates = random_tensor(world, world->dtype, &picked, 100);
    bool is_in_range = true;
    for (int64_t i = 0; i < picks; i++)
        is_in_range &= flat_at(indices, i) < (double)length;
    accel_status status =
        ways[sign + 1](world->variable, indices, updates, axis - pick(world, 2) * shape->ndim);
    ck_assert_int_eq(status, is_in_range ? ACCEL_OK : ACCEL_INVALID_ARGUMENT);
    if (!is_in_range)
        return;
    for (int64_t i = 0; picks > 0 && inner > 0 && i < count_of(&picked); i++) {
        int64_t index = (int64_t)flat_at(indices, i / inner % picks);
        double *element =
            &world->value.elements[(i / inner / picks * length + index) * inner + i % inner];
        *element = sign ? *element + sign * flat_at(updates, i) : flat_at(updates, i);
    }
    expect_write(world, !world->value.is_strided);
}

static void take_or_drop_snapshot(struct world *world)
{
    keep(world, pick(world, 2) ? accel_variable_read(world->variable, NULL) : NULL);
}

static void clear(struct world *world)
{
    assert_ok(accel_variable_clear(world->variable));
    world->value.storage = 0;
    world->version++;
}

static void check(struct world *world)
{
    accel_variable *variable = world->variable;
    require(accel_variable_version(variable) == world->version);
    require(accel_variable_is_assigned(variable) == (world->value.storage != 0));
    assert_writes(variable, world->counters.adopted, world->counters.reused,
                  world->counters.allocated);
    for (int i = 0; i < SNAPSHOTS; i++)
        require(!world->snapshots[i].tensor ||
                matches(world->snapshots[i].tensor, &world->snapshots[i].plain));
    if (!world->value.storage)
        return;
    accel_tensor *own = random_tensor(world, world->dtype, &world->value.shape, 100);
    require(accel_variable_read_into(variable, 1, &own, NULL) == ACCEL_OK);
    require(matches(own, &world->value) &&
            matches(accel_variable_read(variable, NULL), &world->value));
}

START_TEST(any_sequence_matches_the_model)
{
    static void (*const operations[])(struct world *) = {assign,
                                                         assign,
                                                         add,
                                                         add,
                                                         scatter,
                                                         scatter,
                                                         scatter,
                                                         scatter,
                                                         take_or_drop_snapshot,
                                                         take_or_drop_snapshot,
                                                         clear};
    static const accel_dtype dtypes[] = {ACCEL_FLOAT32, ACCEL_FLOAT64, ACCEL_INT32, ACCEL_INT64};
    struct world world = {
        .random = (uint64_t)_i, .dtype = dtypes[_i / KINDS % 4], .variable = open_kind(_i % KINDS)};
    for (int i = 0; i < OPERATIONS; i++) {
        accel_scope *scope = accel_scope_begin();
        operations[world.value.storage ? pick(&world, sizeof operations / sizeof *operations) : 0](
            &world);
        check(&world);
        accel_scope_end(scope);
    }
    for (int i = 0; i < SNAPSHOTS; i++)
        accel_tensor_release(world.snapshots[i].tensor);
    discard(world.variable);
}
END_TEST

const bool suite_runs_on_gpu = true;

Suite *test_suite(void)
{
    Suite *suite = suite_create("variable model");
    tcase_add_loop_test(test_case(suite, "model"), any_sequence_matches_the_model, 0,
                        SCALED(SEEDS, 2));
    return suite;
}
