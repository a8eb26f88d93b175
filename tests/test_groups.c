/* Collective calls: their results and their errors, on one host and on several. */
#include <accel/group.h>
#include <math.h>
#include <unistd.h>

#include "tests/groups.h"

const bool suite_runs_on_gpu = true;

static const char *const placements[] = {"0", "00", "00000", "01", "1010", "012120", "3210"};
enum { PLACEMENTS = sizeof placements / sizeof *placements };

static const char *placement;

#define failed_with(status, words)                                                                 \
    (accel_last_status() == (status) && strstr(accel_last_error(), words))

static bool have_same_bits(const accel_tensor *a, const accel_tensor *b)
{
    const size_t bytes = (size_t)accel_tensor_elements(a) * accel_dtype_size(accel_tensor_dtype(a));
    const size_t ndim = (size_t)accel_tensor_ndim(a);
    char *left = malloc(bytes + 1), *right = malloc(bytes + 1);
    const bool same =
        accel_tensor_dtype(a) == accel_tensor_dtype(b) && (int)ndim == accel_tensor_ndim(b) &&
        memcmp(accel_tensor_shape(a), accel_tensor_shape(b), ndim * sizeof(int64_t)) == 0 &&
        accel_tensor_to_data(a, left, bytes) == ACCEL_OK &&
        accel_tensor_to_data(b, right, bytes) == ACCEL_OK && memcmp(left, right, bytes) == 0;
    free(left);
    free(right);
    return same;
}

struct item {
    accel_dtype dtype;
    int64_t rows, columns;
    uint64_t seed;
};

static bool is_half(accel_dtype dtype)
{
    return dtype == ACCEL_FLOAT16 || dtype == ACCEL_BFLOAT16;
}

/* Any rank can make any other's. It is dense, transposed, or a view further into its storage. */
static accel_tensor *input_of(const accel_device *device, struct item item, int rank)
{
    const uint64_t seed = item.seed * MOST_RANKS + (uint64_t)rank;
    const int64_t shapes[][2] = {
        {item.rows, item.columns}, {item.columns, item.rows}, {item.rows + 1, item.columns}};
    accel_tensor *x = accel_cast(
        accel_random_normal(device, ACCEL_FLOAT32, 2, shapes[seed % 3], 0, 5, seed), item.dtype);
    if (seed % 3 == 1)
        return accel_tensor_view(x, 2, shapes[0], (int64_t[]){1, item.rows}, 0);
    return seed % 3 == 2 ? accel_slice(x, 0, 1, item.rows + 1, 1) : x;
}

static accel_tensor *fold(accel_reduction reduction, accel_tensor *so_far, accel_tensor *next)
{
    static accel_tensor *(*const ops[])(accel_tensor *, accel_tensor *) = {
        NULL, accel_add, accel_add, accel_minimum, accel_maximum, accel_mul};
    return so_far ? ops[reduction](so_far, next) : next;
}

/* In the promised order: each host's ranks, and then the hosts, by their lowest ranks. */
static accel_tensor *expected(const struct rank *rank, struct item item, accel_reduction reduction)
{
    const accel_dtype wide = is_half(item.dtype) ? ACCEL_FLOAT32 : item.dtype;
    accel_tensor *total = NULL;
    for (int leader = 0; leader < rank->size; leader++) {
        if (strchr(placement, placement[leader]) != placement + leader)
            continue;
        accel_tensor *own = NULL;
        for (int i = leader; i < rank->size; i++)
            if (placement[i] == placement[leader])
                own = fold(reduction, own, accel_cast(input_of(rank->cpu, item, i), wide));
        total = fold(reduction, total, own);
    }
    if (reduction == ACCEL_REDUCE_MEAN)
        total = accel_div(total, accel_scalar(rank->cpu, wide, rank->size));
    return accel_cast(total, item.dtype);
}

static struct item draw_item(uint64_t *random, accel_reduction reduction, bool is_large)
{
    static const accel_dtype dtypes[] = {ACCEL_FLOAT32,  ACCEL_FLOAT64, ACCEL_FLOAT16,
                                         ACCEL_BFLOAT16, ACCEL_INT32,   ACCEL_INT64};
    struct item item = {.dtype =
                            dtypes[random_below(random, reduction == ACCEL_REDUCE_MEAN ? 4 : 6)]};
    item.rows = is_large ? 251 : (int64_t)random_below(random, 9);
    item.columns = (is_large ? 270 : 1) + (int64_t)random_below(random, 40);
    item.seed = random_below(random, 1 << 20);
    return item;
}

static void reduce_at_random(struct rank *rank)
{
    enum { ROUNDS = 30, ITEMS = 3 };
    uint64_t random = (uint64_t)rank->size;
    for (int round = 0; round < ROUNDS; round++) {
        accel_scope *scope = accel_scope_begin();
        const accel_reduction reduction = ACCEL_REDUCE_SUM + round % 5;
        struct item items[ITEMS];
        accel_tensor *inputs[ITEMS];
        for (int i = 0; i < ITEMS; i++) {
            items[i] = draw_item(&random, reduction, round == 11 * i);
            inputs[i] = input_of(rank->cpu, items[i], rank->index);
        }
        accel_tensor *result = accel_group_all_reduce(rank->group, inputs[0], reduction, PATIENCE);
        require(result && have_same_bits(result, expected(rank, items[0], reduction)));

        accel_tensor *parts[] = {accel_variant_list(rank->context, 2, inputs),
                                 accel_variant_list(rank->context, 0, NULL), inputs[2]};
        accel_tensor *dict =
            accel_variant_dict(rank->context, 3, (const char *[]){"a", "none", "z"}, parts);
        require((result = accel_group_all_reduce(rank->group, dict, reduction, PATIENCE)));
        accel_tensor *list = accel_variant_get(result, "a");
        accel_tensor *results[] = {accel_variant_at(list, 0), accel_variant_at(list, 1),
                                   accel_variant_get(result, "z")};
        for (int i = 0; i < ITEMS; i++)
            require(results[i] && have_same_bits(results[i], expected(rank, items[i], reduction)));
        require(accel_scope_end(scope) == ACCEL_OK);
    }
}

START_TEST(all_reduce_has_the_bits_of_the_ops)
{
    run_ranks(placement = placements[_i], reduce_at_random);
}
END_TEST

static void reduce_extremes(struct rank *rank)
{
    accel_scope *scope = accel_scope_begin();
    accel_tensor *big = accel_scalar(rank->cpu, ACCEL_FLOAT16, 60000);
    require(
        have_same_bits(accel_group_all_reduce(rank->group, big, ACCEL_REDUCE_MEAN, PATIENCE), big));
    accel_tensor *x = accel_scalar(rank->cpu, ACCEL_FLOAT32, rank->index == 1 ? NAN : 1);
    for (accel_reduction how = ACCEL_REDUCE_MIN; how <= ACCEL_REDUCE_MAX; how++)
        require(isnan(*(const float *)accel_tensor_data(
            accel_group_all_reduce(rank->group, x, how, PATIENCE))));
    accel_tensor *nothing = accel_variant_list(rank->context, 0, NULL);
    require(accel_variant_count(
                accel_group_all_reduce(rank->group, nothing, ACCEL_REDUCE_SUM, PATIENCE)) == 0);
    accel_tensor *deep =
        accel_fill(rank->cpu, ACCEL_INT64, SHAPE(1, 1, 1, 1, 1, 1, 1, 1, 1, 40000), 1);
    accel_tensor *sum = accel_group_all_reduce(rank->group, deep, ACCEL_REDUCE_SUM, PATIENCE);
    require(accel_tensor_ndim(sum) == 10 &&
            ((const int64_t *)accel_tensor_data(sum))[39999] == rank->size);
    require(accel_scope_end(scope) == ACCEL_OK);
}

START_TEST(halves_do_not_overflow_and_nans_spread)
{
    run_ranks(_i ? "0101" : "000", reduce_extremes);
}
END_TEST

static accel_tensor *nest_of(const struct rank *rank, int owner)
{
    const struct item item = {ACCEL_FLOAT16, 3 * owner, 700, 1};
    accel_tensor *bytes = accel_tensor_from_data(rank->cpu, ACCEL_UINT8, SHAPE(3), "ab");
    accel_tensor *inner[] = {bytes, input_of(rank->cpu, item, owner)};
    accel_tensor *items[] = {number(rank->cpu, owner), accel_variant_list(rank->context, 2, inner)};
    return accel_variant_dict(rank->context, 2, (const char *[]){"owner", ""}, items);
}

static bool is_nest_of(const struct rank *rank, int owner, const accel_tensor *nest)
{
    accel_tensor *inner = accel_variant_get(nest, "");
    accel_tensor *wanted = accel_variant_get(nest_of(rank, owner), "");
    return number_in(accel_variant_get(nest, "owner")) == owner &&
           have_same_bits(accel_variant_at(inner, 0), accel_variant_at(wanted, 0)) &&
           have_same_bits(accel_variant_at(inner, 1), accel_variant_at(wanted, 1));
}

static void broadcast_and_gather(struct rank *rank)
{
    accel_scope *scope = accel_scope_begin();
    accel_tensor *own = nest_of(rank, rank->index);
    for (int root = 0; root < rank->size; root++) {
        require(is_nest_of(rank, root, accel_group_broadcast(rank->group, own, root, PATIENCE)));
        accel_tensor *dense =
            root == rank->index ? patterned_on(rank->cpu, 7, 1 + 999 * root) : NULL;
        accel_tensor *got = accel_group_broadcast(rank->group, dense, root, PATIENCE);
        require(accel_tensor_elements(got) == 1 + 999 * root && has_pattern(got));
        require(!dense || accel_tensor_data(got) == accel_tensor_data(dense));
    }
    accel_tensor *all = accel_group_all_gather(rank->group, own, PATIENCE);
    require(accel_variant_count(all) == (size_t)rank->size);
    for (int i = 0; i < rank->size; i++)
        require(is_nest_of(rank, i, accel_variant_at(all, (size_t)i)));
    require(accel_scope_end(scope) == ACCEL_OK);
}

START_TEST(broadcast_and_all_gather_carry_any_value)
{
    run_ranks(placements[_i], broadcast_and_gather);
}
END_TEST

static void check_places(struct rank *rank)
{
    static const int local_ranks[] = {0, 0, 0, 1, 2, 1}, local_sizes[] = {1, 3, 2, 3, 3, 2};
    require(accel_group_rank(rank->group) == rank->index && accel_group_size(rank->group) == 6);
    require(accel_group_local_rank(rank->group) == local_ranks[rank->index]);
    require(accel_group_local_size(rank->group) == local_sizes[rank->index]);
    require(accel_group_host_count(rank->group) == 3);
}

START_TEST(ranks_know_their_hosts)
{
    run_ranks("201001", check_places);
}
END_TEST

static _Atomic int entered;

static void count_between_barriers(struct rank *rank)
{
    for (int round = 1; round <= 100; round++) {
        entered++;
        require(accel_group_barrier(rank->group, PATIENCE) == ACCEL_OK);
        const int seen = entered;
        require(seen >= round * rank->size && seen < (round + 1) * rank->size);
    }
}

START_TEST(nobody_passes_a_barrier_early)
{
    run_ranks(_i ? "0011220" : "0000000000000000", count_between_barriers);
}
END_TEST

static void write_afterwards(struct rank *rank)
{
    accel_scope *scope = accel_scope_begin();
    accel_tensor *x = accel_fill(rank->cpu, ACCEL_INT64, SHAPE(100000), 1);
    const void *before = accel_tensor_data(x);
    accel_tensor *sum = accel_group_all_reduce(rank->group, x, ACCEL_REDUCE_SUM, PATIENCE);
    require(accel_tensor_mutable_data(x) == before);
    if (rank->index == 0)
        *(int64_t *)accel_tensor_mutable_data(sum) = -1;
    require(accel_group_barrier(rank->group, PATIENCE) == ACCEL_OK);
    require(number_in(sum) == (rank->index == 0 ? -1 : rank->size));
    require(accel_scope_end(scope) == ACCEL_OK);
}

START_TEST(the_input_is_left_alone_and_the_result_is_a_value)
{
    run_ranks("000", write_afterwards);
}
END_TEST

/* Only the last rank is at odds with the others. */
static void disagree(struct rank *rank)
{
    accel_scope *scope = accel_scope_begin();
    accel_group *group = rank->group;
    const bool odd = rank->index == rank->size - 1;
    accel_tensor *x = accel_tensor_zeros(rank->cpu, ACCEL_FLOAT32, SHAPE(2, 3));
    const struct {
        accel_tensor *value;
        accel_reduction reduction;
        const char *own_words, *words;
    } oddities[] = {
        {accel_tensor_zeros(rank->cpu, ACCEL_FLOAT32, SHAPE(3, 2)), ACCEL_REDUCE_SUM,
         "float32 [3, 2]", NULL},
        {accel_cast(x, ACCEL_INT32), ACCEL_REDUCE_SUM, "the sum of int32 [2, 3]", NULL},
        {x, ACCEL_REDUCE_MAX, "for the maximum of float32", NULL},
        {accel_variant_list(rank->context, 1, &x), ACCEL_REDUCE_SUM, "a variant of 1 dense", NULL},
        {accel_cast(x, ACCEL_INT8), ACCEL_REDUCE_SUM, "int8 cannot be reduced", "could not take"},
        {accel_cast(x, ACCEL_INT32), ACCEL_REDUCE_MEAN, "cannot be averaged", "could not take"},
        {x, 99, "unknown reduction 99", "could not take"},
        {NULL, ACCEL_REDUCE_SUM, "value is NULL", "could not take"}};
    for (size_t i = 0; i < sizeof oddities / sizeof *oddities; i++) {
        require(!accel_group_all_reduce(group, odd ? oddities[i].value : x,
                                        odd ? oddities[i].reduction : ACCEL_REDUCE_SUM, PATIENCE));
        require(failed_with(ACCEL_INVALID_ARGUMENT,
                            odd || !oddities[i].words ? oddities[i].own_words : oddities[i].words));
        accel_scope_clear_error(ACCEL_INVALID_ARGUMENT);
    }
    accel_tensor *dict =
        accel_variant_dict(rank->context, 1, (const char *[]){odd ? "b" : "a"}, &x);
    require(!accel_group_all_reduce(group, dict, ACCEL_REDUCE_SUM, PATIENCE));
    require(failed_with(ACCEL_INVALID_ARGUMENT, "keys, dtypes or shapes differ"));
    require(odd ? accel_group_barrier(group, PATIENCE)
                : !accel_group_all_gather(group, x, PATIENCE));
    require(failed_with(ACCEL_INVALID_ARGUMENT, "asks for an all-gather, but rank"));
    require(!accel_group_broadcast(group, x, odd, PATIENCE));
    require(failed_with(ACCEL_INVALID_ARGUMENT, "for a broadcast from rank 1"));
    require(!accel_group_broadcast(group, x, rank->size, PATIENCE));
    require(failed_with(ACCEL_INVALID_ARGUMENT, "the root is"));
    accel_scope_clear_error(ACCEL_INVALID_ARGUMENT);
    require(number_in(accel_group_all_reduce(group, number(rank->cpu, 1), ACCEL_REDUCE_SUM,
                                             PATIENCE)) == rank->size);
    require(accel_scope_end(scope) == ACCEL_OK);
}

START_TEST(a_mismatch_fails_everywhere_and_the_group_goes_on)
{
    static const char *const hosts[] = {"000", "001", "0101"};
    run_ranks(hosts[_i], disagree);
}
END_TEST

static void poll_only(struct rank *rank)
{
    accel_tensor *x = accel_fill(rank->cpu, ACCEL_INT64, SHAPE(100000), 1);
    for (int round = 0; round < 5; round++) {
        accel_tensor *sum = accel_group_all_reduce(rank->group, x, ACCEL_REDUCE_SUM, 0);
        while (!sum && accel_last_status() == ACCEL_TIMED_OUT) {
            usleep(50);
            accel_group_wait(rank->group, &sum, 0);
        }
        require(sum && ((const int64_t *)accel_tensor_data(sum))[99999] == rank->size);
        accel_tensor_release(sum);
    }
    accel_tensor_release(x);
}

START_TEST(a_call_can_be_driven_by_polls)
{
    run_ranks(_i ? "0101" : "000", poll_only);
}
END_TEST

static int leaver;

static void leave_after_one_call(struct rank *rank)
{
    require(accel_group_barrier(rank->group, PATIENCE) == ACCEL_OK);
    if (rank->index == leaver)
        return;
    char words[64];
    snprintf(words, sizeof words, "rank %d of the group \"ranks\" has closed it", leaver);
    for (int again = 0; again < 2; again++)
        require(accel_group_barrier(rank->group, PATIENCE) && failed_with(ACCEL_CLOSED, words));
}

START_TEST(a_departure_reaches_every_host)
{
    leaver = _i;
    run_ranks("012120", leave_after_one_call);
}
END_TEST

static void fail_in_the_bridge(struct rank *rank)
{
    if (rank->index == 1)
        rank->trouble = "the cable is out";
    accel_tensor *x = number(rank->cpu, 1);
    require(!accel_group_all_reduce(rank->group, x, ACCEL_REDUCE_SUM, PATIENCE));
    require(failed_with(ACCEL_UNAVAILABLE, rank->index == 1 ? "the cable is out" : "rank 1 of"));
    accel_tensor_release(x);
}

START_TEST(a_failed_bridge_ends_the_group)
{
    run_ranks("0101", fail_in_the_bridge);
}
END_TEST

static accel_group *opened(int rank, int size)
{
    accel_group *group = accel_group_open(context, "g", rank, size);
    ck_assert_msg(group, "%s", accel_last_error());
    return group;
}

START_TEST(a_call_that_times_out_is_still_under_way)
{
    accel_group *first = opened(0, 2), *second = opened(1, 2);
    accel_tensor *x = number(cpu, 20), *y = number(cpu, 22), *sum;
    assert_fails(accel_group_wait(first, &sum, 0), ACCEL_FAILED_PRECONDITION, "no call");
    assert_null(accel_group_all_reduce(first, x, ACCEL_REDUCE_SUM, MILLISECONDS), ACCEL_TIMED_OUT,
                "1 of this domain's 2 ranks");
    *(int64_t *)accel_tensor_mutable_data(x) = 0;
    assert_fails(accel_group_barrier(first, 0), ACCEL_FAILED_PRECONDITION, "still under way");
    accel_group_interrupt(first);
    assert_fails(accel_group_wait(first, &sum, PATIENCE), ACCEL_INTERRUPTED, "interrupted");
    accel_tensor *other = accel_group_all_reduce(second, y, ACCEL_REDUCE_SUM, 0);
    accel_group_close(second);
    assert_ok(accel_group_wait(first, &sum, 0));
    ck_assert_int_eq(number_in(sum), 42);
    ck_assert_ptr_eq(accel_tensor_data(sum), accel_tensor_data(other));
    assert_fails(accel_group_barrier(first, PATIENCE), ACCEL_CLOSED, "rank 1");
    accel_group_close(first);
    accel_tensor *all[] = {x, y, sum, other};
    for (int i = 0; i < 4; i++)
        accel_tensor_release(all[i]);
}
END_TEST

START_TEST(bad_openings_are_refused)
{
    assert_null(accel_group_open(context, "g", 0, 0), ACCEL_INVALID_ARGUMENT, "size is 0");
    assert_null(accel_group_open(context, "g", 0, ACCEL_GROUP_MAX_SIZE + 1), ACCEL_INVALID_ARGUMENT,
                "use 1 to 4096");
    assert_null(accel_group_open(context, "g", 2, 2), ACCEL_INVALID_ARGUMENT, "rank is 2");
    assert_null(accel_group_open(context, "g", -1, 2), ACCEL_INVALID_ARGUMENT, "rank is -1");
    assert_null(accel_group_open(context, "", 0, 1), ACCEL_INVALID_ARGUMENT, "name");
    assert_null(accel_group_open(context, NULL, 0, 1), ACCEL_INVALID_ARGUMENT, "name");
    const uint64_t id = accel_context_domain_id(context);
    assert_null(open_rank(&(struct rank){.index = 1, .size = 2, .context = context},
                          (uint64_t[]){id, id + 1}, true),
                ACCEL_INVALID_ARGUMENT, "domain_ids[1] is not");
    assert_fails(accel_group_barrier(NULL, 0), ACCEL_INVALID_ARGUMENT, "group");
    accel_group *group = opened(ACCEL_GROUP_MAX_SIZE - 1, ACCEL_GROUP_MAX_SIZE);
    assert_fails(accel_group_barrier(group, -2), ACCEL_INVALID_ARGUMENT, "timeout");
    assert_null(accel_group_open(context, "g", 0, 2), ACCEL_FAILED_PRECONDITION, "4096, not 2");
    assert_null(accel_group_open(context, "g", ACCEL_GROUP_MAX_SIZE - 1, ACCEL_GROUP_MAX_SIZE),
                ACCEL_FAILED_PRECONDITION, "is taken");
    assert_null(accel_variable_open(context, "g"), ACCEL_FAILED_PRECONDITION, "taken by a group");
    assert_prints(0, "1 of 4096 ranks", "ls", TEST_DOMAIN);
    accel_group_close(group);
    accel_variable *variable = accel_variable_open(context, "g");
    assert_null(accel_group_open(context, "g", 0, 1), ACCEL_FAILED_PRECONDITION, "by a variable");
    accel_variable_close(variable);
}
END_TEST

START_TEST(a_name_can_be_used_again_while_the_old_group_is_open)
{
    accel_group *old = opened(0, 3);
    accel_group_close(opened(1, 3));
    accel_group *late = opened(2, 3);
    assert_fails(accel_group_barrier(late, PATIENCE), ACCEL_CLOSED, "rank 1");
    accel_group *fresh[] = {opened(0, 3), opened(1, 3), opened(2, 3)};
    assert_fails(accel_group_barrier(fresh[0], 0), ACCEL_TIMED_OUT, "1 of");
    assert_fails(accel_group_barrier(old, PATIENCE), ACCEL_CLOSED, "rank 1");
    accel_group_close(old);
    accel_group_close(late);
    assert_fails(accel_group_barrier(fresh[1], 0), ACCEL_TIMED_OUT, "2 of");
    assert_ok(accel_group_barrier(fresh[2], 0));
    for (int i = 0; i < 3; i++)
        accel_group_close(fresh[i]);
}
END_TEST

START_TEST(a_value_of_another_domain_is_refused)
{
    accel_context *other = accel_context_open(NULL, NULL);
    accel_tensor *foreign = number(accel_device_at(other, 0), 1);
    accel_group *group = opened(0, 1);
    assert_null(accel_group_all_reduce(group, foreign, ACCEL_REDUCE_SUM, 0), ACCEL_INVALID_ARGUMENT,
                "another domain");
    assert_null(accel_group_all_gather(group, foreign, 0), ACCEL_INVALID_ARGUMENT,
                "another domain");
    accel_group_close(group);
    accel_tensor_release(foreign);
    accel_context_close(other);
}
END_TEST

START_TEST(a_result_that_does_not_fit_fails_on_every_rank)
{
    const accel_context_options options = {.size = sizeof options, .quota_bytes = 32 << 20};
    accel_context *small = accel_context_open(NULL, &options);
    accel_tensor *x = accel_tensor_zeros(accel_device_at(small, 0), ACCEL_INT32, SHAPE(5 << 20));
    accel_group *first = accel_group_open(small, "g", 0, 2),
                *second = accel_group_open(small, "g", 1, 2);
    assert_null(accel_group_all_reduce(first, x, ACCEL_REDUCE_SUM, 0), ACCEL_TIMED_OUT, "1 of");
    assert_null(accel_group_all_reduce(second, x, ACCEL_REDUCE_SUM, 0), ACCEL_RESOURCE_EXHAUSTED,
                "quota");
    assert_fails(accel_group_wait(first, NULL, 0), ACCEL_RESOURCE_EXHAUSTED, "quota");
    accel_tensor_release(x);
    ck_assert_uint_eq(stats_of(small).tensors, 0);
    assert_fails(accel_group_barrier(first, 0), ACCEL_TIMED_OUT, "1 of");
    assert_ok(accel_group_barrier(second, 0));
    accel_group_close(first);
    accel_group_close(second);
    accel_context_close(small);
}
END_TEST

/* Rank 0 has everything on the GPU, and the others one item each or none. */
static void reduce_from_gpus(struct rank *rank)
{
    accel_scope *scope = accel_scope_begin();
    const struct item item = {ACCEL_FLOAT32, 5, 7, 3};
    const accel_device *places[2];
    accel_tensor *inputs[2];
    for (int i = 0; i < 2; i++) {
        places[i] = rank->index == 0 || rank->index == i + 1 ? device_in(rank->context) : rank->cpu;
        inputs[i] = accel_to_device(input_of(rank->cpu, item, rank->index), places[i]);
    }
    accel_tensor *list = accel_variant_list(rank->context, 2, inputs);
    accel_tensor *sums = accel_group_all_reduce(rank->group, list, ACCEL_REDUCE_SUM, PATIENCE);
    accel_tensor *sum = accel_group_all_reduce(rank->group, inputs[0], ACCEL_REDUCE_SUM, PATIENCE);
    accel_tensor *results[] = {accel_variant_at(sums, 0), accel_variant_at(sums, 1), sum};
    for (int i = 0; i < 3; i++)
        require(accel_tensor_device(results[i]) == places[i % 2] &&
                have_same_bits(results[i], expected(rank, item, ACCEL_REDUCE_SUM)));
    accel_tensor *first = accel_group_broadcast(rank->group, inputs[0], 0, PATIENCE);
    require(accel_device_is_gpu(accel_tensor_device(first)) == (rank->host == 0));
    require(have_same_bits(first, input_of(rank->cpu, item, 0)));
    require(accel_scope_end(scope) == ACCEL_OK);
    accel_gpu_finish();
    require(accel_group_barrier(rank->group, PATIENCE) == ACCEL_OK);
}

START_TEST(results_return_to_the_gpus_of_the_inputs)
{
    run_ranks(placement = _i ? "0001" : "0000", reduce_from_gpus);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("groups");
    TCase *results = test_case_host(suite, "results");
    tcase_add_loop_test(results, all_reduce_has_the_bits_of_the_ops, 0, PLACEMENTS);
    tcase_add_loop_test(results, halves_do_not_overflow_and_nans_spread, 0, 2);
    tcase_add_loop_test(results, broadcast_and_all_gather_carry_any_value, 0, PLACEMENTS);
    tcase_add_test(results, ranks_know_their_hosts);
    tcase_add_loop_test(results, nobody_passes_a_barrier_early, 0, 2);
    tcase_add_test(results, the_input_is_left_alone_and_the_result_is_a_value);
    tcase_add_loop_test(results, a_call_can_be_driven_by_polls, 0, 2);
    TCase *errors = test_case_host(suite, "errors");
    tcase_add_loop_test(errors, a_mismatch_fails_everywhere_and_the_group_goes_on, 0, 3);
    tcase_add_loop_test(errors, a_departure_reaches_every_host, 0, 6);
    tcase_add_test(errors, a_failed_bridge_ends_the_group);
    tcase_add_test(errors, a_call_that_times_out_is_still_under_way);
    tcase_add_test(errors, a_result_that_does_not_fit_fails_on_every_rank);
    tcase_add_test(errors, bad_openings_are_refused);
    tcase_add_test(errors, a_name_can_be_used_again_while_the_old_group_is_open);
    tcase_add_test(errors, a_value_of_another_domain_is_refused);
    tcase_add_loop_test(test_case_gpu(suite, "gpu"), results_return_to_the_gpus_of_the_inputs, 0,
                        2);
    return suite;
}
