/* accelctl doctor: what this machine allows, and what lifts each limit. */
#include "daemon/accelctl/ctl.h"
#include "daemon/accelctl/probes.h"

static const struct subject {
    const char *name;
    probe_fn *probe;
} subjects[] = {
    {"runtime_folder", probe_runtime_folder},
    {"shared_memory", probe_shared_memory},
    {"headroom", probe_headroom},
    {"pinning", probe_pinning},
    {"placement", probe_placement},
    {"huge_pages", probe_huge_pages},
    {"descriptors", probe_descriptors},
    {"gpu", probe_gpu},
    {"kernel_module", probe_kernel_module},
};

static const char *const verdict_names[] = {[VERDICT_OK] = "ok",
                                            [VERDICT_LIMITED] = "limited",
                                            [VERDICT_FAILED] = "failed",
                                            [VERDICT_UNUSED] = "unused"};

static json_t *finding_json(const struct finding *finding)
{
    const struct remedy *remedy = finding->remedy;
    return json_pack("{ss so so}", "status", verdict_names[finding->verdict], "detail",
                     ctl_json_text(finding->detail), "remedy",
                     remedy ? json_pack("{ss ss ss}", "shell", remedy->shell, "docker",
                                        remedy->docker, "systemd", remedy->systemd)
                            : json_null());
}

static void print_finding(const char *name, const struct finding *finding)
{
    const struct remedy *remedy = finding->remedy;
    printf("%-15s %-8s %s\n", name, verdict_names[finding->verdict], finding->detail);
    if (remedy)
        printf("    shell:   %s\n    Docker:  %s\n    systemd: %s\n", remedy->shell, remedy->docker,
               remedy->systemd);
}

accel_status command_doctor(const struct invocation *invocation)
{
    json_t *report = invocation->json ? json_object() : NULL;
    const char *failed = NULL;
    for (const struct subject *each = subjects; each < subjects + ARRAY_LENGTH(subjects); each++) {
        struct finding finding = each->probe(&invocation->folder);
        if (invocation->json)
            json_object_set_new(report, each->name, finding_json(&finding));
        else
            print_finding(each->name, &finding);
        if (finding.verdict == VERDICT_FAILED && !failed)
            failed = each->name;
    }
    accel_status status = invocation->json ? ctl_print_json(report) : ACCEL_OK;
    if (status == ACCEL_OK && failed)
        return fail(ACCEL_FAILED_PRECONDITION, "no domain can work here; see %s", failed);
    return status;
}
