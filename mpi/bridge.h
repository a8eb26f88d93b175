/* A group's bridge, as MPI's point-to-point calls. Its nonblocking collectives would be shorter,
 * but cannot be given up when a rank leaves. */
#ifndef ACCEL_MPI_BRIDGE_H
#define ACCEL_MPI_BRIDGE_H

#include <accel/mpi.h>
#include <accel/private/bridge.h>

enum { BRIDGE_TAGS = 2 };

/* Uses that many tags, from `tag` on, of a communicator that returns errors and is never freed.
 * False if there is no memory. */
bool bridge_create(accel_bridge *bridge, MPI_Comm communicator, int tag);

bool mpi_is_running(void);

#endif
