/* What saving promises in both formats: any strides, and the old file or the whole new one. */
#include <sched.h>
#include <stdatomic.h>
#include <sys/mount.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tests/support/confine.h"
#include "tests/support/files.h"
#include "tests/support/members.h"

#define FILE_NAME "saved"

static accel_status save_safetensors(const char *path, accel_tensor *tensor)
{
    accel_tensor *dict = dict_of("x", tensor);
    accel_status status = accel_safetensors_save(path, dict, NULL);
    accel_tensor_release(dict);
    return status;
}

static accel_tensor *load_safetensors(const accel_device *device, const char *path)
{
    return accel_variant_get(accel_safetensors_load(device, path), "x");
}

static const struct format {
    accel_status (*save)(const char *path, accel_tensor *tensor);
    accel_tensor *(*load)(const accel_device *device, const char *path);
} formats[] = {{save_safetensors, load_safetensors}, {accel_npy_save, accel_npy_load}};

static void assert_round_trip(const struct format *format, accel_tensor *tensor)
{
    assert_ok(format->save(FILE_NAME, tensor));
    assert_same_bits(format->load(cpu, FILE_NAME), tensor);
}

START_TEST(views_of_any_strides_are_saved_in_row_major_order)
{
    accel_tensor *base = random_bits(ACCEL_INT16, SHAPE(1000), 1);
    uint64_t state = 2;
    for (int trial = 0; trial < 20; trial++) {
        int64_t shape[5], strides[5];
        int ndim = (int)random_below(&state, 6);
        for (int axis = 0; axis < ndim; axis++) {
            shape[axis] = (int64_t)random_below(&state, 6);
            strides[axis] = (int64_t)random_below(&state, 41) - 20;
        }
        assert_round_trip(&formats[_i], accel_tensor_view(base, ndim, shape, strides, 500));
    }
    /* Past the writer's buffer: in all, and in each row. */
    base = random_bits(ACCEL_FLOAT64, SHAPE(300000), 3);
    assert_round_trip(&formats[_i], base);
    assert_round_trip(&formats[_i],
                      accel_tensor_view(base, SHAPE(500, 600), (int64_t[]){1, 500}, 0));
    assert_round_trip(&formats[_i],
                      accel_tensor_view(base, SHAPE(2, 150000), (int64_t[]){-1, 2}, 1));
}
END_TEST

START_TEST(transposed_view_is_saved_over_its_source)
{
    const struct format *format = &formats[_i];
    assert_ok(
        format->save(FILE_NAME, accel_tensor_from_data(cpu, ACCEL_UINT8, SHAPE(2, 3), "abcdef")));
    accel_tensor *loaded = format->load(cpu, FILE_NAME);
    assert_ok(format->save(FILE_NAME, accel_transpose(loaded, 2, (int[]){1, 0})));
    assert_same_bits(format->load(cpu, FILE_NAME),
                     accel_tensor_from_data(cpu, ACCEL_UINT8, SHAPE(3, 2), "adbecf"));
    ck_assert_mem_eq(accel_tensor_data(loaded), "abcdef", 6);
    ck_assert_int_eq(folder_entries("."), 1);
}
END_TEST

static unsigned mode_of(const char *path)
{
    struct stat info;
    ck_assert_int_eq(lstat(path, &info), 0);
    return info.st_mode;
}

START_TEST(save_respects_permissions_and_links)
{
    const struct format *format = &formats[_i];
    accel_tensor *one = number(cpu, 1);
    umask(027);
    assert_ok(format->save(FILE_NAME, one));
    ck_assert_uint_eq(mode_of(FILE_NAME), S_IFREG | 0640);
    ck_assert(chmod(FILE_NAME, 0604) == 0 && symlink(FILE_NAME, "latest") == 0);
    assert_ok(format->save("latest", number(cpu, 2)));
    ck_assert(S_ISLNK(mode_of("latest")) && mode_of(FILE_NAME) == (S_IFREG | 0604));
    ck_assert_int_eq(number_in(format->load(cpu, FILE_NAME)), 2);

    ck_assert(mkfifo("fifo", 0600) == 0 && symlink("absent", "dangling") == 0);
    assert_fails(format->save("fifo", one), ACCEL_INVALID_ARGUMENT, "no regular file");
    assert_fails(format->save(".", one), ACCEL_INVALID_ARGUMENT, "no regular file");
    assert_fails(format->save("dangling", one), ACCEL_NOT_FOUND, "link");
    assert_fails(format->save("absent/file", one), ACCEL_NOT_FOUND, "\"absent/file\"");
    assert_fails(format->save("absent/", one), ACCEL_NOT_FOUND, "\"absent/\"");
    assert_fails(format->save("", one), ACCEL_NOT_FOUND, "\"\"");
    ck_assert_int_eq(folder_entries("."), 4);
}
END_TEST

START_TEST(a_file_in_a_cache_of_hashes_is_not_replaced_through_a_link)
{
    const struct format *format = &formats[_i];
    const char *blobs[] = {
        "blobs/0123456789abcdef0123456789abcdef01234567",
        "blobs/0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"};
    ck_assert_int_eq(mkdir("blobs", 0700), 0);
    for (int i = 0; i < 2; i++) {
        assert_ok(format->save(blobs[i], number(cpu, 0)));
        assert_ok(format->save(blobs[i], number(cpu, 1)));
        ck_assert_int_eq(symlink(blobs[i], "model"), 0);
        assert_fails(format->save("model", number(cpu, 2)), ACCEL_INVALID_ARGUMENT, "cache");
        ck_assert_int_eq(number_in(format->load(cpu, "model")), 1);
        ck_assert_int_eq(unlink("model"), 0);
    }
    assert_ok(format->save("blobs/0123", number(cpu, 1)));
    ck_assert_int_eq(symlink("blobs/0123", "model"), 0);
    assert_ok(format->save("model", number(cpu, 2)));
}
END_TEST

/* Each of these fails to save over FILE_NAME, which holds the number 1. */

static void save_past_the_size_limit(void *format)
{
    accel_tensor *large = accel_tensor_zeros(cpu, ACCEL_UINT8, SHAPE(2 * MIB));
    require(limit_resource(RLIMIT_FSIZE, MIB));
    require(((const struct format *)format)->save(FILE_NAME, large) != ACCEL_OK);
    require_error(ACCEL_RESOURCE_EXHAUSTED, "limit on a file's size");
}

static void save_over_a_protected_file(void *format)
{
    accel_tensor *two = number(cpu, 2);
    require(chmod(".", 0777) == 0 && chmod(FILE_NAME, 0444) == 0);
    require(geteuid() != 0 || become_first_user());
    require(((const struct format *)format)->save(FILE_NAME, two) != ACCEL_OK);
    require_error(ACCEL_PERMISSION_DENIED, "cannot replace it");
}

START_TEST(failed_save_leaves_the_old_file_and_nothing_else)
{
    assert_ok(formats[_i].save(FILE_NAME, number(cpu, 1)));
    child_join(child_start(save_past_the_size_limit, (void *)&formats[_i]));
    if (geteuid() == 0)
        skip_unless_permitted(become_first_user, "another user");
    child_join(child_start(save_over_a_protected_file, (void *)&formats[_i]));
    ck_assert_int_eq(number_in(formats[_i].load(cpu, FILE_NAME)), 1);
    ck_assert_int_eq(folder_entries("."), 1);
}
END_TEST

/* Without /proc the new file has a name from the start, which must go again. */
static void save_to_a_full_disk_without_proc(void *argument)
{
    const struct format *format = argument;
    accel_tensor *large = accel_tensor_zeros(cpu, ACCEL_UINT8, SHAPE(2 * MIB));
    require(enter_mount_namespace() && mkdir("disk", 0700) == 0);
    require(mount("none", "disk", "tmpfs", 0, "size=1m") == 0);
    require(mount("none", "/proc", "tmpfs", 0, NULL) == 0);
    require(format->save("disk/" FILE_NAME, number(cpu, 1)) == ACCEL_OK);
    require(format->save("disk/" FILE_NAME, large) != ACCEL_OK);
    require_error(ACCEL_RESOURCE_EXHAUSTED, "cannot reserve 2 MiB");
    require(number_in(format->load(cpu, "disk/" FILE_NAME)) == 1 && folder_entries("disk") == 1);
    require(umount("/proc") == 0);
}

START_TEST(full_disk_leaves_the_old_file_and_nothing_else)
{
    skip_unless_permitted(enter_mount_namespace, "a mount namespace");
    child_join(child_start(save_to_a_full_disk_without_proc, (void *)&formats[_i]));
}
END_TEST

static atomic_int *saves;

static void save_for_ever(void *format)
{
    for (uint64_t seed = (uint64_t)getpid();; seed++, ++*saves) {
        accel_tensor *tensor = patterned(seed, 20000 + (int64_t)(seed % 7) * 1000);
        require(((const struct format *)format)->save(FILE_NAME, tensor) == ACCEL_OK);
        accel_tensor_release(tensor);
    }
}

static void assert_whole(const struct format *format)
{
    accel_scope *scope = accel_scope_begin();
    accel_tensor *loaded = format->load(cpu, FILE_NAME);
    ck_assert_msg(loaded && has_pattern(loaded), "%s", accel_last_error());
    assert_ok(accel_scope_end(scope));
}

START_TEST(racing_and_killed_savers_never_show_a_part)
{
    const struct format *format = &formats[_i];
    saves = shared_bytes(sizeof *saves);
    assert_ok(format->save(FILE_NAME, patterned(0, 1)));
    for (int round = 0; round < 5; round++) {
        *saves = 0;
        pid_t first = child_start(save_for_ever, (void *)format);
        pid_t second = child_start(save_for_ever, (void *)format);
        for (; *saves < 3 && !process_has_ended(first); sched_yield())
            assert_whole(format);
        child_kill(first);
        child_kill(second);
        assert_whole(format);
    }
}
END_TEST

Suite *test_suite(void)
{
    enum { FORMATS = sizeof formats / sizeof *formats };
    Suite *suite = suite_create("saving");
    TCase *tests = test_case_in_folder(suite, "saving");
    tcase_add_loop_test(tests, views_of_any_strides_are_saved_in_row_major_order, 0, FORMATS);
    tcase_add_loop_test(tests, transposed_view_is_saved_over_its_source, 0, FORMATS);
    tcase_add_loop_test(tests, save_respects_permissions_and_links, 0, FORMATS);
    tcase_add_loop_test(tests, a_file_in_a_cache_of_hashes_is_not_replaced_through_a_link, 0,
                        FORMATS);
    tcase_add_loop_test(tests, failed_save_leaves_the_old_file_and_nothing_else, 0, FORMATS);
    tcase_add_loop_test(tests, full_disk_leaves_the_old_file_and_nothing_else, 0, FORMATS);
    tcase_add_loop_test(tests, racing_and_killed_savers_never_show_a_part, 0, FORMATS);
    return suite;
}
