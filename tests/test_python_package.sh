#!/usr/bin/env bash
# What pip gives, tried as a user would: in a bare virtual environment outside the checkout. The
# wheel is built from the sdist, which proves both, and unoptimised and without GPU support, for speed.
# shellcheck disable=SC2317 # the tests are called by name
set -uo pipefail

cd "$(dirname "$0")/.." || exit
source tests/support/suite.sh
[[ -z ${SANITIZE:-} ]] || skip_suite "pip builds without a sanitizer"

python=$(scripts/python-env.sh test) || exit
checkout=$PWD source=$work/source venv=$work/venv dist=$(realpath -m "${BUILD:-build}/tests/dist")
unset PYTHONPATH CPPFLAGS LDFLAGS

pip() {
    "$python" -m pip --quiet --disable-pip-version-check "$@"
}

# Into the build folder, where it serves until a file of the checkout changes.
build_wheel() {
    local sum
    sum=$({ echo "$python ${CC:-}" && tar -cC "$source" --sort=name --mtime=@0 .; } | sha256sum)
    [[ -f $dist/sum && $(<"$dist/sum") == "$sum" ]] && return
    rm -rf "$dist"
    CUDA='' CFLAGS=-O0 "$python" -m build --no-isolation --outdir "$dist" "$source"
    echo "$sum" >"$dist/sum"
}

install_wheel() {
    mkdir "$source"
    (cd "$checkout" && find . \( -path ./build -o -name '.?*' -o -name '*.egg-info' -o \
        -name __pycache__ \) -prune -o ! -type d -print0 | tar -c --null -T -) | tar -xC "$source"
    build_wheel
    "$python" -m venv --without-pip "$venv"
    pip --python "$venv/bin/python" install --no-index "$dist"/libaccel-*.whl
}

test_processes_share_a_tensor_through_the_installed_daemon() {
    "$venv/bin/python" - <<'END'
import accel
ctx = accel.open("installed")
ctx.variable("v").assign(ctx.tensor([1.0, 2.0]) * 2)
END
    "$venv/bin/python" - <<'END'
import importlib.metadata, importlib.util, os, sys
import accel
assert not importlib.util.find_spec("numpy") and not importlib.util.find_spec("torch")
assert importlib.metadata.version("libaccel") == accel.__version__
ctx = accel.open("installed")
assert ctx.variable("v").read().tolist() == [2.0, 4.0]
assert os.readlink(f"/proc/{ctx.stats()['daemon_pid']}/exe").startswith(sys.prefix)
END
    "$venv/bin/accelctl" check installed
    "$venv/bin/accelctl" stop installed
}

test_queue_works_without_numpy_or_torch() {
    ls "$venv"/lib/python*/site-packages/accel/torch/__init__.py
    "$venv/bin/python" - <<'END'
import accel.multiprocessing as mp
queue = mp.Queue()
mp.get_context("fork").Process(target=queue.put, args=([queue.context.tensor(7), {1}],)).start()
tensor, other = queue.get(timeout=20)
assert (tensor.item(), other) == (7, {1})
END
}

test_readme_example_runs() {
    "$checkout/tests/install/readme-example.sh" python "$venv"
}

test_daemon_is_on_the_path() {
    [[ $("$venv/bin/acceld" --help) == *acceld* ]]
}

test_package_is_typed() {
    ls "$venv"/lib/python*/site-packages/accel/{py.typed,_core.pyi}
}

test_missing_library_is_named_when_building() {
    local status=0
    PKG_CONFIG_LIBDIR=$PWD PKG_CONFIG_PATH='' \
        pip wheel --no-build-isolation --no-index "$source" >output 2>&1 || status=$?
    ((status != 0))
    grep 'apt-get install.*libhwloc-dev' output
}

test_missing_library_is_named_when_importing() {
    cp -r "$venv"/lib/python*/site-packages/accel .
    sed -i 's/libhwloc\.so/libhwlox.so/' accel/libaccel.so.0
    local status=0
    "$venv/bin/python" -c 'import accel' 2>errors || status=$?
    ((status == 1))
    grep 'ImportError: .*libhwlox.*apt-get install' errors
}

set_up install_wheel
run_tests
