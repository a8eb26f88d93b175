#!/usr/bin/env bash
# Usage: tests/mpi/two-hosts.sh [MPIRUN-OPTION]... PROGRAM [ARGUMENT]...
#
# Runs four ranks, 0 and 2 on one host and 1 and 3 on another. A host is a network namespace with a
# host name and a runtime folder of its own, and a veth pair joins the two. All of that is inside
# private namespaces, which end with this script, along with every process in them. The folders are
# made in the current one. Exits 77 if the system refuses.
set -euo pipefail

script=$(realpath "$0")
readonly FIRST=10.77.0.1 SECOND=10.77.0.2 NETWORK=10.77.0.0/24 SKIPPED=77

refused() {
    echo "$1"
    exit $SKIPPED
}

become_host() {
    hostname "$1"
    ip link set lo up
    ip address add "$2/24" dev "$1"
    ip link set "$1" up
}

case ${1:-} in
--inside)
    shift
    why=$(ip link add first type veth peer name second 2>&1) || refused "no veth pair: $why"
    unshare --net --uts sleep infinity &
    export SECOND_HOST=$! HOSTS_FOLDER=$PWD
    until [[ ! /proc/$SECOND_HOST/ns/net -ef /proc/self/ns/net ]]; do sleep 0.01; done
    ip link set second netns "$SECOND_HOST"
    mkdir -p first second
    chmod 700 first second
    become_host first $FIRST
    nsenter --target "$SECOND_HOST" --net --uts "$script" --second
    export TEST_MPI_BTL=self,vader,tcp TEST_MPI_PLM=rsh TEST_MPI_NETWORK=$NETWORK
    export ACCEL_RUNTIME_DIR=$PWD/first TMPDIR=$PWD/first
    "${script%/*}/../../scripts/mpirun-local.sh" --mca plm_rsh_agent "$script --remote" \
        --host $FIRST:2,$SECOND:2 --map-by node --bind-to none -np 4 "$@"
    ;;
--second) become_host second $SECOND ;;
--remote) # in place of ssh: a host, and the words of a command
    shift 2
    export ACCEL_RUNTIME_DIR=$HOSTS_FOLDER/second TMPDIR=$HOSTS_FOLDER/second
    exec nsenter --target "$SECOND_HOST" --net --uts bash -c "$*"
    ;;
*)
    PATH+=:/usr/sbin:/sbin
    command -v ip >/dev/null || refused "iproute2 is not installed"
    private=(unshare --map-root-user --net --uts --pid --mount-proc --kill-child)
    why=$("${private[@]}" true 2>&1) || refused "namespaces are refused: $why"
    exec "${private[@]}" "$script" --inside "$@"
    ;;
esac
