/* The profiler's counts and reports. */
#include <accel/private/binding.h>
#include <dlfcn.h>
#include <glob.h>
#include <jansson.h>
#include <malloc.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "tests/profiles.h"
#include "tests/support/files.h"

const bool suite_runs_on_gpu = true;

static void need_lines(void)
{
    if (!dlopen("libdw.so.1", RTLD_NOW))
        skip_test("libdw is not installed");
}

static void assert_site(const accel_snapshot_row *row, const char *function, int line)
{
    ck_assert_str_eq(row->function, function);
    ck_assert_int_eq(row->line, line);
    ck_assert_msg(strstr(row->file, "test_profile.c"), "in %s", row->file);
}

static int leak_line;

static inline __attribute__((always_inline)) void leak_one(accel_tensor *x, accel_tensor **place)
{
    *place = accel_relu(x), leak_line = __LINE__;
}

START_TEST(a_leak_is_named_with_its_line)
{
    need_lines();
    accel_tensor *x = floats(1024), *leaked[5];
    leak_one(x, &leaked[0]);
    accel_snapshot *before = accel_profile_snapshot(profile);
    for (int i = 1; i < 5; i++) {
        accel_tensor_release(accel_add(x, x));
        leak_one(x, &leaked[i]);
    }
    look();
    accel_snapshot *growth = accel_snapshot_difference(snapshot, before);
    const accel_snapshot_row *worst = accel_snapshot_at(growth, 0);
    assert_site(worst, "leak_one", leak_line);
    ck_assert_str_eq(worst->op, "relu");
    ck_assert_str_eq(worst->device, on_gpu ? "GPU:0" : "CPU:0");
    ck_assert_int_eq(worst->live_tensors, 4);
    ck_assert_int_eq(worst->live_bytes, 16384);
    ck_assert_int_eq(accel_snapshot_total(growth)->live_bytes, 16384);

    char *text = accel_snapshot_report(growth, ACCEL_REPORT_TEXT), site[64];
    snprintf(site, sizeof site, "test_profile.c:%d in leak_one", leak_line);
    ck_assert_msg(strstr(text, site) && strstr(text, "+16 KiB"), "%s", text);
    free(text);
    accel_snapshot_free(before);
    accel_snapshot_free(growth);
    for (int i = 0; i < 5; i++)
        accel_tensor_release(leaked[i]);
    accel_tensor_release(x);
    ck_assert_int_eq(look()->live_bytes, 0);
}
END_TEST

static __attribute__((noinline)) int overwrite(accel_tensor *x)
{
    return accel_tensor_mutable_data(x) ? __LINE__ : 0;
}

START_TEST(a_hidden_copy_is_named_with_its_line)
{
    need_lines();
    accel_tensor *x = floats(1000);
    overwrite(x);
    accel_tensor_release(accel_tensor_copy(x, NULL));
    ck_assert_int_eq(look()->copies, 0);

    accel_tensor *kept = accel_tensor_share(x);
    int line = overwrite(x);
    ck_assert_int_eq(look()->copies, 1);
    assert_site(row_of(NULL, "copy-on-write"), "overwrite", line);
    ck_assert_int_eq(row_of(NULL, "copy-on-write")->copied_bytes, 4000);
    ck_assert_int_eq(look()->live_tensors, 2);
    ck_assert_int_eq(look()->live_bytes, 8192);
    accel_tensor_release(kept);
    accel_tensor_release(x);
}
END_TEST

START_TEST(padding_is_what_a_block_has_besides_elements)
{
    accel_channel *channel = accel_channel_open(context, "c", ACCEL_SEND | ACCEL_RECV, NULL);
    const accel_device *devices[] = {test_device(), accel_device_pitched(test_device(), 64)};
    for (int i = 0; i < 2; i++) {
        accel_tensor *x = accel_tensor_new(devices[i], ACCEL_FLOAT32, SHAPE(3, 5));
        const int64_t padding = (i ? 3 * 64 : 64) - 60;
        ck_assert_int_eq(look()->padding_bytes, padding);
        assert_ok(accel_channel_give(channel, x, 0));
        ck_assert_int_eq(look()->padding_bytes, 0);
        x = accel_channel_recv(channel, 0);
        ck_assert_int_eq(look()->padding_bytes, padding);
        accel_tensor_release(x);
    }
    accel_channel_close(channel);
}
END_TEST

START_TEST(a_received_variant_counts_with_its_items)
{
    accel_channel *channel = accel_channel_open(context, "c", ACCEL_SEND | ACCEL_RECV, NULL);
    accel_scope *scope = accel_scope_begin();
    accel_tensor *x = floats(1 << 14);
    accel_tensor *items[] = {x, x, accel_slice(floats(1 << 15), 0, 0, 1, 1)};
    accel_channel_send(channel, dict_of("batch", accel_variant_list(context, 3, items)), 0);
    assert_ok(accel_scope_end(scope));
    ck_assert_int_eq(look()->live_bytes, 0);

    accel_tensor *batch = accel_channel_recv(channel, 0);
    ck_assert_int_eq(look()->live_tensors, 1);
    ck_assert_int_eq(row_of("recv", "")->live_bytes >> 16, 3);
    ck_assert_int_eq(accel_snapshot_total(snapshot)->live_bytes >> 16, 3);
    accel_tensor_release(batch);
    ck_assert_int_eq(look()->live_bytes, 0);
    accel_channel_close(channel);
}
END_TEST

START_TEST(a_weak_reference_takes_none_of_the_blame)
{
    accel_tensor *x = floats(1024);
    accel_weak_tensor *weak = accel_weak_tensor_new(x);
    ck_assert_int_eq(look()->retained_bytes, 4096);
    ck_assert_int_eq(look()->live_tensors, 1);
    accel_tensor_release(x);
    accel_weak_tensor_free(weak);
}
END_TEST

START_TEST(a_view_that_keeps_a_block_alive_is_blamed_for_it)
{
    accel_tensor *x = floats(1024), *corner = accel_slice(x, 0, 0, 1, 1);
    ck_assert_int_eq(look()->retained_bytes, 0);
    accel_tensor_release(x);
    ck_assert_int_eq(look()->retained_bytes, 4096);
    ck_assert_int_eq(row_of("new", "")->live_bytes, 4096);
    char *text = accel_snapshot_report(snapshot, ACCEL_REPORT_TEXT);
    ck_assert_msg(strstr(text, "4 KiB           1  CPU:0   slice"), "%s", text);
    free(text);
    accel_tensor_release(corner);
    ck_assert_int_eq(look()->retained_bytes, 0);
}
END_TEST

enum { SLOTS = 100, SITES = 3 };

/* Stands for the program's line, since its addresses would depend on the compiler. */
static int current_line;
static const char *current_file = "model";

static bool locate_current(accel_hook_site *site)
{
    *site = (accel_hook_site){.file = current_file, .function = "f", .line = current_line};
    return true;
}

struct model {
    accel_tensor *tensors[SLOTS];
    int lines[SLOTS]; /* that made each one's storage */
    int64_t live[SITES], at_peak[SITES], peak, handles;
};

static void recount(struct model *model)
{
    int64_t total = model->handles = 0;
    memset(model->live, 0, sizeof model->live);
    for (int i = 0; i < SLOTS; i++) {
        accel_tensor *x = model->tensors[i];
        int first = 0;
        while (x && (!model->tensors[first] ||
                     accel_tensor_storage_id(model->tensors[first]) != accel_tensor_storage_id(x)))
            first++;
        int64_t bytes = x && first == i ? (int64_t)accel_tensor_reserved_bytes(x) : 0;
        model->live[model->lines[i]] += bytes;
        model->handles += x != NULL;
        total += bytes;
    }
    if (total > model->peak) {
        model->peak = total;
        memcpy(model->at_peak, model->live, sizeof model->live);
    }
}

static void take_random_step(struct model *model, uint64_t *seed)
{
    size_t slot = random_below(seed, SLOTS), other = random_below(seed, SLOTS);
    accel_tensor **x = &model->tensors[slot];
    current_line = (int)random_below(seed, SITES);
    if (*x && random_below(seed, 3) == 0) {
        uint64_t before = accel_tensor_storage_id(*x);
        ck_assert_ptr_nonnull(accel_tensor_mutable_data(*x));
        if (accel_tensor_storage_id(*x) != before)
            model->lines[slot] = current_line;
    } else if (*x) {
        accel_tensor_release(*x);
        *x = NULL;
    } else if (model->tensors[other]) {
        *x = accel_slice(model->tensors[other], 0, 0, 1 + (int64_t)random_below(seed, 2000), 1);
        model->lines[slot] = model->lines[other];
    } else {
        *x = floats(1 + (int64_t)random_below(seed, 2000));
        model->lines[slot] = current_line;
    }
    recount(model);
}

START_TEST(live_and_peak_memory_follow_a_model)
{
    accel_hook_set_locator(locate_current);
    uint64_t seed = 1 + (uint64_t)_i;
    struct model model = {0};
    for (int round = 0; round < 20; round++) {
        for (int step = 0; step < 30; step++)
            take_random_step(&model, &seed);
        ck_assert_int_eq(look()->live_tensors, model.handles);
        int64_t live[SITES] = {0}, at_peak[SITES] = {0};
        for (size_t i = 0; i < accel_snapshot_count(snapshot); i++) {
            const accel_snapshot_row *row = accel_snapshot_at(snapshot, i);
            live[row->line] += row->live_bytes;
            at_peak[row->line] += row->peak_bytes;
        }
        ck_assert_mem_eq(live, model.live, sizeof live);
        ck_assert_mem_eq(at_peak, model.at_peak, sizeof at_peak);
    }
    for (int i = 0; i < SLOTS; i++)
        accel_tensor_release(model.tensors[i]);
}
END_TEST

static accel_status backward_slowly(void *state, accel_tensor *const *outputs, const bool *needed,
                                    accel_tensor **inputs)
{
    (void)state, (void)needed;
    sleep_ms(20);
    current_line = 2;
    inputs[0] = accel_neg(outputs[0]);
    return ACCEL_OK;
}

START_TEST(time_goes_to_the_innermost_call)
{
    accel_hook_set_locator(locate_current);
    accel_scope *scope = accel_scope_begin();
    accel_tensor *x = floats(1), *y = floats(1), *gradient;
    accel_tape *tape = accel_tape_begin(context, 0);
    accel_tape_watch(tape, x);
    accel_tape_record("slow", 1, &x, 1, &y, backward_slowly, NULL, NULL);
    current_line = 1;
    accel_tape_gradient(tape, y, 1, &x, &gradient);
    accel_tape_free(tape);
    assert_ok(accel_scope_end(scope));

    assert_ok(accel_profile_stop(profile));
    int64_t total_ns = look()->time_ns;
    ck_assert_int_ge(row_of("custom_backward", "")->time_ns, 20 * MILLISECONDS);
    ck_assert_int_eq(row_of("custom_backward", "")->line, 1);
    ck_assert_int_eq(row_of("neg", "")->line, 2);
    char *text = accel_snapshot_report(snapshot, ACCEL_REPORT_JSON);
    json_t *report = json_loads(text, 0, NULL);
    ck_assert_int_le(total_ns, json_integer_value(json_object_get(report, "duration_ns")));
    json_decref(report);
    free(text);
}
END_TEST

START_TEST(a_long_run_takes_bounded_memory)
{
    accel_hook_set_locator(locate_current);
    accel_tensor *x = floats(1);
    size_t settled = 0;
    for (current_line = 1; current_line < 2 * ACCEL_PROFILE_MAX_ROWS; current_line++) {
        accel_tensor_release(accel_tensor_share(x));
        if (current_line == ACCEL_PROFILE_MAX_ROWS + 10)
            settled = mallinfo2().uordblks;
    }
    if (!IS_SANITIZED)
        ck_assert_uint_le(mallinfo2().uordblks, settled + 4096);
    accel_tensor *late = floats(1024);
    ck_assert_int_eq(look()->live_tensors, 2);
    ck_assert_int_eq(row_of("(others)", "")->live_bytes, 4096);
    accel_tensor_release(late);
    accel_tensor_release(x);
}
END_TEST

START_TEST(names_stay_text_in_both_reports)
{
    accel_hook_set_locator(locate_current);
    current_file = "\x1b[2J\"\\\n\xff.py";
    accel_tensor_release(floats(1));
    look();
    char *text = accel_snapshot_report(snapshot, ACCEL_REPORT_TEXT);
    ck_assert_msg(strstr(text, "\\x1b[2J\"") && strstr(text, "\\x0a\\xff.py"), "%s", text);
    free(text);
    text = accel_snapshot_report(snapshot, ACCEL_REPORT_JSON);
    json_t *report = json_loads(text, JSON_REJECT_DUPLICATES, NULL);
    json_t *row = json_array_get(json_object_get(report, "rows"), 0);
    ck_assert_pstr_eq(json_string_value(json_object_get(row, "file")), "\x1b[2J\"\\\n\uFFFD.py");
    ck_assert_int_eq(json_integer_value(json_object_get(row, "peak_padding_bytes")), 60);
    json_decref(report);
    free(text);
}
END_TEST

START_TEST(profiles_overlap_and_a_stopped_one_stands_still)
{
    accel_tensor *first = floats(16);
    accel_profile *inner = accel_profile_start(NULL);
    accel_tensor *second = floats(32);
    accel_tensor_release(first);
    assert_ok(accel_profile_stop(inner));
    assert_ok(accel_profile_stop(inner));
    accel_tensor_release(second);
    accel_snapshot *last = accel_profile_snapshot(inner);
    accel_profile_free(inner);
    ck_assert_int_eq(accel_snapshot_total(last)->live_bytes, 128);
    ck_assert_int_eq(accel_snapshot_total(last)->peak_bytes, 128);
    accel_snapshot_free(last);
    ck_assert_int_eq(look()->live_bytes, 0);
    ck_assert_int_eq(look()->peak_bytes, 192);
}
END_TEST

static void look_in_child(void *inherited)
{
    const accel_snapshot_row *total = accel_snapshot_total(accel_profile_snapshot(profile));
    require(total->live_bytes == 64 && total->peak_bytes == 64 && total->allocations == 0);
    require(accel_tensor_mutable_data(inherited));
    total = accel_snapshot_total(accel_profile_snapshot(profile));
    require(total->live_bytes == 64 && total->copies == 1);
}

START_TEST(a_child_starts_with_only_what_it_inherits)
{
    accel_tensor_release(floats(1024));
    accel_tensor *x = floats(16);
    child_join(child_start(look_in_child, x));
    ck_assert_int_eq(look()->copies, 0);
    accel_tensor_release(x);
}
END_TEST

enum { MESSAGES = 3000 };
static atomic_int finished;

static void *give_many(void *channel)
{
    for (int i = 0; i < MESSAGES; i++)
        require(accel_channel_give(channel, number(cpu, i), ACCEL_FOREVER) == ACCEL_OK);
    finished++;
    return NULL;
}

static void *receive_many(void *channel)
{
    for (int i = 0; i < MESSAGES; i++)
        accel_tensor_release(accel_channel_recv(channel, ACCEL_FOREVER));
    finished++;
    return NULL;
}

START_TEST(snapshots_are_taken_while_threads_hand_tensors_over)
{
    accel_channel *channel = accel_channel_open(context, "c", ACCEL_SEND | ACCEL_RECV, NULL);
    pthread_t threads[4];
    for (int i = 0; i < 4; i++)
        ck_assert_int_eq(
            pthread_create(&threads[i], NULL, i % 2 ? give_many : receive_many, channel), 0);
    for (; finished < 4; sleep_ms(1)) {
        ck_assert_int_le(look()->live_tensors, 4);
        accel_profile_free(accel_profile_start(NULL));
    }
    for (int i = 0; i < 4; i++)
        pthread_join(threads[i], NULL);
    const accel_snapshot_row *total = look();
    ck_assert_int_eq(total->live_bytes, 0);
    ck_assert_int_eq(total->live_tensors, 0);
    ck_assert_int_eq(total->allocations, 2 * (int64_t)MESSAGES);
    ck_assert_int_eq(total->calls, 4 * (int64_t)MESSAGES);
    accel_channel_close(channel);
}
END_TEST

/* The text of the only file that matches, which lasts until the next call. */
static const char *text_of(const char *pattern)
{
    static char text[1 << 14];
    glob_t found;
    if (glob(pattern, 0, NULL, &found) != 0)
        return "";
    ck_assert_uint_eq(found.gl_pathc, 1);
    FILE *file = fopen(found.gl_pathv[0], "r");
    ck_assert_ptr_nonnull(file);
    text[fread(text, 1, sizeof text - 1, file)] = '\0';
    fclose(file);
    globfree(&found);
    return text;
}

/* The line after a table's heading has those words, and then the program's line. */
static void assert_heads_table(const char *report, const char *title, const char *words, long line)
{
    char site[64], first[512] = "";
    snprintf(site, sizeof site, "planted.c:%ld in main", line);
    const char *table = strstr(report, title);
    ck_assert_msg(table && sscanf(table, "%*[^\n]\n%*[^\n]\n%511[^\n]", first) == 1, "%s", report);
    ck_assert_msg(strstr(first, words) && strstr(first, site), "no %s in %s", site, report);
}

START_TEST(an_unmodified_program_leaves_reports)
{
    need_lines();
    setenv("ACCEL_PROFILE", "out", 1);
    setenv("ASAN_OPTIONS", "detect_leaks=0", 1);
    ck_assert_int_eq(run_program(_i ? "../tests/planted-static" : "../tests/planted", NULL), 0);
    unsetenv("ACCEL_PROFILE");
    char *rest;
    long leak = strtol(program_output, &rest, 10), copy = strtol(rest, &rest, 10);
    ck_assert_str_eq(rest, "\n");
    const char *report = text_of("out/planted*.txt");
    assert_heads_table(report, "Live memory by site", "32 KiB", leak);
    assert_heads_table(report, "Hidden copies", "copy-on-write", copy);
    json_t *json = json_loads(text_of("out/planted*.json"), 0, NULL);
    ck_assert_int_eq(
        json_integer_value(json_object_get(json_object_get(json, "total"), "live_tensors")), 8);
    json_decref(json);
}
END_TEST

static void leak_and_hang(void *unused)
{
    (void)unused;
    require(
        accel_profile_start(&(accel_profile_options){sizeof(accel_profile_options), "out", 16}));
    require(accel_tensor_new(cpu, ACCEL_UINT8, SHAPE(3 << 10)));
    pause();
}

START_TEST(a_process_that_never_ends_has_reports_too)
{
    pid_t child = child_start(leak_and_hang, NULL);
    assert_eventually(strstr(text_of("out/*.txt"), "3 KiB"));
    child_kill(child);
}
END_TEST

START_TEST(bad_arguments_are_refused)
{
    accel_profile_options options = {.size = sizeof options, .folder = "no/such"};
    assert_null(accel_profile_start(&options), ACCEL_NOT_FOUND, "no/such");
    write_file(options.folder = "file", "", 0);
    assert_null(accel_profile_start(&options), ACCEL_INVALID_ARGUMENT, "is no folder");
    options.timeline_events = SIZE_MAX;
    assert_null(accel_profile_start(&options), ACCEL_INVALID_ARGUMENT, "limit of 16777216");
    assert_null(accel_profile_from_environment(), ACCEL_NOT_FOUND, "ACCEL_PROFILE is not set");
    start();
    look();
    assert_null(accel_snapshot_at(snapshot, 0), ACCEL_INVALID_ARGUMENT, "out of range for 0 rows");
    assert_null(accel_snapshot_report(snapshot, 0), ACCEL_INVALID_ARGUMENT, "unknown format");
    finish();

    profile = accel_profile_start(&(accel_profile_options){sizeof options, .folder = "gone"});
    ck_assert_int_eq(rmdir("gone"), 0);
    ck_assert_ptr_nonnull(number(cpu, 1));
    assert_error(ACCEL_INVALID_ARGUMENT, "unknown format");
    assert_fails(accel_profile_stop(profile), ACCEL_NOT_FOUND, "cannot create a file");
    accel_profile_free(profile);
    accel_scope_clear_error(ACCEL_NOT_FOUND);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("profile");
    TCase *both = test_case(suite, "devices");
    tcase_add_checked_fixture(both, start, finish);
    tcase_add_test(both, a_leak_is_named_with_its_line);
    tcase_add_test(both, a_hidden_copy_is_named_with_its_line);
    tcase_add_test(both, padding_is_what_a_block_has_besides_elements);
    tcase_add_test(both, a_received_variant_counts_with_its_items);
    if (on_gpu)
        return suite;

    TCase *host = test_case(suite, "counts");
    tcase_add_checked_fixture(host, start, finish);
    tcase_add_loop_test(host, live_and_peak_memory_follow_a_model, 0, 3);
    tcase_add_test(host, a_view_that_keeps_a_block_alive_is_blamed_for_it);
    tcase_add_test(host, a_weak_reference_takes_none_of_the_blame);
    tcase_add_test(host, time_goes_to_the_innermost_call);
    tcase_add_test(host, a_long_run_takes_bounded_memory);
    tcase_add_test(host, names_stay_text_in_both_reports);
    tcase_add_test(host, profiles_overlap_and_a_stopped_one_stands_still);
    tcase_add_test(host, a_child_starts_with_only_what_it_inherits);
    tcase_add_test(host, snapshots_are_taken_while_threads_hand_tensors_over);

    TCase *files = test_case_in_folder(suite, "files");
    tcase_add_loop_test(files, an_unmodified_program_leaves_reports, 0, 2);
    tcase_add_test(files, a_process_that_never_ends_has_reports_too);
    tcase_add_test(files, bad_arguments_are_refused);
    return suite;
}
