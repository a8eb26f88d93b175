#include "daemon/acceld/access.h"

#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/error.h"

static bool has_other_group(int socket, gid_t group)
{
    socklen_t bytes = 0;
    getsockopt(socket, SOL_SOCKET, SO_PEERGROUPS, NULL, &bytes); /* fails, and gives the size */
    gid_t *groups = bytes > 0 ? malloc(bytes) : NULL;
    bool found = false;
    if (groups && getsockopt(socket, SOL_SOCKET, SO_PEERGROUPS, groups, &bytes) == 0)
        for (size_t i = 0; i < bytes / sizeof *groups; i++)
            found |= groups[i] == group;
    free(groups);
    return found;
}

accel_status access_check(const struct home *home, int socket)
{
    struct ucred peer;
    socklen_t bytes = sizeof peer;
    if (getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &bytes) != 0)
        return fail_errno("the daemon cannot tell who has connected");
    if (peer.uid == geteuid() ||
        (home->group != NO_GROUP &&
         (peer.gid == home->group || has_other_group(socket, home->group))))
        return ACCEL_OK;
    return fail(ACCEL_PERMISSION_DENIED,
                "the domain belongs to user %u, and user %u is in no group that it serves (see "
                "acceld --group)",
                (unsigned)geteuid(), (unsigned)peer.uid);
}

pid_t access_peer_pid(int socket)
{
    struct ucred peer;
    socklen_t bytes = sizeof peer;
    return getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &bytes) == 0 ? peer.pid : 0;
}
