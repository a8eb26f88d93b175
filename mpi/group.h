/* Opening a group, for the library's other files. */
#ifndef ACCEL_MPI_GROUP_H
#define ACCEL_MPI_GROUP_H

#include <accel/mpi.h>

/* As accel_mpi_group_open(), in the name of that function. A rank that is not `ready` has set the
 * last error, and makes the others fail too. */
accel_group *group_open_over(const char *function, accel_context *context, MPI_Comm communicator,
                             bool is_ready);

/* MPI_COMM_NULL unless MPI is running. */
MPI_Comm communicator_of_fortran(const int *handle);

#endif
