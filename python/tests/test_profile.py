"""accel.profile(), and ACCEL_PROFILE in a program that knows nothing of it."""

import gc
import json
import os
import pickle
import subprocess
import sys
import threading

import pytest

import accel
import accel.multiprocessing

LARGE = 1 << 18  # elements, for which an op releases the GIL


def here():
    return sys._getframe(1).f_lineno


def copies(profile):
    rows = profile.snapshot().rows
    return {(row.reason, row.line, row.copied_bytes) for row in rows if row.copies}


@pytest.mark.parametrize("length", [256, LARGE])
def test_a_leak_is_named_with_its_line(ctx, length):
    x, history = ctx.zeros(length), []
    with accel.profile() as profile:
        history.append(x + 1)
        before = profile.snapshot()
        for _ in range(3):
            y, line = x * x, here()
            history.append(y)
            history.append(y.share())
            del y
            _ = (x - x).shape
        growth = profile.snapshot() - before
    worst = growth.rows[0]
    assert (worst.file, worst.line, worst.op) == (__file__, line, "mul")
    assert worst.function == "test_a_leak_is_named_with_its_line"
    assert worst.live_bytes == growth.total.live_bytes == 3 * 4 * length
    assert growth.total.live_tensors == 6
    assert f"test_profile.py:{line} in test_a_leak" in str(growth)
    assert json.loads(growth.json())["rows"][0] == vars(worst)


def test_hidden_copies_are_named_with_their_lines(ctx):
    numpy = pytest.importorskip("numpy")
    array = numpy.zeros(8, "float32")
    with accel.profile() as profile, ctx.channel("c", "rw") as channel:
        x = ctx.tensor(array)
        kept = x.share()
        x[0], written = 1, here()
        view = x.numpy(writable=True)
        sent = channel.send(x) or here()
        del view
        channel.send(x)
        foreign = channel.send({"a": array}) or here()
        _, operand = x + array, here()
        _ = x + 1.5, x[2:4], x.copy(), kept.numpy()
        for _ in range(3):
            channel.recv()
    assert copies(profile) == {
        ("copy-on-write", written, 32),
        ("writable view", sent, 32),
        ("foreign array", foreign, 32),
        ("foreign array", operand, 32),
    }


def test_masks_pickles_and_old_consumers_cause_copies(ctx):
    x = ctx.zeros(8)
    kept, mask = x.share(), x > 0
    with accel.profile() as profile:
        _, masked = x[mask], here()
        _, pickled = pickle.dumps(x), here()
        _, lent = kept.__dlpack__(), here()
    assert copies(profile) == {
        ("indices", masked, 8),
        ("pickle", pickled, 32),
        ("old DLPack", lent, 32),
    }


def test_the_packages_own_frames_are_passed_over():
    numpy = pytest.importorskip("numpy")
    queue = accel.multiprocessing.Queue()
    with accel.profile() as profile:
        line = queue.put([numpy.zeros(8)]) or here()
        queue.get()
    queue.close()
    assert copies(profile) == {("queue", line, 64)}
    assert {row.file for row in profile.snapshot().rows} == {__file__}


def test_a_backward_function_has_lines_of_its_own(ctx):
    lines = {}

    @accel.custom_gradient
    def twice(x):
        def backward(g):
            result, lines["backward"] = -g, here()
            return result

        return x * 2, backward

    x = ctx.zeros(LARGE)
    with accel.profile() as profile:
        with accel.Tape() as tape:
            tape.watch(x)
            y = twice(x).sum()
        _, lines["gradient"] = tape.gradient(y, x), here()
    timed = {row.op: row.line for row in profile.snapshot().rows if row.time_ns > 0}
    assert timed["neg"] == lines["backward"]
    assert timed["tape_gradient"] == lines["gradient"]


def test_each_thread_has_its_own_line(ctx):
    received = []

    def receive():
        received.append((channel.recv(timeout=60), here()))

    with accel.profile() as profile, ctx.channel("c", "rw") as channel:
        thread = threading.Thread(target=receive)
        thread.start()
        channel.give(ctx.zeros(64))
        thread.join()
    # By its handle, since the block stays with zeros() if it arrives before give() has returned.
    (row,) = (row for row in profile.snapshot().rows if row.live_tensors)
    assert (row.op, row.function, row.line) == ("recv", "receive", received.pop()[1])


def test_a_file_whose_name_is_no_unicode(ctx):
    with accel.profile() as profile:
        _kept = eval(compile("ctx.zeros(4)", "\udcff\x1b.py", "eval"))
    assert profile.snapshot().rows[0].file == "\ufffd\x1b.py"
    assert "\\xff\\x1b.py:1" in str(profile)


def test_a_snapshot_outlives_its_profile(ctx, tmp_path):
    profile = accel.profile(timeline_events=2)
    _kept = [-ctx.zeros(4) for _ in range(5)]
    snapshot = profile.snapshot()
    profile.save_timeline(tmp_path / "trace.json")
    del profile
    gc.collect()
    assert snapshot.total.live_tensors == 5
    assert not (snapshot - snapshot).rows
    assert len(json.loads((tmp_path / "trace.json").read_text())["traceEvents"]) == 3


def test_bad_arguments(tmp_path):
    with pytest.raises(FileNotFoundError, match="cannot make the folder"):
        accel.profile(tmp_path / "no" / "such")
    with pytest.raises(ValueError, match="timeline_events"):
        accel.profile(timeline_events=-1)
    with pytest.raises(ValueError, match="null byte"):
        accel.profile("a\0b")
    with pytest.raises(FileNotFoundError, match=r"no \.events files"):
        accel.merge_timelines(tmp_path, tmp_path / "trace.json")


PROGRAM = """\
import multiprocessing, accel
ctx = accel.open()
channel = ctx.channel("c", "rw")
def produce():
    channel.give(ctx.zeros(1024))
if __name__ == "__main__":
    child = multiprocessing.get_context("fork").Process(target=produce)
    child.start()
    leaked = channel.recv(timeout=60)
    child.join()
    print(child.pid)
"""


def run_profiled(script, folder):
    script.write_text(PROGRAM)
    environment = {**os.environ, "ACCEL_PROFILE": str(folder)}
    return subprocess.run(
        [sys.executable, script], env=environment, capture_output=True, text=True, check=True
    )


def test_an_unmodified_program_leaves_reports_and_a_timeline(tmp_path):
    script, folder = tmp_path / "program.py", tmp_path / "out"
    child = int(run_profiled(script, folder).stdout)
    reports = {r["pid"]: r for r in (json.loads(p.read_text()) for p in folder.glob("*.json"))}
    assert reports.pop(child)["total"]["allocated_bytes"] == 4096
    (parent,) = reports.values()
    worst = parent["rows"][0]
    assert (worst["file"], worst["line"], worst["live_bytes"]) == (str(script), 9, 4096)

    accel.merge_timelines(folder, tmp_path / "trace.json")
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    ends = [(event["ph"], event["pid"]) for event in events if event["name"] == "message"]
    assert ends == [("s", child), ("f", parent["pid"])]


def test_a_folder_that_cannot_be_made_is_a_warning(tmp_path):
    run = run_profiled(tmp_path / "program.py", tmp_path / "no" / "such")
    assert "RuntimeWarning: accel cannot profile" in run.stderr
    assert "cannot make the folder" in run.stderr
