#!/usr/bin/env bash
# What `make install` gives, tried as a user would: outside the checkout, with pkg-config and CMake.
# shellcheck disable=SC2317 # the tests are called by name
set -uo pipefail

cd "$(dirname "$0")/.." || exit
checkout=$PWD
build=${BUILD:-build}
read -ra cc <<<"${CC:-cc}"
read -ra cxx <<<"${CXX:-c++}"
strict=(-Wall -Wextra -Wpedantic -Werror)

source tests/support/suite.sh
prefix=$work/prefix
export PKG_CONFIG_PATH=$prefix/lib/pkgconfig

# Such a library needs its sanitizer's runtime, which accel.pc does not name.
skip_if_sanitized() {
    if [[ $(nm -D --undefined-only "$prefix/lib/libaccel.so") =~ __(a|t|ub)san_ ]]; then
        skip "the library is built with a sanitizer"
    fi
}

# The build is used as it is, and no setting of the caller's may send files elsewhere.
# test_mpi.sh installs libaccel-mpi.
make_target() {
    env -u MAKEFLAGS -u DESTDIR -u BINDIR -u LIBDIR -u INCLUDEDIR -u MANDIR -u UNITDIR \
        make -s -C "$checkout" --old-file=all BUILD="$build" MPI= "$@"
}

files_under() {
    (cd "$1" && find . ! -type d | sort)
}

# Usage: build_handoff OUTPUT shared|static
build_handoff() {
    local flags
    if [[ $2 == shared ]]; then
        read -ra flags < <(pkg-config --cflags --libs accel)
        flags+=("-Wl,-rpath,$prefix/lib")
    else
        read -ra flags < <(pkg-config --static --cflags --libs accel)
        flags=("${flags[@]/#-laccel/-l:libaccel.a}")
    fi
    cp "$checkout/tests/install/handoff.c" .
    "${cc[@]}" -std=c11 "${strict[@]}" handoff.c "${flags[@]}" -o "$1"
}

# Usage: expect_daemon PATH COMMAND... Leaves the program's mappings in the file "output".
expect_daemon() {
    "${@:2}" >output
    diff <(echo "daemon: $1") <(head -n 1 output)
}

# Takes grep's arguments.
expect_no_match() {
    local status=0
    grep "$@" || status=$?
    ((status == 1))
}

declared_functions() {
    "${cc[@]}" -E -P -I"$prefix/include" -x c <(cat "$prefix"/include/accel/*.h) |
        grep -v '^typedef' | grep -oE '\baccel_[a-z0-9_]+ *\(([^*]|$)' |
        grep -oE '^[a-z0-9_]+' | sort -u
}

test_prefix_has_every_file() {
    local version header
    version=$(pkg-config --modversion accel)
    grep -qF "ACCEL_VERSION \"$version\"" "$prefix/include/accel/status.h"
    {
        printf './bin/%s\n' acceld accelctl
        printf './lib/%s\n' libaccel.{a,so,so.0,"so.$version"} pkgconfig/accel.pc \
            cmake/accel/accel-config{,-version}.cmake systemd/system/acceld@.service
        printf './share/man/man1/%s.1\n' acceld accelctl
        for header in "$checkout"/libaccel/include/accel/*.h; do
            echo "./include/accel/${header##*/}"
        done
    } | sort | diff - <(files_under "$prefix")
    [[ $(readelf -d "$prefix/lib/libaccel.so") == *'soname: [libaccel.so.0]'* ]]
    expect_no_match -rIE '@[A-Z_]+@' "$prefix"
}

test_installed_accelctl_runs() {
    "$prefix/bin/accelctl" ls
}

test_destdir_stages_the_same_files() {
    local final=$PWD/final stage="$PWD/stage here"
    make_target install PREFIX="$final" DESTDIR="$stage"
    [[ ! -e $final ]]
    diff <(files_under "$prefix") <(files_under "$stage$final")
    [[ $(files_under "$stage" | wc -l) == $(files_under "$prefix" | wc -l) ]]
    [[ -f $stage$final/lib/libaccel.so && -z $(find "$stage" -lname '/*') ]]
    diff <(sed "s|$prefix|$final|" "$prefix/lib/pkgconfig/accel.pc") \
        "$stage$final/lib/pkgconfig/accel.pc"
}

test_uninstall_leaves_no_file() {
    make_target install PREFIX="$PWD/other"
    make_target uninstall PREFIX="$PWD/other"
    diff /dev/null <(files_under other)
}

# Usage: compile_each_header COMPILER... It includes each twice, which tries the guards too.
compile_each_header() {
    local header
    for header in "$prefix"/include/accel/*.h; do
        printf '#include <accel/%s>\n' "${header##*/}"{,} |
            "$@" "${strict[@]}" -I"$prefix/include" -fsyntax-only -
    done
}

test_headers_stand_alone_in_c11() {
    compile_each_header "${cc[@]}" -std=c11 -x c
}

test_headers_stand_alone_in_cxx() {
    command -v "${cxx[0]}" || skip "there is no C++ compiler"
    compile_each_header "${cxx[@]}" -std=c++11 -x c++
}

test_accel_h_includes_every_header() {
    "${cc[@]}" -M -I"$prefix/include" -x c - <<<'#include <accel/accel.h>' |
        grep -oE "$prefix/[^ ]+" | sort -u >included
    printf '%s\n' "$prefix"/include/accel/*.h | sort | diff - included
}

test_cxx_links_every_function() {
    command -v "${cxx[0]}" || skip "there is no C++ compiler"
    skip_if_sanitized
    {
        echo '#include <accel/accel.h>'
        declared_functions | awk '{ print "auto *use_" $1 " = " $1 ";" }'
        echo 'int main() {}'
    } >every.cc
    "${cxx[@]}" -std=c++11 -I"$prefix/include" every.cc -L"$prefix/lib" -laccel -o every
}

test_shared_library_exports_what_is_declared_with_versions() {
    # Each version is itself a symbol, of type A.
    nm -D --defined-only "$prefix/lib/libaccel.so" |
        awk '$2 != "A" && $3 !~ /@@ACCEL_PRIVATE_/ { print $3 }' >exported
    expect_no_match -vE '^accel_[a-z0-9_]+@@ACCEL_[0-9.]+$' exported
    grep -q '^accel_context_open@' exported
    diff <(declared_functions) <(cut -d @ -f 1 exported | sort)
}

test_static_library_exports_what_is_declared() {
    skip_if_sanitized
    diff <(declared_functions) \
        <(nm -g --defined-only "$prefix/lib/libaccel.a" | awk 'NF == 3 { print $3 }' | sort)
}

test_shared_program_uses_the_daemon_beside_the_library() {
    skip_if_sanitized
    build_handoff handoff shared
    expect_daemon "$prefix/bin/acceld" ./handoff
    grep -qF "$prefix/lib/libaccel.so" output
}

test_handoff_loads_no_matrix_library() {
    skip_if_sanitized
    build_handoff handoff shared
    ./handoff >output
    grep -q libhwloc output
    expect_no_match -E '/lib[a-z_]*(dnnl|blas|blis|mkl|omp)[^/]*$' output
}

test_static_program_uses_the_daemon_on_the_path() {
    skip_if_sanitized
    build_handoff handoff static
    expect_daemon "$prefix/bin/acceld" env PATH="$prefix/bin" ./handoff
    expect_no_match libaccel output
}

test_static_program_prefers_the_daemon_beside_it() {
    skip_if_sanitized
    build_handoff handoff static
    cp "$prefix/bin/acceld" .
    expect_daemon "$PWD/acceld" env PATH="$prefix/bin" ./handoff
}

test_multiarch_library_finds_its_daemon() {
    skip_if_sanitized
    local prefix=$PWD/usr
    make_target install PREFIX="$prefix" LIBDIR="$prefix/lib/triplet"
    PKG_CONFIG_PATH=$prefix/lib/triplet/pkgconfig build_handoff handoff shared
    expect_daemon "$prefix/bin/acceld" env LD_LIBRARY_PATH="$prefix/lib/triplet" ./handoff
}

test_environment_overrides_the_daemon() {
    skip_if_sanitized
    build_handoff handoff shared
    cp "$prefix/bin/acceld" chosen
    expect_daemon "$PWD/chosen" env ACCEL_DAEMON="$PWD/chosen" ./handoff
}

test_missing_daemon_is_named() {
    skip_if_sanitized
    build_handoff handoff static
    local status=0
    env PATH="$PWD" ./handoff 2>errors || status=$?
    ((status == 1))
    grep 'accel_context_open: .*acceld' errors
}

test_cmake_finds_a_prefix_that_has_moved() {
    command -v cmake || skip "cmake is not installed"
    skip_if_sanitized
    make_target install PREFIX="$PWD/first"
    mv first 'moved here'
    cmake -S "$checkout/tests/install" -B out -DCMAKE_PREFIX_PATH="$PWD/moved here" \
        -DWANTED="$(pkg-config --modversion accel);EXACT"
    env -u MAKEFLAGS cmake --build out
    expect_daemon "$PWD/moved here/bin/acceld" out/handoff
}

test_readme_example_runs_with_pkg_config() {
    skip_if_sanitized
    "$checkout/tests/install/readme-example.sh" pkg-config "$prefix"
}

test_readme_example_runs_with_cmake() {
    command -v cmake || skip "cmake is not installed"
    skip_if_sanitized
    "$checkout/tests/install/readme-example.sh" cmake "$prefix"
}

# Usage: cmake_finds ARGUMENT... They are find_package's. With no language, no compiler is probed.
# shellcheck disable=SC2016 # CMake expands it
cmake_finds() {
    printf '%s\n' 'cmake_minimum_required(VERSION 3.19)' 'project(user NONE)' \
        "find_package(accel $* PATHS $prefix NO_DEFAULT_PATH)" \
        'message(STATUS "found: ${accel_FOUND}")' >CMakeLists.txt
    rm -rf out
    cmake -B out | sed -n 's/^-- found: //p'
}

test_cmake_refuses_what_is_not_installed() {
    command -v cmake || skip "cmake is not installed"
    local version
    version=$(pkg-config --modversion accel)
    [[ $(cmake_finds "${version%.*}") == 1 && $(cmake_finds "0.0.1...$version") == 1 ]]
    [[ $(cmake_finds 0.0.1) == 0 && $(cmake_finds 99) == 0 ]]
    [[ $(cmake_finds "0.0.1...<$version") == 0 ]]
    [[ $(cmake_finds COMPONENTS mpi) == 0 && $(cmake_finds OPTIONAL_COMPONENTS mpi) == 1 ]]
}

test_man_pages_have_every_command_and_option() {
    local program
    for program in acceld accelctl; do
        "$prefix/bin/$program" --help | grep -oP '^  \K[a-z]+|--[a-z][a-z-]*' | sort -u >in_help
        grep -qx -- --help in_help
        # Each has an entry of its own, whose heading follows a .TP.
        sed -n '/^\.TP/{n;s/\\-/-/g;p}' "$prefix/share/man/man1/$program.1" |
            grep -oP '^\.B[IR]? \K[a-z-]{2,}|", " \K--[a-z-]+' | grep -vx -- -- | sort | diff in_help -
    done
}

test_man_pages_format_without_warnings() {
    command -v groff || skip "groff is not installed"
    groff -man -Tutf8 -ww -z "$prefix"/share/man/man1/* 2>&1 | diff /dev/null -
}

test_unit_is_valid() {
    command -v systemd-analyze || skip "systemd is not installed"
    cp "$prefix/lib/systemd/system/acceld@.service" acceld@models.service
    grep -qF "ExecStart=\"$prefix/bin/acceld\"" acceld@models.service
    # It only warns of a line that it ignores, and may have things to say of the machine's own units.
    systemd-analyze verify --man=no ./acceld@models.service 2>warnings
    expect_no_match acceld warnings
}

test_tarball_is_the_commit_and_needs_no_git() {
    git --git-dir="$checkout/.git" rev-parse HEAD || skip "this is no git checkout"
    local name
    name=accel-$(pkg-config --modversion accel)
    make_target dist BUILD="$PWD/first"
    (umask 077 && TZ=UTC-9 make_target dist BUILD="$PWD/second")
    cmp {first,second}/"$name.tar.gz"
    tar -xf "first/$name.tar.gz"
    diff <(git -C "$checkout" ls-tree -r --name-only HEAD | sed 's|^|./|' | sort) <(files_under "$name")

    # A dry run shows that every prerequisite is there, and what would be run.
    mkdir bin
    printf '#!/bin/sh\ntouch "%s"\n' "$PWD/git-was-run" >bin/git
    chmod +x bin/git
    env -u MAKEFLAGS PATH="$PWD/bin:$PATH" make -n -C "$name" install >commands
    grep -q 'daemon/acceld/main\.c' commands
    expect_no_match -E '(^|\s)git\s' commands
    [[ ! -e git-was-run ]]
}

make_target install PREFIX="$prefix" || exit
run_tests
