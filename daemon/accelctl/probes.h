/* Finding out what this machine allows a daemon that is started from here, by trying it. */
#ifndef ACCELCTL_PROBES_H
#define ACCELCTL_PROBES_H

#include "base/error.h"
#include "base/runtime.h"

enum verdict {
    VERDICT_OK,
    VERDICT_LIMITED, /* accel works, with less than it could have */
    VERDICT_FAILED,  /* no domain can work */
    VERDICT_UNUSED,  /* it is absent, and nothing needs it */
};

/* What lifts a limit, for each way of starting a program. */
struct remedy {
    const char *shell;
    const char *docker;
    const char *systemd;
};

struct finding {
    enum verdict verdict;
    const struct remedy *remedy; /* or NULL */
    char detail[ERROR_TEXT_BYTES];
};

/* They raise this process's soft limits, as a daemon does its own, and change nothing else. */
typedef struct finding probe_fn(const struct runtime_folder *folder);
probe_fn probe_runtime_folder, probe_shared_memory, probe_headroom, probe_pinning, probe_placement,
    probe_huge_pages, probe_descriptors, probe_gpu, probe_kernel_module;

#endif
