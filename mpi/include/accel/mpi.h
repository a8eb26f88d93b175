/* libaccel-mpi: groups that span hosts, and variables that are mirrored between them. Its
 * pkg-config name is accel-mpi, and the rules of <accel/accel.h> hold.
 *
 * A host is a domain, so the ranks on one machine should all open the same named one. They work
 * through its memory, and only the lowest of them, the leader, calls MPI afterwards. It does so in
 * the thread that makes the call, which MPI's level of thread support must allow. */
#ifndef ACCEL_MPI_H
#define ACCEL_MPI_H

#include <accel/accel.h>
#include <mpi.h>

ACCEL_BEGIN_DECLS

/* A group with the communicator's ranks, for the functions of <accel/group.h>. Every rank calls
 * this, and it waits for them all, as MPI does. The group has a communicator of its own. Close it
 * before MPI is finalized.
 *
 * A rank that closes the group or dies ends it on every host, except for a leader's death, which
 * only its own host notices. By default mpirun then ends the job.
 *
 * Errors, on every rank if any has one: FAILED_PRECONDITION unless MPI is running; INVALID_ARGUMENT
 * for a null or inter-communicator; UNAVAILABLE if MPI fails; as accel_group_open(). */
accel_group *accel_mpi_group_open(accel_context *context, MPI_Comm communicator);

typedef struct accel_mpi_mirror accel_mpi_mirror;

/* Makes ready to copy the variable of that name from the root's domain to those of the other ranks.
 * It is called as above, and the caller closes the result. Errors: as above, and as
 * accel_variable_open(); INVALID_ARGUMENT unless all name the same rank as the root. */
accel_mpi_mirror *accel_mpi_mirror_open(accel_context *context, MPI_Comm communicator,
                                        const char *name, int root);

/* Every rank calls this. It waits until the root's variable has a version that has not been
 * mirrored, and assigns the newest one, dense or variant, on each other host: whole, and in host
 * memory. *version, unless that is NULL, gets its number in the root's domain. After TIMED_OUT,
 * call it again to go on.
 *
 * Errors: as accel_group_broadcast(); so CLOSED once any rank has closed its mirror. If a host
 * cannot assign the version, that fails on every rank, and the next call tries again. */
accel_status accel_mpi_mirror_update(accel_mpi_mirror *mirror, uint64_t *version,
                                     int64_t timeout_ns);

/* Frees the handle. The variables keep their values. */
void accel_mpi_mirror_close(accel_mpi_mirror *mirror);

ACCEL_END_DECLS

#endif
