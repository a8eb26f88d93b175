"""A call that waits for the daemon lets the program's other threads run."""

import contextlib
import os
import signal
import subprocess
import threading
import time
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
