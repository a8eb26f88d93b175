/* What a test can ask of the simulated driver. docs/simulator.md has the settings. */
#ifndef TESTS_SIM_CONTROL_H
#define TESTS_SIM_CONTROL_H

#include <dlfcn.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/types.h>

/* What the calling process holds. */
struct cusim_usage {
    int contexts, streams, events, modules, handles, reservations, mappings, registrations;
    int64_t pinned_bytes;
};

/* Each acts on the calling process, may come before cuInit, and is not counted as a call. A
 * `stream` is a CUstream, or NULL for every stream, including those not yet created. */
struct cusim {
    /* How many driver and cuBLAS calls there have been: of that name, or all of them for NULL. */
    uint64_t (*calls)(const char *name);

    /* Makes the nth such call from now return `error` and do nothing. An nth of 0 means every one,
     * and an error of 0 none. */
    void (*fail_call)(const char *name, uint64_t nth, int error);

    /* Work submitted after hold() does not start before release(). */
    void (*hold)(void *stream);
    void (*release)(void *stream);

    /* Work submitted from now on starts no earlier than a seeded time within these bounds. */
    void (*delay)(int64_t least_us, int64_t most_us);

    /* Queues an illegal access, which ends the context with error 700. Takes a real stream. */
    void (*fault)(void *stream);

    /* From now on an unordered access is only counted, where it would abort the process. */
    void (*tolerate_races)(void);
    uint64_t (*races)(void);

    /* How many queued operations have not finished. */
    uint64_t (*pending)(void);

    /* Device memory that any process or descriptor of the simulated machine keeps alive. */
    int64_t (*device_bytes)(void);

    struct cusim_usage (*usage)(void);

    /* The process that runs this one's work and may outlive it, or 0 if none has started. */
    pid_t (*executor)(void);
};

/* Loads libcuda.so.1 for good. NULL if there is none, or if it is the real one. */
static inline const struct cusim *cusim_find(void)
{
    void *library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_NODELETE);
    return library ? dlsym(library, "cusim_controls") : NULL;
}

/* Makes the simulator in that folder the driver of this process and of the programs that it starts.
 * NULL if the folder has none. LD_LIBRARY_PATH alone does that only for a new program. */
static inline const struct cusim *cusim_load(const char *folder)
{
    char text[8192];
    snprintf(text, sizeof text, "%s/libcublas.so.13", folder);
    if (!dlopen(text, RTLD_NOW))
        return NULL;
    const char *others = getenv("LD_LIBRARY_PATH");
    snprintf(text, sizeof text, "%s%s%s", folder, others ? ":" : "", others ? others : "");
    return setenv("LD_LIBRARY_PATH", text, 1) == 0 ? cusim_find() : NULL;
}

#endif
