/* A daemon without its sockets, for the fuzzers to drive.
 *
 * Its memory has a small heap and a quota, so that no input can take much of the machine's. */
#ifndef TESTS_FUZZ_RIG_H
#define TESTS_FUZZ_RIG_H

#include "daemon/acceld/requests.h"
#include "tests/fuzz/fuzzer.h"

enum { RIG_CLIENTS = 4 };

struct rig {
    struct service service;
    struct client {
        struct session session;
        int memory; /* with its member's lock, or -1 */
    } clients[RIG_CLIENTS];
    int memory;      /* with no lock */
    int gpu_segment; /* stands in for one, which a daemon cannot tell from any other file */
};

#define RIG_HEAP_BYTES (32 * MIB)
#define RIG_QUOTA_BYTES (16 * MIB)

/* Starts with an empty domain. Closing insists that the daemon has leaked no descriptor. */
void rig_open(struct rig *rig);
void rig_close(struct rig *rig);

struct accel_msg_request rig_request(enum accel_msg_type type);

/* Delivers `length` bytes of a request, with the domain's memory attached if it resumes, and else a
 * GPU segment. The answer may be left waiting for a segment. */
void rig_begin(struct rig *rig, struct client *client, struct accel_msg_request request,
               size_t length);

/* Takes the answer as far as its reply, which must be well formed, and returns its status. */
accel_status rig_finish(struct rig *rig, struct client *client);

/* Both steps, for a whole request. */
accel_status rig_call(struct rig *rig, struct client *client, struct accel_msg_request request);

/* The client's connection ends; with rig_kill(), its process too. */
void rig_hang_up(struct rig *rig, struct client *client);
void rig_kill(struct rig *rig, struct client *client);

/* The daemon dies, and a new one is brought its memory. False if that refuses the memory. */
bool rig_replace_daemon(struct rig *rig);

/* Makes all the daemon's timed work due, and does it. */
void rig_tick(struct rig *rig);

#endif
