"""A call that waits for the daemon lets the program's other threads run."""

import contextlib
import os
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest


@contextlib.contextmanager
def stopped(pid):
    """Another process resumes it, and in the end does so even if no thread here can run."""
    command = ["bash", "-c", 'read -rt 60; kill -CONT "$0"', str(pid)]
    with subprocess.Popen(command, stdin=subprocess.PIPE):
        os.kill(pid, signal.SIGSTOP)
        while ") T " not in Path(f"/proc/{pid}/stat").read_text():
            time.sleep(0.001)
        yield


def dropping(handle):
    return [handle].clear


CALLS = {
    "Channel.close": lambda ctx: ctx.channel("c", "r").close,
    "del Channel": lambda ctx: dropping(ctx.channel("c", "r")),
    "Channel.fileno": lambda ctx: ctx.channel("c", "r").fileno,
    "Variable.close": lambda ctx: ctx.variable("v").close,
    "Server.close": lambda ctx: ctx.server("s").close,
    "Server.fileno": lambda ctx: ctx.server("s").fileno,
    "Client.close": lambda ctx: ctx.client("s").close,
    "Client.fileno": lambda ctx: ctx.client("s").fileno,
    "Group.close": lambda ctx: ctx.group("g", 0, 1).close,
    "OpServer.close": lambda ctx: ctx.serve_ops().close,
}


@pytest.mark.parametrize("name", CALLS)
def test_other_threads_run_meanwhile(ctx, name):
    thread = threading.Thread(target=CALLS[name](ctx))
    with stopped(ctx.stats()["daemon_pid"]):
        thread.start()
        thread.join(0.01)
        assert thread.is_alive()
    thread.join()


@pytest.mark.parametrize("kind", ["channel", "client", "server"])
def test_no_descriptor_comes_of_a_handle_that_is_closed_meanwhile(ctx, kind):
    handle = ctx.channel("c", "r") if kind == "channel" else getattr(ctx, kind)("s")
    with ThreadPoolExecutor() as pool, stopped(ctx.stats()["daemon_pid"]):
        descriptor = pool.submit(handle.fileno)
        time.sleep(0.05)
        pool.submit(handle.close)
        while not handle.closed:
            time.sleep(0.001)
    with pytest.raises(ValueError, match="is closed"):
        descriptor.result()


EXIT_WHILE_CLOSING = """
import multiprocessing, sys, threading, accel

def work():
    ctx = accel.open("test")
    channel = ctx.channel("c", "w")
    channel.send(ctx.zeros(1))
    print(flush=True)
    sys.__stdin__.readline()
    for call in (ctx.stats, channel.close):  # The first keeps the second from reaching the daemon.
        thread = threading.Thread(target=call, daemon=True)
        thread.start()
        thread.join(0.05)
    print(flush=True)

if sys.argv[1] == "main":
    work()
else:
    sys.stdin = None  # or the child would close it
    multiprocessing.get_context("fork").Process(target=work).start()
"""


@pytest.mark.parametrize("where", ["main", "forked"])
def test_an_exit_lets_a_daemon_thread_finish_closing(ctx, where):
    receiver = ctx.channel("c", "r")
    command = [sys.executable, "-c", EXIT_WHILE_CLOSING, where]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as sender:
        sender.stdout.readline()
        with stopped(ctx.stats()["daemon_pid"]):
            os.write(sender.stdin.fileno(), b"\n")
            sender.stdout.readline()
            with contextlib.suppress(subprocess.TimeoutExpired):
                sender.wait(0.2)
    assert len(list(receiver)) == 1  # A death would raise.
