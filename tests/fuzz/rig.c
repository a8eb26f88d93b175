#include "tests/fuzz/rig.h"

#include <fcntl.h>
#include <limits.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/clock.h"
#include "daemon/acceld/closer.h"

static struct home home = {.domain = "fuzz", .group = NO_GROUP};
static int descriptors_at_rest;

static int count_descriptors(void)
{
    int count = 0;
    for (int fd = 0; fd < 32; fd++)
        count += fcntl(fd, F_GETFD) >= 0;
    return count;
}

static int create_memory(void)
{
    struct accel_shm_header header = {.magic = ACCEL_SHM_MAGIC,
                                      .version = ACCEL_SHM_VERSION,
                                      .heap_bytes = RIG_HEAP_BYTES,
                                      .quota_bytes = RIG_QUOTA_BYTES};
    int fd = memfd_create("accel-fuzz", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    insist(ftruncate(fd, (off_t)(accel_shm_offset(ACCEL_SHM_HEAP) + RIG_HEAP_BYTES)) == 0);
    insist(pwrite(fd, &header, sizeof header, 0) == sizeof header);
    insist(fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) == 0);
    return fd;
}

bool rig_replace_daemon(struct rig *rig)
{
    domain_free(rig->service.domain);
    for (size_t i = 0; i < RIG_CLIENTS; i++)
        rig->clients[i].session = NEW_SESSION;
    rig->service.domain = domain_adopt(&home, rig->memory);
    return rig->service.domain != NULL;
}

void rig_open(struct rig *rig)
{
    descriptors_at_rest = count_descriptors();
    *rig = (struct rig){.service = {.home = &home, .has_had_member = true},
                        .memory = create_memory(),
                        .gpu_segment = eventfd(0, EFD_CLOEXEC)};
    for (size_t i = 0; i < RIG_CLIENTS; i++)
        rig->clients[i].memory = -1;
    insist(rig_replace_daemon(rig));
}

void rig_close(struct rig *rig)
{
    struct domain *domain = rig->service.domain;
    if (domain) /* the next input must not find this one's files */
        FOR_EACH_ID (index, &domain->names.ids)
            home_remove_fifos(&home, index);
    domain_free(domain);
    for (size_t i = 0; i < RIG_CLIENTS; i++)
        close_fd(&rig->clients[i].memory);
    close_fd(&rig->memory);
    close_fd(&rig->gpu_segment);
    while (closer_is_busy(NEVER))
        sched_yield();
    insist(count_descriptors() == descriptors_at_rest);
}

struct accel_msg_request rig_request(enum accel_msg_type type)
{
    return (struct accel_msg_request){.preamble = ACCEL_MSG_PREAMBLE, .type = type};
}

/* What the server does with an answer that is complete. */
static void deliver(struct rig *rig, struct client *client)
{
    struct session *session = &client->session;
    const struct accel_msg_reply *reply = &session->reply;
    insist(wire_check_versions(&reply->preamble, "the reply", "the fuzzer") == ACCEL_OK);
    insist(reply->status <= ACCEL_INTERNAL && memchr(reply->text, 0, sizeof reply->text));
    insist(reply->status == ACCEL_OK || (reply->text[0] != '\0' && session->granted.count == 0));
    if (session->granted.count > 0 && session->request.type == ACCEL_MSG_JOIN) {
        close_fd(&client->memory);
        client->memory = fcntl(session->granted.fd[0], F_DUPFD_CLOEXEC, 0);
    }
    wire_fds_close(&session->granted);
    if (session->is_over)
        rig_kill(rig, client);
}

void rig_begin(struct rig *rig, struct client *client, struct accel_msg_request request,
               size_t length)
{
    struct session *session = &client->session;
    insist(session->segment == NO_SEGMENT);
    memcpy(&session->request, &request, min_u64(length, sizeof request));
    session->attached =
        (struct wire_fds){1, {request.type == ACCEL_MSG_RESUME ? rig->memory : rig->gpu_segment}};
    service_answer(&rig->service, session, length);
    session->attached.count = 0;
    if (session->segment == NO_SEGMENT)
        deliver(rig, client);
}

accel_status rig_finish(struct rig *rig, struct client *client)
{
    struct session *session = &client->session;
    while (session->segment != NO_SEGMENT) {
        service_continue(&rig->service, session);
        if (session->segment == NO_SEGMENT)
            deliver(rig, client);
    }
    return session->reply.status;
}

accel_status rig_call(struct rig *rig, struct client *client, struct accel_msg_request request)
{
    rig_begin(rig, client, request, sizeof request);
    return rig_finish(rig, client);
}

void rig_hang_up(struct rig *rig, struct client *client)
{
    service_end_session(&rig->service, &client->session);
}

void rig_kill(struct rig *rig, struct client *client)
{
    close_fd(&client->memory);
    rig_hang_up(rig, client);
}

void rig_tick(struct rig *rig)
{
    struct domain *domain = rig->service.domain;
    domain->probe.due = domain->repair.due = domain->sweep_due = 0;
    domain_tick(domain);
}

static void leave_home(void)
{
    home_leave(&home, true);
    rmdir(home.folder.path);
}

void set_up(void)
{
    const char *temporary = getenv("TMPDIR");
    char folder[PATH_MAX];
    snprintf(folder, sizeof folder, "%s/accel-fuzz-XXXXXX", temporary ? temporary : "/tmp");
    insist(mkdtemp(folder) && runtime_locate(&home.folder, folder) == ACCEL_OK);
    insist(home_claim(&home) == ACCEL_OK && home_hold_presence(&home) == ACCEL_OK);
    insist(atexit(leave_home) == 0);
}
