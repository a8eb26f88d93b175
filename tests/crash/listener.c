#include "tests/crash/listener.h"

#include <poll.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <unistd.h>

#include "tests/crash/oversight.h"
#include "tests/crash/payload.h"

static accel_channel *channel;
static int descriptor; /* or -1 to sleep in the library */
static pthread_t thread;
static _Atomic pid_t thread_id; /* the thread's store pairs with is_waiting() */

static accel_tensor *next_message(void)
{
    if (descriptor < 0)
        return accel_channel_recv(channel, PATIENCE);
    accel_tensor *message;
    while (!(message = accel_channel_recv(channel, 0)) && accel_last_status() == ACCEL_TIMED_OUT)
        require(poll(&(struct pollfd){descriptor, POLLIN, 0}, 1, PATIENCE / MILLISECONDS) == 1);
    return message;
}

static void *listen_until_sender_goes(void *unused)
{
    atomic_store(&thread_id, gettid());
    for (accel_tensor *message; (message = next_message());) {
        ledger_claim(message, PARCEL_MESSAGE);
        accel_tensor_release(message);
    }
    require(accel_last_status() == ACCEL_CLOSED || accel_last_status() == ACCEL_PEER_DIED);
    return unused;
}

static bool is_waiting(void)
{
    char text[512];
    snprintf(text, sizeof text, "/proc/self/task/%d/stat", (int)atomic_load(&thread_id));
    FILE *file = fopen(text, "re");
    if (!file)
        return false;
    bool is_asleep = fgets(text, sizeof text, file) && strstr(text, ") S ");
    fclose(file);
    return is_asleep;
}

void listener_start(enum listener how)
{
    channel = channel_with(LISTENERS_CHANNEL, ACCEL_RECV, .flags = ACCEL_CHANNEL_NO_SPIN);
    descriptor = how == LISTENER_POLLS ? accel_channel_fd(channel, ACCEL_RECV) : -1;
    require(descriptor >= 0 || how != LISTENER_POLLS);
    atomic_store(&thread_id, 0);
    require(pthread_create(&thread, NULL, listen_until_sender_goes, NULL) == 0);
    await(is_waiting());
}

void listener_join(void)
{
    require(pthread_join(thread, NULL) == 0);
    accel_channel_close(channel);
}
