#!/usr/bin/env bash
# libaccel-mpi under mpirun. tests/test_groups.c has the thorough tests of groups between hosts.
# HUGE=1 adds transfers of more than 2^31 bytes, which need about 8 GiB of memory.
# shellcheck disable=SC2317 # run_tests calls the tests
set -uo pipefail

top=$(realpath "$(dirname "$0")/..")
build=$(realpath "${BUILD:-build}")
# shellcheck source=tests/support/suite.sh
source "$top/tests/support/suite.sh"

[[ -x $build/tests/mpi_ranks ]] || skip_suite "it was built without MPI"
command -v mpirun >/dev/null || skip_suite "mpirun is not installed"
[[ ${SANITIZE:-} != *thread* ]] || skip_suite "Open MPI's own threads race under TSan"
export ASAN_OPTIONS=${ASAN_OPTIONS:+$ASAN_OPTIONS:}detect_leaks=0 # Open MPI leaks

one_host() { timeout 300 "$top/scripts/mpirun-local.sh" --bind-to none "$@"; }
two_hosts() { timeout -s KILL 300 "$top/tests/mpi/two-hosts.sh" "$@" || exit; }

test_groups_and_mirrors_span_two_hosts() {
    two_hosts "$build/tests/mpi_ranks" collectives mirror quiet_mirror errors impatience departure \
        ${HUGE:+huge}
}

test_a_death_reaches_the_other_host() {
    # shellcheck disable=SC2016 # the inner shell, which keeps mpirun from ending the job, expands it
    two_hosts --mca orte_allowed_exit_without_sync 1 sh -c '"$0" death; true' \
        "$build/tests/mpi_ranks" | tee output
    [[ $(grep -c 'rank 3 of the group .* has ended without closing it' output) == 3 ]]
}

test_four_ranks_on_two_hosts_match_one_process() {
    "$build/tests/mpi_ranks" --write-data .
    local train=("$build/examples/data_parallel" --data "$PWD" --steps 12)
    two_hosts "${train[@]}" --batch 32 --save "$PWD/four" | tee output
    grep -q 'ranks: 4, hosts: 2' output
    one_host -np 1 "${train[@]}" --batch 128 --save one
    "$build/tests/mpi_ranks" --compare four one 1e-5
    # That is no accident of small steps: a quarter of each batch gives other weights.
    one_host -np 1 "${train[@]}" --batch 32 --save part
    if "$build/tests/mpi_ranks" --compare four part 1e-3; then false; fi
}

make_target() {
    env -u MAKEFLAGS -u DESTDIR -u BINDIR -u LIBDIR -u INCLUDEDIR -u MANDIR -u UNITDIR \
        make -s -C "$top" --old-file=all BUILD="${BUILD:-build}" PREFIX="$PWD/prefix" "$@"
}

install_and_write_user() {
    [[ -z ${SANITIZE:-} ]] || skip "the library is built with a sanitizer"
    make_target install
    cat >user.c <<<'#include <accel/mpi.h>
        int main(void) { return accel_mpi_group_open(NULL, MPI_COMM_WORLD) || !accel_last_status(); }'
}

test_it_installs_as_a_cmake_component() {
    command -v cmake || skip "cmake is not installed"
    install_and_write_user
    printf '%s\n' 'cmake_minimum_required(VERSION 3.16)' 'project(user C)' \
        'find_package(accel REQUIRED COMPONENTS mpi)' 'add_executable(user user.c)' \
        'target_link_libraries(user PRIVATE accel::mpi)' >CMakeLists.txt
    cmake -B out -DCMAKE_PREFIX_PATH="$PWD/prefix"
    env -u MAKEFLAGS cmake --build out
    out/user
}

test_it_installs_with_its_own_pkg_config_file() {
    local flags
    install_and_write_user
    read -ra flags < <(PKG_CONFIG_PATH=$PWD/prefix/lib/pkgconfig pkg-config --cflags --libs accel-mpi)
    cc user.c "${flags[@]}" -Wl,-rpath,"$PWD/prefix/lib" -o user
    ./user
    [[ $(readelf -d prefix/lib/libaccel.so) != *mpi* ]]
    make_target uninstall
    [[ -z $(find prefix ! -type d) ]]
}

run_tests
