#!/usr/bin/env bash
# Usage: scripts/mpirun-local.sh MPIRUN-ARGUMENT...
#
# Open MPI's mpirun for tests and benchmarks. Unless the environment says otherwise, it starts
# nothing on another host, and uses only shared memory and the loopback interface.
set -euo pipefail

export OMPI_MCA_pml=ob1 OMPI_MCA_osc=sm OMPI_MCA_ras=^slurm,gridengine,tm,lsf
export OMPI_MCA_btl=${TEST_MPI_BTL:-self,vader} OMPI_MCA_plm=${TEST_MPI_PLM:-isolated}
export OMPI_MCA_oob_tcp_if_include=${TEST_MPI_NETWORK:-lo}
export OMPI_MCA_btl_tcp_if_include=${TEST_MPI_NETWORK:-lo}
exec mpirun --allow-run-as-root --oversubscribe "$@"
