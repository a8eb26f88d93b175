#include "mpi/bridge.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <time.h>

/* MPI counts in ints, so longer transfers go in pieces. */
#define LONGEST_PIECE ((size_t)1 << 30)

/* How long closing waits for what is still being sent, in seconds. */
#define CLOSING_PATIENCE 1.0

struct requests {
    MPI_Request *at;
    size_t count, room;
};

struct link {
    MPI_Comm communicator;
    int transfer_tag, notice_tag;
    struct requests sends, receives, notices;
    uint64_t notice;
    char trouble[MPI_MAX_ERROR_STRING];
    struct link *next; /* among the abandoned */
};

bool mpi_is_running(void)
{
    int initialized = 0, finalized = 0;
    MPI_Initialized(&initialized);
    MPI_Finalized(&finalized);
    return initialized && !finalized;
}

static const char *trouble_of(struct link *link, int code)
{
    if (code == MPI_SUCCESS)
        return NULL;
    int length;
    return MPI_Error_string(code, link->trouble, &length) == MPI_SUCCESS ? link->trouble
                                                                         : "MPI has failed";
}

/* A place for one more, or NULL. */
static MPI_Request *add_request(struct requests *requests)
{
    if (requests->count == requests->room) {
        size_t room = 2 * requests->room + 8;
        MPI_Request *at = reallocarray(requests->at, room, sizeof(MPI_Request));
        if (!at)
            return NULL;
        requests->at = at;
        requests->room = room;
    }
    requests->at[requests->count] = MPI_REQUEST_NULL;
    return &requests->at[requests->count++];
}

/* Forgets them once all have finished. */
static int test_requests(struct requests *requests)
{
    int finished = 0;
    int code = MPI_Testall((int)requests->count, requests->at, &finished, MPI_STATUSES_IGNORE);
    if (code == MPI_SUCCESS && finished)
        requests->count = 0;
    return code;
}

static const char *start_transfer(struct link *link, bool sends, int leader, char *data,
                                  size_t bytes)
{
    if (!mpi_is_running())
        return "MPI has been finalized";
    int code = MPI_SUCCESS;
    for (size_t done = 0; done < bytes && code == MPI_SUCCESS; done += LONGEST_PIECE) {
        const int count = (int)(bytes - done < LONGEST_PIECE ? bytes - done : LONGEST_PIECE);
        MPI_Request *request = add_request(sends ? &link->sends : &link->receives);
        if (!request)
            return "this process is out of memory";
        code = sends ? MPI_Isend(data + done, count, MPI_BYTE, leader, link->transfer_tag,
                                 link->communicator, request)
                     : MPI_Irecv(data + done, count, MPI_BYTE, leader, link->transfer_tag,
                                 link->communicator, request);
    }
    return trouble_of(link, code);
}

static const char *start_send(void *link, int leader, const void *data, size_t bytes)
{
    return start_transfer(link, true, leader, (char *)data, bytes);
}

static const char *start_receive(void *link, int leader, void *data, size_t bytes)
{
    return start_transfer(link, false, leader, data, bytes);
}

static int receive_notice(const struct link *link, uint64_t *notice)
{
    int has_come = 0;
    MPI_Message message;
    int code = MPI_Improbe(MPI_ANY_SOURCE, link->notice_tag, link->communicator, &has_come,
                           &message, MPI_STATUS_IGNORE);
    if (code != MPI_SUCCESS || !has_come)
        return code;
    return MPI_Mrecv(notice, 1, MPI_UINT64_T, &message, MPI_STATUS_IGNORE);
}

static const char *poll_link(void *state, bool *finished, uint64_t *notice)
{
    struct link *link = state;
    if (!mpi_is_running())
        return "MPI has been finalized";
    int code = test_requests(&link->sends);
    if (code == MPI_SUCCESS)
        code = test_requests(&link->receives);
    *finished = link->sends.count + link->receives.count == 0;
    /* Also once they have finished, or the group might start more with a host that has gone. */
    if (code == MPI_SUCCESS)
        code = receive_notice(link, notice);
    return trouble_of(link, code);
}

static void notify(void *state, int leader, uint64_t notice)
{
    struct link *link = state;
    MPI_Request *request = mpi_is_running() ? add_request(&link->notices) : NULL;
    if (!request)
        return;
    if (link->notice == 0) /* it is the same for all, and MPI may be reading it */
        link->notice = notice;
    MPI_Isend(&link->notice, 1, MPI_UINT64_T, leader, link->notice_tag, link->communicator,
              request);
}

static size_t unfinished(const struct link *link)
{
    return link->sends.count + link->receives.count + link->notices.count;
}

static void give_up(struct requests *requests)
{
    for (size_t i = 0; i < requests->count; i++)
        if (requests->at[i] != MPI_REQUEST_NULL)
            MPI_Request_free(&requests->at[i]);
}

/* Receives that have not begun can be cancelled. All else needs the other side. */
static void wind_down(struct link *link)
{
    for (size_t i = 0; i < link->receives.count; i++)
        if (link->receives.at[i] != MPI_REQUEST_NULL)
            MPI_Cancel(&link->receives.at[i]);
    const double deadline = MPI_Wtime() + CLOSING_PATIENCE;
    while (test_requests(&link->sends) == MPI_SUCCESS &&
           test_requests(&link->receives) == MPI_SUCCESS &&
           test_requests(&link->notices) == MPI_SUCCESS && unfinished(link) > 0 &&
           MPI_Wtime() < deadline)
        nanosleep(&(struct timespec){.tv_nsec = 100000}, NULL);
    give_up(&link->sends);
    give_up(&link->receives);
    give_up(&link->notices);
}

static bool close_link(void *state)
{
    static _Atomic(struct link *) abandoned; /* only so that leak checkers find them */
    struct link *link = state;
    const bool is_in_use = unfinished(link) > 0 && mpi_is_running();
    if (is_in_use)
        wind_down(link);
    const bool is_quiet = !is_in_use || link->sends.count + link->receives.count == 0;
    free(link->sends.at);
    free(link->receives.at);
    free(link->notices.at);
    if (is_in_use && link->notices.count > 0)
        link->next = atomic_exchange(&abandoned, link);
    else
        free(link);
    return is_quiet;
}

bool bridge_create(accel_bridge *bridge, MPI_Comm communicator, int tag)
{
    struct link *link = calloc(1, sizeof *link);
    if (!link)
        return false;
    link->communicator = communicator;
    link->transfer_tag = tag;
    link->notice_tag = tag + 1;
    *bridge = (accel_bridge){sizeof *bridge, link,   start_send, start_receive,
                             poll_link,      notify, close_link};
    return true;
}
