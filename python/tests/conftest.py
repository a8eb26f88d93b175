"""Gives every test a runtime folder of its own, and checks what it leaves in its domain."""

import gc
import multiprocessing.forkserver
import os
import shutil
import signal
import subprocess
import tempfile
import time
from pathlib import Path

import pytest

import accel

ACCELCTL = Path(accel.__file__).parent / "accelctl"
DOMAIN = "test"
PATIENCE_SECONDS = 60

# They have a run of their own, since torch cannot share a process with the simulated driver.
collect_ignore_glob = [] if os.environ.get("TEST_GPU") else ["test_gpu*.py"]

# Some tests press Ctrl-C, which a job in the background starts out ignoring.
signal.signal(signal.SIGINT, signal.default_int_handler)


def run_accelctl(*arguments):
    return subprocess.run([ACCELCTL, *arguments], capture_output=True, text=True, check=False)


@pytest.fixture
def accelctl():
    """accelctl("stat", "test", "--json") gives the finished process, with its output as text."""
    return run_accelctl


@pytest.fixture(autouse=True, scope="module")
def quick_collections():
    """Otherwise each collection, here and in every forked child, walks all that torch has made."""
    gc.collect()
    gc.freeze()


@pytest.fixture(autouse=True)
def runtime_folder(monkeypatch):
    # Not under tmp_path, which can be too long for a socket's address.
    folder = Path(tempfile.mkdtemp(prefix="accel-test-"))
    monkeypatch.setenv("ACCEL_RUNTIME_DIR", str(folder))
    # Under a launcher, as on a cluster, members would take their names from its rank.
    for rank in ("RANK", "OMPI_COMM_WORLD_RANK", "PMI_RANK", "PMIX_RANK", "SLURM_PROCID"):
        monkeypatch.delenv(rank, raising=False)
    yield folder
    # A forkserver would give this folder to the next test's children.
    multiprocessing.forkserver._forkserver._stop()
    # A domain with queued tensors or assigned variables outlives its members.
    for socket in folder.glob("*.sock"):
        run_accelctl("--runtime-dir", folder, "stop", socket.stem)
    shutil.rmtree(folder, ignore_errors=True)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    if call.when == "call":
        item.ended_early = call.excinfo is not None
    return (yield)


def pytest_terminal_summary(terminalreporter):
    """The line that scripts/run-tests.sh adds to its totals."""

    def count(*outcomes):
        return sum(len(terminalreporter.stats.get(outcome, ())) for outcome in outcomes)

    terminalreporter.write_line(
        f"suite: {count('passed')} passed, {count('failed', 'error')} failed, "
        f"{count('skipped', 'xfailed')} skipped"
    )


def wait_until_empty(context):
    """A dead member's tensors go a moment after it does, and cyclic garbage only when collected."""
    deadline = time.monotonic() + PATIENCE_SECONDS
    while (left := context.stats()["tensors"]) and time.monotonic() < deadline:
        gc.collect()
        time.sleep(0.005)
    assert left == 0, f"the test left {left} tensors in its domain"


@pytest.fixture
def ctx(request, runtime_folder):
    """A context on the domain "test", which must end without tensors and with exact counts."""
    with accel.open(DOMAIN) as context:
        yield context
        # A failure's traceback holds the test's tensors.
        if not getattr(request.node, "ended_early", True):
            wait_until_empty(context)
            check = run_accelctl("check", DOMAIN)
            assert check.returncode == 0, check.stdout + check.stderr


@pytest.fixture
def eventually():
    """eventually(condition) waits for what another process or thread does a moment later."""

    def wait(condition):
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not condition():
            assert time.monotonic() < deadline, "it did not happen"
            gc.collect()
            time.sleep(0.005)

    return wait
