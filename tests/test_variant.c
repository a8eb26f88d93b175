/* Variants: lists and dicts of tensors. Most tests leave their temporaries to a scope. */
#include <stdio.h>

#include "tests/support/devices.h"

const bool suite_runs_on_gpu = true;

#define ITEMS(...) ((accel_tensor *[]){__VA_ARGS__})
#define KEYS(...) ((const char *[]){__VA_ARGS__})

START_TEST(a_list_shares_its_items_and_keeps_them_alive)
{
    accel_tensor *item = number(test_device(), 5);
    const void *storage = accel_tensor_data(item);
    accel_tensor *list = accel_variant_list(context, 2, ITEMS(item, item));
    accel_tensor_release(item);
    ck_assert_int_eq(accel_tensor_dtype(list), ACCEL_VARIANT);
    ck_assert_int_eq(accel_tensor_ndim(list), 0);
    ck_assert_uint_eq(accel_variant_count(list), 2);
    ck_assert(!accel_variant_is_dict(list));
    assert_ok(accel_tensor_prefault(list));

    item = accel_variant_at(list, 1);
    ck_assert_ptr_eq(accel_tensor_data(item), storage);
    set_elements(item, &(int64_t){6}, sizeof(int64_t));
    int64_t original;
    peek(test_device(), &original, storage, sizeof original);
    ck_assert_int_eq(original, 5);
    accel_tensor_release(item);
    accel_tensor_release(list);
}
END_TEST

START_TEST(a_dict_keeps_its_order_and_any_key)
{
    const char *const *keys = KEYS("zebra", "", "a\nb", "größe", "a");
    accel_scope *scope = accel_scope_begin();
    accel_tensor *dict = accel_variant_dict(
        context, 5, keys,
        ITEMS(number(test_device(), 0), number(test_device(), 1), number(test_device(), 2),
              number(test_device(), 3), number(test_device(), 4)));
    ck_assert(accel_variant_is_dict(dict));
    for (size_t i = 0; i < 5; i++) {
        ck_assert_str_eq(accel_variant_key(dict, i), keys[i]);
        ck_assert_int_eq(number_in(accel_variant_get(dict, keys[i])), i);
        ck_assert_int_eq(number_in(accel_variant_at(dict, i)), i);
    }
    ck_assert_uint_eq(accel_variant_count(accel_variant_dict(context, 0, NULL, NULL)), 0);
    ck_assert_uint_eq(accel_variant_count(accel_variant_list(context, 0, NULL)), 0);
    assert_ok(accel_scope_end(scope));
}
END_TEST

START_TEST(setting_an_item_copies_no_payload_and_changes_no_other_holder)
{
    accel_scope *scope = accel_scope_begin();
    accel_tensor *big = accel_tensor_zeros(test_device(), ACCEL_UINT8, SHAPE(1 << 20));
    accel_tensor *old =
        accel_variant_dict(context, 2, KEYS("w", "b"), ITEMS(big, number(test_device(), 1)));
    accel_tensor *new = accel_tensor_share(old);
    uint64_t before = device_bytes_used();
    assert_ok(accel_variant_set(new, "b", number(test_device(), 2)));
    assert_ok(accel_variant_set(new, "self", new));
    assert_ok(accel_variant_set_at(new, 1, number(test_device(), 3)));
    ck_assert_uint_le(device_bytes_used() - before, 1024);

    ck_assert_uint_eq(accel_variant_count(old), 2);
    ck_assert_int_eq(number_in(accel_variant_get(old, "b")), 1);
    ck_assert_int_eq(number_in(accel_variant_get(accel_variant_get(new, "self"), "b")), 2);
    ck_assert_int_eq(number_in(accel_variant_get(new, "b")), 3);
    ck_assert_ptr_eq(accel_tensor_data(accel_variant_get(new, "w")), accel_tensor_data(big));
    assert_ok(accel_scope_end(scope));
}
END_TEST

START_TEST(a_view_stays_a_view_inside_a_variant)
{
    accel_scope *scope = accel_scope_begin();
    accel_tensor *base =
        accel_tensor_from_data(test_device(), ACCEL_INT64, SHAPE(4), (int64_t[]){5, 6, 7, 8});
    accel_tensor *view = accel_tensor_view(base, SHAPE(2), (int64_t[]){-2}, 3);
    accel_tensor *list = accel_variant_list(context, 1, &view);
    accel_tensor_release(view);
    accel_tensor_release(base);
    view = accel_variant_at(list, 0);
    accel_tensor_release(list);
    ck_assert_int_eq(accel_tensor_strides(view)[0], -2);
    ck_assert_mem_eq(elements_of(accel_tensor_copy(view, NULL)), ((int64_t[]){8, 6}), 16);
    assert_ok(accel_scope_end(scope));
}
END_TEST

START_TEST(taking_leaves_the_sole_holder_with_the_only_reference)
{
    accel_tensor *item = number(test_device(), 5);
    const void *storage = accel_tensor_data(item);
    accel_tensor *dict = accel_variant_dict(context, 1, KEYS("x"), &item);
    accel_tensor *other = accel_tensor_share(dict);
    accel_tensor_release(item);
    assert_fails(accel_variant_take(dict, 2, &item), ACCEL_INVALID_ARGUMENT, "has 1 items");

    assert_ok(accel_variant_take(other, 1, &item));
    ck_assert_ptr_ne(accel_tensor_mutable_data(item), storage);
    accel_tensor_release(item);
    assert_ok(accel_variant_take(dict, 1, &item));
    ck_assert_ptr_eq(accel_tensor_mutable_data(item), storage);
    ck_assert(accel_variant_is_dict(dict) && accel_variant_count(dict) == 0);
    accel_tensor_release(item);
    accel_tensor_release(other);
    accel_tensor_release(dict);
}
END_TEST

START_TEST(an_item_that_repeats_at_every_level_is_visited_once)
{
    accel_scope *scope = accel_scope_begin();
    accel_tensor *nest = number(test_device(), 1);
    for (int level = 0; level < ACCEL_VARIANT_MAX_DEPTH; level++)
        nest = accel_variant_list(context, 3, ITEMS(nest, nest, nest));
    assert_ok(accel_tensor_prefault(nest));
    ck_assert_uint_eq(settled_stats().tensors, ACCEL_VARIANT_MAX_DEPTH + 1);
    assert_ok(accel_scope_end(scope));
}
END_TEST

START_TEST(random_edits_match_a_plain_array)
{
    enum { NAMES = 40 };
    uint64_t seed = 3;
    int64_t expected[NAMES] = {0};
    accel_tensor *dict = accel_variant_dict(context, 0, NULL, NULL);
    for (int step = 1; step <= 1000; step++) {
        char key[24];
        uint64_t name = random_below(&seed, NAMES);
        snprintf(key, sizeof key, "%x", (unsigned)(name * 2654435761U));
        accel_tensor *item = accel_variant_get(dict, key);
        ck_assert_int_eq(item ? number_in(item) : 0, expected[name]);
        accel_tensor_release(item);
        item = number(test_device(), expected[name] = step);
        assert_ok(accel_variant_set(dict, key, item));
        accel_tensor_release(item);
    }
    ck_assert_uint_eq(accel_variant_count(dict), NAMES);
    ck_assert_uint_eq(settled_stats().tensors, NAMES + 1);
    accel_tensor_release(dict);
}
END_TEST

START_TEST(bad_input_is_refused_by_name)
{
    const accel_status bad = ACCEL_INVALID_ARGUMENT;
    accel_tensor *x = number(test_device(), 1);
    accel_tensor *list = accel_variant_list(context, 1, &x);
    accel_tensor *dict = accel_variant_dict(context, 1, KEYS("x"), &x);
    assert_null(accel_variant_list(NULL, 1, &x), bad, "context is NULL");
    assert_null(accel_variant_list(context, 1, NULL), bad, "items is NULL");
    assert_null(accel_variant_list(context, 2, ITEMS(x, NULL)), bad, "an item is NULL");
    assert_null(accel_variant_list(context, SIZE_MAX, &x), bad, "limit");
    assert_null(accel_variant_dict(context, 1, NULL, &x), bad, "keys is NULL");
    assert_null(accel_variant_dict(context, 2, KEYS("a", NULL), ITEMS(x, x)), bad,
                "keys[1] is NULL");
    assert_null(accel_variant_dict(context, 3, KEYS("a", "b", "a"), ITEMS(x, x, x)), bad,
                "\"a\" is repeated");
    assert_null(accel_variant_at(list, 1), bad, "index 1 is out of range for 1 items");
    assert_null(accel_variant_at(x, 0), bad, "int64, not variant");
    assert_null(accel_variant_key(list, 0), bad, "is a list");
    assert_null(accel_variant_key(dict, 1), bad, "out of range");
    assert_null(accel_variant_get(dict, "y\033"), ACCEL_NOT_FOUND, "\"y\\x1b\"");
    assert_fails(accel_variant_set(list, "x", x), bad, "is a list");
    assert_fails(accel_variant_set(dict, "x", NULL), bad, "item is NULL");
    assert_fails(accel_variant_set_at(dict, 1, x), bad, "out of range");
    assert_null(accel_tensor_data(list), bad, "is a variant");
    assert_null(accel_tensor_mutable_data(list), bad, "is a variant");
    assert_null(accel_tensor_view(list, 0, NULL, NULL, 0), bad, "is a variant");
    ck_assert_uint_eq(settled_stats().tensors, 3);
    accel_tensor_release(dict);
    accel_tensor_release(list);
    accel_tensor_release(x);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("variant");
    TCase *tests = test_case(suite, "variant");
    tcase_add_test(tests, a_list_shares_its_items_and_keeps_them_alive);
    tcase_add_test(tests, a_dict_keeps_its_order_and_any_key);
    tcase_add_test(tests, setting_an_item_copies_no_payload_and_changes_no_other_holder);
    tcase_add_test(tests, a_view_stays_a_view_inside_a_variant);
    tcase_add_test(tests, taking_leaves_the_sole_holder_with_the_only_reference);
    tcase_add_test(tests, an_item_that_repeats_at_every_level_is_visited_once);
    tcase_add_test(tests, random_edits_match_a_plain_array);
    tcase_add_test(tests, bad_input_is_refused_by_name);
    return suite;
}
