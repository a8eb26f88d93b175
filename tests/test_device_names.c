/* The grammar of device names, and the rules for comparing and combining them. */
#include <stdio.h>

#include "tests/support/support.h"

#define FULL "/job:foo/replica:1/task:2/device:GPU:3"

static char result[ACCEL_DEVICE_NAME_BYTES];

#define assert_gives(call, expected)                                                               \
    do {                                                                                           \
        assert_ok(call);                                                                           \
        ck_assert_str_eq(result, expected);                                                        \
    } while (0)
#define assert_reads_as(name, expected)                                                            \
    assert_gives(accel_device_name_normalize(name, result), expected)
#define assert_malformed(name, words)                                                              \
    assert_fails(accel_device_name_normalize(name, result), ACCEL_INVALID_ARGUMENT, words)
#define assert_merges(first, second, mode, expected)                                               \
    assert_gives(accel_device_name_merge(first, second, ACCEL_MERGE_##mode, result), expected)
#define assert_conflict(first, second, mode, field)                                                \
    assert_fails(accel_device_name_merge(first, second, ACCEL_MERGE_##mode, result),               \
                 ACCEL_INVALID_ARGUMENT, "differ in their " field)

static accel_device_fields fields_of(const char *name)
{
    accel_device_fields fields = {.size = sizeof fields};
    assert_ok(accel_device_name_parse(name, &fields));
    return fields;
}

START_TEST(components_are_optional_and_unordered_and_the_last_wins)
{
    accel_device_fields all = fields_of("/device:GPU:3/task:2/job:foo/replica:1");
    ck_assert(!strcmp(all.job, "foo") && all.replica == 1 && all.task == 2);
    ck_assert(!strcmp(all.type, "GPU") && all.id == 3);
    assert_reads_as("/task:2", "/task:2");
    assert_reads_as("/job:longer/task:1/job:b/task:2", "/job:b/task:2");
    assert_reads_as("/gpu:1/device:CPU", "/device:CPU:*");
    assert_reads_as("/job:*/replica:4/task:*/gpu:*", "/replica:4/device:GPU:*");
    assert_reads_as("/job:a/task:1/job:*/task:*", "");
    for (const char *const *name = (const char *[]){"", "/", "/device:*", NULL}; *name; name++) {
        accel_device_fields none = fields_of(*name);
        ck_assert(!none.job[0] && !none.type[0]);
        ck_assert(none.replica == -1 && none.task == -1 && none.id == -1);
    }
}
END_TEST

START_TEST(words_start_with_a_letter_and_nothing_may_trail)
{
    assert_reads_as("/job:Foo_bar9/device:X_1:0", "/job:Foo_bar9/device:X_1:0");
    assert_malformed("/job:123", "expected a letter at byte 5");
    assert_malformed("/job:_a", "a letter");
    assert_malformed("/job:caf\xc3\xa9", "at byte 8");
    assert_malformed("/device:9:0", "a letter");
    assert_malformed("/job:foo/replica:-1", "a number from 0");
    assert_malformed("/task:-1", "a number from 0");
    assert_malformed("/task:+1", "a number from 0");
    assert_malformed("/gpu:", "a number from 0");
    assert_malformed("/device:GPU:", "a number from 0");
    assert_malformed("/tpu:0", "expected /job:");
    assert_malformed(FULL "/extra", "at byte 38");
    assert_malformed("/task:1x", "at byte 7");
    assert_malformed("/task:1/", "at byte 7");
    assert_malformed("/job:*a", "at byte 6");
    assert_malformed("/job:a\n", "\"/job:a\\x0a\"");
}
END_TEST

START_TEST(oversized_numbers_and_words_are_refused_rather_than_cut)
{
    char word[ACCEL_DEVICE_WORD_BYTES + 1] = "", name[2 * ACCEL_DEVICE_NAME_BYTES];
    assert_malformed("/task:2147483648", "from 0 to 2147483647");
    assert_malformed("/task:4294967297", "from 0 to 2147483647");
    assert_malformed("/gpu:18446744073709551617", "from 0 to 2147483647");
    assert_reads_as("/task:0000000000000000000000007", "/task:7");

    memset(word, 'w', ACCEL_DEVICE_WORD_BYTES - 1);
    snprintf(name, sizeof name, "/job:%s/replica:%d/task:%d/device:%s:%d", word, INT32_MAX,
             INT32_MAX, word, INT32_MAX);
    assert_reads_as(name, name);
    snprintf(name, sizeof name, "/job:%sw", word);
    assert_malformed(name, "at most 63 characters");
}
END_TEST

START_TEST(legacy_types_become_upper_case_and_others_keep_theirs)
{
    assert_reads_as("/cpu:1", "/device:CPU:1");
    assert_reads_as("/CPU:1", "/device:CPU:1");
    assert_reads_as("/gpu:2", "/device:GPU:2");
    assert_reads_as("/GPU:2", "/device:GPU:2");
    assert_malformed("/Gpu:2", "at byte 0");
    assert_reads_as("/device:cpu:0", "/device:cpu:0");
    ck_assert(!accel_device_name_compatible("/device:cpu:0", "/device:CPU:0"));
}
END_TEST

START_TEST(printing_is_in_canonical_order_and_loses_nothing)
{
    assert_reads_as("/gpu:3/task:2/replica:1/job:foo", FULL);
    assert_reads_as("/device:GPU", "/device:GPU:*");
    assert_reads_as("/device:*:1", "/device:*:1");
    ck_assert_int_eq(fields_of(result).id, 1);
}
END_TEST

START_TEST(local_names_need_type_and_number_and_are_not_full_ones)
{
    accel_device_fields fields = {.size = sizeof fields};
    assert_ok(accel_device_name_parse_local("CPU:10", &fields));
    for (const char *const *bad =
             (const char *[]){"CPU", "CPU:", "CPU:*", "CPU:1x", ":1", "", "/device:CPU:1", NULL};
         *bad; bad++)
        assert_fails(accel_device_name_parse_local(*bad, &fields), ACCEL_INVALID_ARGUMENT,
                     "malformed");
    ck_assert(!strcmp(fields.type, "CPU") && fields.id == 10 && fields.task == -1);
    assert_malformed("CPU:10", "at byte 0");
    assert_malformed("CPU", "at byte 0");
}
END_TEST

START_TEST(canonicalising_fills_from_a_complete_base)
{
    assert_gives(accel_device_name_canonicalize("/task:7/cpu:0", FULL, result),
                 "/job:foo/replica:1/task:7/device:CPU:0");
    assert_gives(accel_device_name_canonicalize("CPU:1", FULL, result),
                 "/job:foo/replica:1/task:2/device:CPU:1");
    assert_gives(accel_device_name_canonicalize("", FULL, result), FULL);
    assert_fails(accel_device_name_canonicalize(FULL, "/job:foo/task:2/cpu:0", result),
                 ACCEL_INVALID_ARGUMENT, "incomplete");
    assert_fails(accel_device_name_canonicalize("", "/job:a/replica:0/task:0/gpu:*", result),
                 ACCEL_INVALID_ARGUMENT, "incomplete");
    assert_fails(accel_device_name_canonicalize("CPU", FULL, result), ACCEL_INVALID_ARGUMENT,
                 "malformed");
}
END_TEST

START_TEST(a_pattern_needs_its_fields_set_but_compatibility_does_not)
{
    for (const char *const *pattern =
             (const char *[]){"", "/job:*", "/job:foo/task:2", "/gpu:*", "/device:*:3", FULL, NULL};
         *pattern; pattern++)
        ck_assert(accel_device_name_matches(*pattern, FULL));
    for (const char *const *other =
             (const char *[]){"/job:bar", "/replica:2", "/task:1", "/cpu:*", "/gpu:2", NULL};
         *other; other++) {
        ck_assert(!accel_device_name_matches(*other, FULL));
        ck_assert(!accel_device_name_compatible(*other, FULL));
        ck_assert(!accel_device_name_matches(*other, ""));
        ck_assert(accel_device_name_compatible(*other, ""));
    }
    ck_assert(accel_device_name_compatible("/job:foo/gpu:*", "/task:1/device:*:2"));
}
END_TEST

START_TEST(the_same_address_space_needs_all_three_fields)
{
    ck_assert(accel_device_name_same_address_space(FULL, "/job:foo/replica:1/task:2/cpu:0"));
    ck_assert(accel_device_name_same_address_space(FULL, "/job:foo/replica:1/task:2"));
    ck_assert(!accel_device_name_same_address_space(FULL, "/job:foo/replica:1/task:3/gpu:3"));
    ck_assert(!accel_device_name_same_address_space(FULL, "/job:foo/task:2"));
    ck_assert(!accel_device_name_same_address_space("/cpu:0", "/cpu:0"));
    ck_assert(!accel_device_name_same_address_space("nonsense", "nonsense"));
    assert_error(ACCEL_INVALID_ARGUMENT, "malformed");
}
END_TEST

START_TEST(a_different_address_space_needs_a_conflict)
{
    ck_assert(accel_device_name_different_address_space(FULL, "/job:bar"));
    ck_assert(accel_device_name_different_address_space(FULL, "/replica:0"));
    ck_assert(accel_device_name_different_address_space("/task:1", "/task:2"));
    ck_assert(!accel_device_name_different_address_space("/cpu:0", "/gpu:1"));
    ck_assert(!accel_device_name_different_address_space(FULL, "/job:foo"));
    ck_assert(!accel_device_name_same_address_space(FULL, "/job:foo"));
    assert_gives(accel_device_name_address_space(FULL, result), "/job:foo/replica:1/task:2");
    assert_gives(accel_device_name_address_space("/gpu:1", result), "");
}
END_TEST

START_TEST(merging_unites_fields_and_a_conflict_names_its_field)
{
    assert_merges("/job:foo/gpu:3", "/replica:1/task:2", STRICT, FULL);
    assert_merges("/replica:1/task:2", "/job:foo/gpu:3", STRICT, FULL);
    assert_merges(FULL, FULL, STRICT, FULL);
    assert_merges("/gpu:*", "/gpu:1", STRICT, "/device:GPU:1");
    assert_conflict("/job:a", "/job:b", STRICT, "job");
    assert_conflict("/replica:0", "/replica:1", STRICT, "replica");
    assert_conflict("/task:0", "/task:1", STRICT, "task");
    assert_conflict("/cpu:*", "/gpu:*", STRICT, "type");
    assert_conflict("/gpu:0", "/gpu:1", STRICT, "id");
}
END_TEST

START_TEST(a_failed_merge_leaves_its_target_whole)
{
    snprintf(result, sizeof result, "/gpu:0");
    assert_conflict(result, "/job:a/task:1/gpu:1", STRICT, "id");
    ck_assert_str_eq(result, "/gpu:0");
    assert_merges(result, "/job:a/task:1", STRICT, "/job:a/task:1/device:GPU:0");
}
END_TEST

START_TEST(other_merges_settle_devices_and_only_filling_settles_tasks)
{
    assert_merges("/job:a/cpu:1", "/gpu:1", SOFT, "/job:a");
    assert_merges("/gpu:1", "/gpu:2/task:0", SOFT, "/task:0/device:GPU:*");
    assert_merges("/gpu:*", "/gpu:2", SOFT, "/device:GPU:2");
    assert_merges("/job:a/cpu:1", "/gpu:2", OVERRIDE, "/job:a/device:GPU:2");
    assert_merges("/cpu:1", "/gpu:*", OVERRIDE, "/device:GPU:1");
    assert_conflict("/job:a", "/job:b", SOFT, "job");
    assert_conflict("/replica:0", "/replica:1", SOFT, "replica");
    assert_conflict("/task:0", "/task:1", SOFT, "task");
    assert_conflict("/job:a", "/job:b", OVERRIDE, "job");
    assert_conflict("/replica:0", "/replica:1", OVERRIDE, "replica");
    assert_conflict("/task:0", "/task:1", OVERRIDE, "task");
    assert_merges("/job:a/task:9/cpu:*", FULL, FILL, "/job:a/replica:1/task:9/device:CPU:3");
    assert_fails(accel_device_name_merge("", "", (accel_merge)4, result), ACCEL_INVALID_ARGUMENT,
                 "unknown mode");
}
END_TEST

START_TEST(splitting_needs_type_and_id_and_a_host_is_cpu_zero)
{
    char local[ACCEL_DEVICE_NAME_BYTES];
    assert_gives(accel_device_name_split(FULL, result, local), "/job:foo/replica:1/task:2");
    assert_gives(accel_device_name_split("/gpu:3", result, local), "");
    assert_fails(accel_device_name_split("/gpu:*", result, local), ACCEL_INVALID_ARGUMENT, "no id");
    assert_fails(accel_device_name_split("/task:1/device:*:1", result, local),
                 ACCEL_INVALID_ARGUMENT, "no type");
    ck_assert_str_eq(local, "GPU:3");
    assert_gives(accel_device_name_host(FULL, result), "/job:foo/replica:1/task:2/device:CPU:0");
    assert_gives(accel_device_name_host("/gpu:1", result), "/device:CPU:0");
}
END_TEST

START_TEST(null_arguments_are_refused)
{
    assert_malformed(NULL, "name is NULL");
    assert_fails(accel_device_name_normalize("", NULL), ACCEL_INVALID_ARGUMENT, "result is NULL");
    assert_fails(accel_device_name_parse("", NULL), ACCEL_INVALID_ARGUMENT, "fields is NULL");
    assert_fails(accel_device_name_parse("", &(accel_device_fields){0}), ACCEL_INVALID_ARGUMENT,
                 "size field");
    ck_assert(!accel_device_name_matches("", NULL));
}
END_TEST

/* A name as five small choices, each 0 for unset, from which the rules' answers follow directly. */
enum { JOB, REPLICA, TASK, TYPE, ID, FIELDS };

struct model {
    int field[FIELDS];
    char text[256];
};

static void append_component(struct model *name, int component, const int *field)
{
    static const char *const words[] = {"*", "a", "B_2"}, *const numbers[] = {"*", "0", "17"};
    static const char *const keys[] = {"job", "replica", "task"};
    char *end = name->text + strlen(name->text);
    if (component == TYPE)
        sprintf(end, "/device:%s:%s", words[field[TYPE]], numbers[field[ID]]);
    else
        sprintf(end, "/%s:%s", keys[component],
                (component == JOB ? words : numbers)[field[component]]);
}

static struct model draw_name(uint64_t *random)
{
    struct model name = {0};
    for (uint64_t count = random_below(random, 8); count > 0; count--) {
        int component = (int)random_below(random, ID);
        name.field[component] = (int)random_below(random, 3);
        if (component == TYPE)
            name.field[ID] = (int)random_below(random, 3);
        append_component(&name, component, name.field);
    }
    return name;
}

static bool conflicts(const struct model *a, const struct model *b, int first, int last)
{
    for (int i = first; i <= last; i++)
        if (a->field[i] && b->field[i] && a->field[i] != b->field[i])
            return true;
    return false;
}

static bool merge_agrees(const struct model *a, const struct model *b, accel_merge mode)
{
    bool fails =
        mode != ACCEL_MERGE_FILL && conflicts(a, b, JOB, mode == ACCEL_MERGE_STRICT ? ID : TASK);
    if (accel_device_name_merge(a->text, b->text, mode, result) != ACCEL_OK)
        return fails;
    struct model merged = {0};
    for (int i = 0; i < FIELDS; i++) {
        bool takes_second = !a->field[i] || (b->field[i] && mode == ACCEL_MERGE_OVERRIDE);
        bool is_cleared = mode == ACCEL_MERGE_SOFT && conflicts(a, b, TYPE, i);
        merged.field[i] = is_cleared ? 0 : (takes_second ? b : a)->field[i];
    }
    for (int component = TYPE; component >= JOB; component--)
        append_component(&merged, component, merged.field);
    return !fails && accel_device_name_normalize(merged.text, merged.text) == ACCEL_OK &&
           strcmp(merged.text, result) == 0;
}

static bool relations_agree(const struct model *a, const struct model *b)
{
    bool matches = true, same = true;
    for (int i = 0; i < FIELDS; i++) {
        matches &= !a->field[i] || a->field[i] == b->field[i];
        same &= i > TASK || (a->field[i] && a->field[i] == b->field[i]);
    }
    return accel_device_name_matches(a->text, b->text) == matches &&
           accel_device_name_compatible(a->text, b->text) == !conflicts(a, b, JOB, ID) &&
           accel_device_name_same_address_space(a->text, b->text) == same &&
           accel_device_name_different_address_space(a->text, b->text) ==
               conflicts(a, b, JOB, TASK);
}

START_TEST(random_names_follow_the_model)
{
    uint64_t random = 31;
    for (int trial = 0; trial < 10000; trial++) {
        const struct model a = draw_name(&random), b = trial % 8 ? draw_name(&random) : a;
        bool agrees = relations_agree(&a, &b);
        for (accel_merge mode = ACCEL_MERGE_STRICT; mode <= ACCEL_MERGE_FILL; mode++)
            agrees &= merge_agrees(&a, &b, mode);
        if (!agrees)
            ck_abort_msg("trial %d: \"%s\" and \"%s\"", trial, a.text, b.text);
    }
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("device names");
    TCase *tests = test_case_bare(suite, "grammar");
    tcase_add_test(tests, components_are_optional_and_unordered_and_the_last_wins);
    tcase_add_test(tests, words_start_with_a_letter_and_nothing_may_trail);
    tcase_add_test(tests, oversized_numbers_and_words_are_refused_rather_than_cut);
    tcase_add_test(tests, legacy_types_become_upper_case_and_others_keep_theirs);
    tcase_add_test(tests, printing_is_in_canonical_order_and_loses_nothing);
    tcase_add_test(tests, local_names_need_type_and_number_and_are_not_full_ones);
    tcase_add_test(tests, null_arguments_are_refused);
    tests = test_case_bare(suite, "rules");
    tcase_add_test(tests, canonicalising_fills_from_a_complete_base);
    tcase_add_test(tests, a_pattern_needs_its_fields_set_but_compatibility_does_not);
    tcase_add_test(tests, the_same_address_space_needs_all_three_fields);
    tcase_add_test(tests, a_different_address_space_needs_a_conflict);
    tcase_add_test(tests, merging_unites_fields_and_a_conflict_names_its_field);
    tcase_add_test(tests, a_failed_merge_leaves_its_target_whole);
    tcase_add_test(tests, other_merges_settle_devices_and_only_filling_settles_tasks);
    tcase_add_test(tests, splitting_needs_type_and_id_and_a_host_is_cpu_zero);
    tcase_add_test(tests, random_names_follow_the_model);
    return suite;
}
