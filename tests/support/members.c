#include "tests/support/members.h"

#include <dirent.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

accel_channel *channel_opened(const char *name, unsigned roles,
                              const accel_channel_options *options)
{
    accel_channel *channel = accel_channel_open(context, name, roles, options);
    require(channel);
    return channel;
}

void give_number(accel_channel *channel, int64_t value)
{
    require(accel_channel_give(channel, number(test_device(), value), PATIENCE) == ACCEL_OK);
}

int64_t take_number(accel_tensor *tensor)
{
    require(tensor);
    int64_t value = number_in(tensor);
    accel_tensor_release(tensor);
    return value;
}

int64_t receive_number(accel_channel *channel)
{
    return take_number(accel_channel_recv(channel, PATIENCE));
}

void hand_over(accel_variable *variable, accel_tensor *tensor)
{
    require(accel_variable_assign(variable, tensor) == ACCEL_OK);
    accel_tensor_release(tensor);
}

void assign_number(accel_variable *variable, int64_t value)
{
    accel_tensor *tensor = number(test_device(), value);
    require(accel_variable_assign(variable, tensor) == ACCEL_OK);
    accel_tensor_release(tensor);
}

int64_t read_number(accel_variable *variable)
{
    return take_number(accel_variable_read(variable, NULL));
}

void join_domain(void)
{
    context = accel_context_open(TEST_DOMAIN, NULL);
    require(context);
    cpu = accel_device_current(context);
}

accel_tensor *patterned_on(const accel_device *device, uint64_t seed, int64_t elements)
{
    bool is_staged = accel_device_is_gpu(device);
    accel_tensor *tensor = accel_tensor_new(is_staged ? cpu : device, ACCEL_UINT64, 1, &elements);
    require(tensor);
    uint64_t *data = accel_tensor_mutable_data(tensor);
    for (int64_t i = 0; i < elements; i++)
        data[i] = seed + (uint64_t)i * (2 * seed + 1);
    if (!is_staged)
        return tensor;
    accel_tensor *uploaded = accel_tensor_copy(tensor, device);
    require(uploaded);
    accel_tensor_release(tensor);
    return uploaded;
}

accel_tensor *patterned(uint64_t seed, int64_t elements)
{
    return patterned_on(test_device(), seed, elements);
}

bool has_pattern(const accel_tensor *tensor)
{
    const uint64_t *data = accel_tensor_data(tensor);
    if (data && accel_device_is_gpu(accel_tensor_device(tensor)))
        data = elements_of(tensor);
    int64_t elements = accel_tensor_elements(tensor);
    for (int64_t i = 0; data && i < elements; i++)
        if (data[i] != data[0] + (uint64_t)i * (2 * data[0] + 1))
            return false;
    return data != NULL;
}

void *shared_bytes(size_t bytes)
{
    void *memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    require(memory != MAP_FAILED);
    return memory;
}

void sleep_until_killed(void)
{
    for (;;)
        pause();
}

bool process_has_ended(pid_t pid)
{
    char text[512];
    snprintf(text, sizeof text, "/proc/%d/stat", (int)pid);
    FILE *file = fopen(text, "re");
    if (!file)
        return true;
    const char *after_name = fgets(text, sizeof text, file) ? strrchr(text, ')') : NULL;
    fclose(file);
    return !after_name || after_name[2] == 'Z' || after_name[2] == 'X';
}

void process_kill(pid_t pid)
{
    require(kill(pid, SIGKILL) == 0);
    assert_eventually(process_has_ended(pid));
}

void kill_daemon(void)
{
    process_kill((pid_t)stats_of(context).daemon_pid);
}

int descriptors_of(pid_t pid)
{
    char path[32];
    snprintf(path, sizeof path, "/proc/%d/fd", (int)pid);
    return folder_entries(path);
}

bool is_readable(int fd, int timeout_ms)
{
    return poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, timeout_ms) == 1;
}

uint64_t process_figure(pid_t pid, const char *file_name, const char *field)
{
    char line[256];
    uint64_t kib = 0;
    snprintf(line, sizeof line, "/proc/%d/%s", (int)pid, file_name);
    FILE *file = fopen(line, "re");
    require(file);
    while (fgets(line, sizeof line, file))
        if (strncmp(line, field, strlen(field)) == 0)
            kib = strtoull(line + strlen(field), NULL, 10);
    fclose(file);
    return kib * 1024;
}

static void run_daemon(void *unused)
{
    (void)unused;
    require(freopen("/dev/null", "w", stderr));
    execl(build_path("bin/acceld"), "acceld", TEST_DOMAIN, NULL);
    require(false);
}

pid_t start_daemon_by_hand(void)
{
    return child_start(run_daemon, NULL);
}

int folder_entries(const char *path)
{
    DIR *folder = opendir(path);
    if (!folder)
        return -1;
    int count = 0;
    for (const struct dirent *entry; (entry = readdir(folder));)
        count += strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0;
    closedir(folder);
    return count;
}
