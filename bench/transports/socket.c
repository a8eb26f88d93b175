/* A Unix stream socket that carries every byte. It polls, as the others do, and so never pays for
 * a wake-up. */
#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include "bench/bench.h"
#include "bench/transports/transport.h"

enum { SEND_BUFFER_BYTES = 4 << 20 };

static int ends[2];
static int own_end;
static char *buffer;

static const char *prepare(void)
{
    require(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends) == 0);
    return NULL;
}

static void clean_up(void)
{
    close(ends[0]);
    close(ends[1]);
}

static void attach(int side)
{
    own_end = ends[side];
    int wanted = SEND_BUFFER_BYTES; /* the kernel grants what its limit allows */
    require(setsockopt(own_end, SOL_SOCKET, SO_SNDBUF, &wanted, sizeof wanted) == 0);

    size_t bytes = settings.sizes[settings.size_count - 1];
    buffer = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    require(buffer != MAP_FAILED);
    madvise(buffer, bytes, MADV_HUGEPAGE);
    memset(buffer, 1, bytes);
}

/* How many bytes a non-blocking call moved. */
static size_t progress(ssize_t result)
{
    require(result > 0 || (result < 0 && errno == EAGAIN));
    return result > 0 ? (size_t)result : 0;
}

static void send_message(size_t bytes, uint32_t word)
{
    memcpy(buffer, &word, sizeof word);
    for (size_t done = 0; done < bytes;)
        done += progress(send(own_end, buffer + done, bytes - done, 0));
}

static uint32_t receive_message(size_t bytes)
{
    for (size_t done = 0; done < bytes;)
        done += progress(recv(own_end, buffer + done, bytes - done, 0));
    uint32_t word;
    memcpy(&word, buffer, sizeof word);
    return word;
}

const struct transport socket_transport = {
    .name = "socket",
    .copies_payload = true,
    .prepare = prepare,
    .clean_up = clean_up,
    .attach = attach,
    .send = send_message,
    .receive = receive_message,
};
