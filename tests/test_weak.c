/* Weak references: they give the value or nothing, keep nothing, and cost nobody a copy. */
#include <accel/private/dlpack_layout.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>

#include "tests/support/members.h"

static bool has_ended(accel_weak_tensor *weak)
{
    return !accel_weak_tensor_is_alive(weak) && !accel_weak_tensor_lock(weak) &&
           accel_last_status() == ACCEL_NOT_FOUND;
}

static int64_t number_behind(accel_weak_tensor *weak)
{
    accel_tensor *locked = accel_weak_tensor_lock(weak);
    require(locked);
    int64_t value = number_in(locked);
    accel_tensor_release(locked);
    return value;
}

START_TEST(it_keeps_nothing_and_never_finds_the_blocks_next_tensor)
{
    accel_tensor *tensor = number(cpu, 1);
    const uint64_t storage = accel_tensor_storage_id(tensor);
    accel_weak_tensor *first = accel_weak_tensor_new(tensor),
                      *second = accel_weak_tensor_new(tensor);
    accel_weak_tensor_free(first);
    ck_assert_int_eq(number_behind(second), 1);
    accel_tensor_release(tensor);
    ck_assert_uint_eq(stats_of(context).tensors, 0);
    accel_tensor *next = number(cpu, 2);
    ck_assert_uint_eq(accel_tensor_storage_id(next), storage);
    ck_assert(has_ended(second));
    accel_tensor_release(next);
    accel_weak_tensor_free(second);

    accel_weak_tensor_free(NULL);
    assert_null(accel_weak_tensor_new(NULL), ACCEL_INVALID_ARGUMENT, "tensor");
    assert_null(accel_weak_tensor_lock(NULL), ACCEL_INVALID_ARGUMENT, "weak");
}
END_TEST

START_TEST(it_follows_one_handle_of_any_kind)
{
    accel_scope *scope = accel_scope_begin();
    accel_tensor *wide = accel_tensor_zeros(cpu, ACCEL_INT8, SHAPE(2, 1, 1, 1, 1, 3));
    accel_tensor *view = accel_slice(wide, 5, 1, 3, 1),
                 *list = accel_variant_list(context, 1, &wide);
    accel_weak_tensor *weak[] = {accel_weak_tensor_new(wide), accel_weak_tensor_new(view),
                                 accel_weak_tensor_new(list)};
    accel_tensor_release(wide);
    ck_assert(!accel_weak_tensor_is_alive(weak[0]));
    accel_tensor *locked = accel_weak_tensor_lock(weak[1]);
    ck_assert_int_eq(accel_tensor_shape(locked)[5], 2);
    ck_assert_ptr_eq(accel_tensor_data(locked), accel_tensor_data(view));
    ck_assert_uint_eq(accel_variant_count(accel_weak_tensor_lock(weak[2])), 1);
    assert_ok(accel_variant_set_at(list, 0, view));
    ck_assert(!accel_weak_tensor_is_alive(weak[2]));
    assert_ok(accel_scope_end(scope));
    for (int i = 0; i < 3; i++) {
        ck_assert(has_ended(weak[i]));
        accel_weak_tensor_free(weak[i]);
    }
}
END_TEST

static void write_by_pointer(accel_tensor *tensor)
{
    *(double *)accel_tensor_mutable_data(tensor) = 2;
}

static void write_by_dlpack(accel_tensor *tensor)
{
    struct DLManagedTensorVersioned *managed = accel_dlpack_export(tensor, ACCEL_DLPACK_WRITE);
    *(double *)((accel_dl_versioned *)managed)->tensor.data = 2;
    ((accel_dl_versioned *)managed)->deleter(managed);
}

static void write_by_optimizer(accel_tensor *tensor)
{
    accel_optimizer *sgd = accel_optimizer_new_sgd(
        1, &(accel_sgd_options){sizeof(accel_sgd_options), .learning_rate = 1});
    accel_tensor *gradient = accel_scalar(cpu, ACCEL_FLOAT64, -1);
    assert_ok(accel_optimizer_step(sgd, 1, &tensor, &gradient));
    accel_tensor_release(gradient);
    accel_optimizer_free(sgd);
}

START_TEST(a_write_ends_it_and_copies_only_for_a_real_holder)
{
    static void (*const writes[])(accel_tensor *) = {write_by_pointer, write_by_dlpack,
                                                     write_by_optimizer};
    for (int is_locked = 0; is_locked < 2; is_locked++) {
        accel_tensor *tensor = accel_tensor_from_data(cpu, ACCEL_FLOAT64, 0, NULL, &(double){1});
        const uint64_t storage = accel_tensor_storage_id(tensor);
        accel_weak_tensor *weak = accel_weak_tensor_new(tensor);
        accel_tensor *locked = is_locked ? accel_weak_tensor_lock(weak) : NULL;
        writes[_i](tensor);
        ck_assert(*(const double *)accel_tensor_data(tensor) == 2 && has_ended(weak));
        ck_assert_int_eq(accel_tensor_storage_id(tensor) != storage, is_locked);
        ck_assert(!locked || *(const double *)accel_tensor_data(locked) == 1);
        accel_weak_tensor *again = accel_weak_tensor_new(tensor);
        ck_assert(accel_weak_tensor_is_alive(again) && has_ended(weak));
        accel_weak_tensor_free(again);
        accel_weak_tensor_free(weak);
        accel_tensor_release(locked);
        accel_tensor_release(tensor);
    }
}
END_TEST

START_TEST(calls_that_only_read_leave_it)
{
    accel_tensor *tensor = number(cpu, 1);
    accel_weak_tensor *weak = accel_weak_tensor_new(tensor);
    accel_variable *variable = accel_variable_open(context, NULL);
    assert_ok(accel_variable_assign_copy(variable, tensor));
    assert_ok(accel_tensor_move(tensor, cpu));
    ck_assert_int_eq(number_behind(weak), 1);
    accel_variable_close(variable);
    accel_weak_tensor_free(weak);
    accel_tensor_release(tensor);
}
END_TEST

START_TEST(what_a_borrower_may_write_has_no_value_to_refer_to)
{
    accel_tensor *tensor = number(cpu, 1);
    struct DLManagedTensorVersioned *managed = accel_dlpack_export(tensor, ACCEL_DLPACK_WRITE);
    accel_weak_tensor *during = accel_weak_tensor_new(tensor);
    ck_assert(during && has_ended(during));
    ((accel_dl_versioned *)managed)->deleter(managed);
    accel_weak_tensor *after = accel_weak_tensor_new(tensor);
    ck_assert(number_behind(after) == 1 && has_ended(during));
    accel_weak_tensor_free(during);
    accel_weak_tensor_free(after);
    accel_tensor_release(tensor);
}
END_TEST

START_TEST(giving_ends_it_unless_that_fails)
{
    accel_channel *channel = channel_with("c", ACCEL_SEND | ACCEL_RECV, .capacity = 1);
    accel_tensor *tensor = number(cpu, 1);
    const void *data = accel_tensor_data(tensor);
    accel_weak_tensor *weak = accel_weak_tensor_new(tensor);
    assert_ok(accel_channel_send(channel, tensor, 0));
    assert_fails(accel_channel_give(channel, tensor, 0), ACCEL_TIMED_OUT, "full");
    ck_assert_int_eq(receive_number(channel), 1);
    ck_assert_int_eq(number_behind(weak), 1);
    assert_ok(accel_channel_give(channel, tensor, 0));
    ck_assert(has_ended(weak));
    tensor = accel_channel_recv(channel, 0);
    ck_assert_ptr_eq(accel_tensor_mutable_data(tensor), data);
    accel_tensor_release(tensor);
    accel_weak_tensor_free(weak);
    accel_channel_close(channel);
}
END_TEST

START_TEST(so_does_giving_to_a_service)
{
    accel_service_options options = {sizeof options, .capacity = 1};
    accel_server *server = accel_server_open(context, "s", &options);
    accel_client *client = accel_client_open(context, "s", NULL);
    accel_tensor *tensor = number(cpu, 1);
    accel_weak_tensor *weak = accel_weak_tensor_new(tensor);
    accel_call_id first = accel_client_submit(client, tensor, 0, 0, 0);
    ck_assert(first && !accel_client_submit(client, tensor, 0, ACCEL_CALL_GIVE, 0));
    ck_assert_int_eq(number_behind(weak), 1);
    assert_ok(accel_client_cancel(client, first));
    accel_request request;
    assert_fails(accel_server_recv(server, &request, 0), ACCEL_TIMED_OUT, "");
    ck_assert(accel_client_submit(client, tensor, 0, ACCEL_CALL_GIVE, 0) && has_ended(weak));
    accel_weak_tensor_free(weak);
    accel_client_close(client);
    accel_server_close(server);
}
END_TEST

static void release_in_child(void *argument)
{
    accel_tensor *tensor = argument;
    accel_weak_tensor *weak = accel_weak_tensor_new(tensor);
    require(number_behind(weak) == 1);
    accel_tensor_release(tensor);
    require(has_ended(weak));
}

START_TEST(it_crosses_a_fork_and_outlives_its_context)
{
    accel_context *other = accel_context_open(TEST_DOMAIN, NULL);
    accel_tensor *tensor = number(accel_device_current(other), 1);
    accel_weak_tensor *weak = accel_weak_tensor_new(tensor);
    child_join(child_start(release_in_child, tensor));
    accel_context_close(other);
    ck_assert_int_eq(number_behind(weak), 1);
    accel_tensor_release(tensor);
    assert_eventually(stats_of(context).members == 1);
    ck_assert(has_ended(weak));
    accel_weak_tensor_free(weak);
}
END_TEST

enum { ROUNDS = IS_SANITIZED ? 1000 : 5000 };

struct race {
    accel_weak_tensor *weak[ROUNDS];
    _Atomic int published, locked;
};

/* Round N's tensor has the value N for as long as it can be locked. */
static void *keep_locking(void *argument)
{
    struct race *race = argument;
    for (int round = -1; round < ROUNDS - 1;) {
        round = race->published - 1;
        accel_tensor *tensor = round >= 0 ? accel_weak_tensor_lock(race->weak[round]) : NULL;
        for (int look = 0; tensor && look < 3; look++)
            require(number_in(tensor) == round);
        race->locked += tensor != NULL;
        accel_tensor_release(tensor);
    }
    return NULL;
}

START_TEST(locks_race_safely_with_releases_writes_and_gifts)
{
    static struct race race;
    pthread_t threads[2];
    accel_channel *channel = channel_named("c", ACCEL_SEND | ACCEL_RECV);
    for (int i = 0; i < 2; i++)
        ck_assert_int_eq(pthread_create(&threads[i], NULL, keep_locking, &race), 0);
    uint64_t random = 1;
    for (int round = 0; round < ROUNDS; round++) {
        accel_tensor *tensor = number(cpu, round);
        race.weak[round] = accel_weak_tensor_new(tensor);
        const int before = race.locked;
        race.published = round + 1;
        while (round % 500 == 0 && race.locked == before)
            sched_yield();
        for (uint64_t pause = random_below(&random, 200); pause > 0; pause--)
            (void)atomic_load(&race.published);
        if (round % 3 == 0) {
            require(accel_channel_give(channel, tensor, 0) == ACCEL_OK);
            tensor = accel_channel_recv(channel, 0);
        }
        if (round % 3 != 1)
            *(int64_t *)accel_tensor_mutable_data(tensor) = -1;
        accel_tensor_release(tensor);
    }
    for (int i = 0; i < 2; i++)
        pthread_join(threads[i], NULL);
    for (int round = 0; round < ROUNDS; round++) {
        require(has_ended(race.weak[round]));
        accel_weak_tensor_free(race.weak[round]);
    }
    accel_channel_close(channel);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("weak");
    TCase *tests = test_case(suite, "weak");
    tcase_add_test(tests, it_keeps_nothing_and_never_finds_the_blocks_next_tensor);
    tcase_add_test(tests, it_follows_one_handle_of_any_kind);
    tcase_add_loop_test(tests, a_write_ends_it_and_copies_only_for_a_real_holder, 0, 3);
    tcase_add_test(tests, calls_that_only_read_leave_it);
    tcase_add_test(tests, what_a_borrower_may_write_has_no_value_to_refer_to);
    tcase_add_test(tests, giving_ends_it_unless_that_fails);
    tcase_add_test(tests, so_does_giving_to_a_service);
    tcase_add_test(tests, it_crosses_a_fork_and_outlives_its_context);
    tcase_add_test(tests, locks_race_safely_with_releases_writes_and_gifts);
    return suite;
}
