/* What the Python extension, which cannot name MPI's types, needs of libaccel-mpi. It is not
 * installed, and may change in any release. */
#ifndef ACCEL_PRIVATE_MPI_H
#define ACCEL_PRIVATE_MPI_H

#include <accel/mpi.h>

ACCEL_BEGIN_DECLS

/* As accel_mpi_group_open() and accel_mpi_mirror_open(), for the communicator with that Fortran
 * handle; NULL means MPI_COMM_WORLD. */
accel_group *accel_mpi_group_open_fortran(accel_context *context, const int *handle);
accel_mpi_mirror *accel_mpi_mirror_open_fortran(accel_context *context, const int *handle,
                                                const char *name, int root);

/* Initializes MPI, for any number of threads, unless something has. FAILED_PRECONDITION if it has
 * been finalized. */
accel_status accel_mpi_initialize(void);

/* Finalizes MPI if it is running and accel_mpi_initialize() started it. */
void accel_mpi_finalize(void);

ACCEL_END_DECLS

#endif
