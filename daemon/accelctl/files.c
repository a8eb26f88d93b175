/* accelctl put and get: between a file and a variable. Unlike the other commands, they join the
 * domain. */
#include <accel/accel.h>
#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>

#include "daemon/accelctl/ctl.h"
#include "io/npy_header.h"
#include "io/safetensors_load.h"

/* A variable's value, on its way in or out. */
struct transfer {
    const struct invocation *invocation;
    const char *name;
    const char *path;
    accel_context *context;
    accel_variable *variable;
    accel_tensor *value;
    uint64_t version;
};

static bool has_suffix(const char *path, const char *pattern)
{
    return fnmatch(pattern, path, FNM_CASEFOLD) == 0;
}

/* The contents decide, since a cache's files have no suffix. The name only picks whose complaint a
 * damaged file gets. */
static bool holds_npy(const char *path)
{
    struct input input;
    if (input_open(&input, path) != ACCEL_OK)
        return false;
    bool has_magic = npy_has_magic(&input);
    input_close(&input);
    return has_magic || has_suffix(path, "*.npy");
}

/* By comparing, so as to learn which version is this one. */
static accel_status publish(struct transfer *transfer)
{
    for (bool assigned = false; !assigned; transfer->version++) {
        transfer->version = accel_variable_version(transfer->variable);
        if (accel_variable_compare_assign(transfer->variable, transfer->version, transfer->value,
                                          &assigned) != ACCEL_OK)
            return error_status();
    }
    return ACCEL_OK;
}

/* A pool that grows a tensor at a time loses part of a huge page to each, so a large model gets one
 * segment. The reserve ends with this process, and loading can do without it. */
static accel_tensor *load_safetensors(const accel_device *device, const char *path)
{
    uint64_t bytes;
    if (safetensors_measure(path, &bytes) != ACCEL_OK)
        return NULL;
    if (bytes >= 16 * MIB)
        accel_device_reserve(device, bytes);
    return accel_safetensors_load(device, path);
}

static accel_status put(struct transfer *transfer)
{
    const char *chosen = transfer->invocation->device;
    const accel_device *device = chosen ? accel_device_find(transfer->context, chosen)
                                        : accel_device_current(transfer->context);
    if (!device)
        return error_status();
    transfer->value = holds_npy(transfer->path) ? accel_npy_load(device, transfer->path)
                                                : load_safetensors(device, transfer->path);
    /* So that a fault in an upload is this command's failure, and not its readers'. */
    if (!transfer->value || accel_tensor_wait(transfer->value, ACCEL_FOREVER) != ACCEL_OK)
        return error_status();
    return publish(transfer);
}

static accel_status save_safetensors(const struct transfer *transfer)
{
    accel_safetensors_save_options options = {.size = sizeof options,
                                              .metadata = transfer->invocation->metadata};
    accel_tensor *dict =
        accel_tensor_dtype(transfer->value) == ACCEL_VARIANT
            ? accel_tensor_share(transfer->value)
            : accel_variant_dict(transfer->context, 1, &transfer->name, &transfer->value);
    accel_status status =
        dict ? accel_safetensors_save(transfer->path, dict, &options) : error_status();
    accel_tensor_release(dict);
    return status;
}

static accel_status get(struct transfer *transfer)
{
    transfer->value = accel_variable_read(transfer->variable, &transfer->version);
    if (!transfer->value)
        return error_status();
    bool is_dense = accel_tensor_dtype(transfer->value) != ACCEL_VARIANT;
    if (!has_suffix(transfer->path, "*.npy") &&
        (!is_dense || has_suffix(transfer->path, "*.safetensors")))
        return save_safetensors(transfer);
    if (transfer->invocation->metadata[0])
        return fail(ACCEL_INVALID_ARGUMENT, ".npy has no place for metadata; safetensors has");
    return accel_npy_save(transfer->path, transfer->value);
}

static uint64_t bytes_in(const accel_tensor *value)
{
    accel_dtype dtype = accel_tensor_dtype(value);
    if (dtype != ACCEL_VARIANT)
        return (uint64_t)accel_tensor_elements(value) * accel_dtype_size(dtype);
    uint64_t bytes = 0;
    for (size_t i = 0; i < accel_variant_count(value); i++) {
        accel_tensor *item = accel_variant_at(value, i);
        bytes += item ? bytes_in(item) : 0;
        accel_tensor_release(item);
    }
    return bytes;
}

static accel_status summarise(const struct transfer *transfer)
{
    const accel_tensor *value = transfer->value;
    size_t tensors = accel_tensor_dtype(value) == ACCEL_VARIANT ? accel_variant_count(value) : 1;
    uint64_t bytes = bytes_in(value);
    if (transfer->invocation->json)
        return ctl_print_json(json_pack("{so sI sI sI}", "name", ctl_json_text(transfer->name),
                                        "version", (json_int_t)transfer->version, "tensors",
                                        (json_int_t)tensors, "bytes", (json_int_t)bytes));
    escape_for_terminal(stdout, transfer->name, 0);
    printf(": version %llu, %zu tensor%s, %s\n", (unsigned long long)transfer->version, tensors,
           tensors == 1 ? "" : "s", bytes_text(bytes).text);
    return ACCEL_OK;
}

static accel_status run(const struct invocation *invocation, uint64_t context_flags,
                        accel_status (*move)(struct transfer *transfer))
{
    struct transfer transfer = {.invocation = invocation,
                                .name = invocation->arguments[1],
                                .path = invocation->arguments[2]};
    accel_context_options options = {.size = sizeof options, .flags = context_flags};
    if (check_object_name(transfer.name) != ACCEL_OK)
        return error_status();
    if (setenv("ACCEL_RUNTIME_DIR", invocation->folder.path, true) != 0)
        return fail_no_memory();
    transfer.context = accel_context_open(invocation->arguments[0], &options);
    if (transfer.context)
        transfer.variable = accel_variable_open(transfer.context, transfer.name);
    accel_status status = transfer.variable ? move(&transfer) : error_status();
    if (status == ACCEL_OK)
        status = summarise(&transfer);
    struct error_trap failure;
    error_save(&failure);
    accel_tensor_release(transfer.value);
    accel_variable_close(transfer.variable);
    accel_context_close(transfer.context);
    error_restore(&failure);
    return status;
}

accel_status command_put(const struct invocation *invocation)
{
    return run(invocation, 0, put);
}

accel_status command_get(const struct invocation *invocation)
{
    return run(invocation, ACCEL_CONTEXT_NO_AUTOSTART, get);
}
