"""Channels, contexts and tensors between processes, however those start and end."""

import concurrent.futures
import multiprocessing
import os
import random
import signal
import threading
import time
import zlib

import pytest

import accel

METHODS = ["fork", "spawn", "forkserver"]


def start(target, *arguments, method="fork"):
    child = multiprocessing.get_context(method).Process(target=target, args=arguments, daemon=True)
    child.start()
    return child


def join(child):
    child.join(30)
    assert child.exitcode == 0


def produce(tensor, ctx, tx):
    tx.send([tensor, ctx.domain])
    tx.give(ctx.tensor(2))


@pytest.mark.parametrize("method", METHODS)
def test_a_child_gets_its_arguments_and_ends_the_stream(method):
    with accel.open() as ctx:
        rx, tx = ctx.channel("c", "r"), ctx.channel("c", "w", reset=True)
        tx.send("earlier")
        child = start(produce, ctx.tensor(1), ctx, tx, method=method)
        tx.close()
        earlier, (first, domain), second = list(rx)
        assert (earlier, first.item(), domain, second.item()) == ("earlier", 1, ctx.domain, 2)
        join(child)


def leave_a_daemon_thread(tx):
    threading.Thread(target=threading.Event().wait, daemon=True).start()
    tx.send("last")


def leave_a_thread(tx):
    threading.Timer(0.05, tx.send, ["last"]).start()


def leave_an_executor(tx):
    executors.append(concurrent.futures.ThreadPoolExecutor())
    executors[0].submit(lambda: time.sleep(0.05) or tx.send("last"))


executors = []


@pytest.mark.parametrize("leave", [leave_a_daemon_thread, leave_a_thread, leave_an_executor])
def test_a_child_with_threads_ends_the_stream_when_they_have(ctx, leave):
    rx = ctx.channel("c", "r")
    with ctx.channel("c", "w") as tx:
        child = start(leave, tx)
    join(child)
    assert list(rx) == ["last"]


def check_value(rx):
    assert rx.recv(10) == "left behind"


def test_an_anonymous_domain_waits_for_a_spawned_child():
    with accel.open() as ctx, ctx.channel("c", "rw") as channel:
        channel.send("left behind")
        child = start(check_value, channel, method="spawn")
    join(child)


class Fatal:
    def __reduce__(self):
        return os._exit, (3,)


@pytest.mark.parametrize("method", ["spawn", "forkserver"])
def test_a_child_that_dies_before_it_opens_ends_the_stream(ctx, method):
    rx = ctx.channel("c", "r")
    with ctx.channel("c", "w") as tx:
        child = start(print, Fatal(), tx, method=method)
    with pytest.raises(EOFError):
        rx.recv(30)
    child.join()
    assert child.exitcode == 3


def test_a_killed_sender_is_an_error_after_its_messages(ctx):
    def send_and_die():
        tx = ctx.channel("c", "w")
        tx.send("last words")
        os.kill(os.getpid(), signal.SIGKILL)

    rx = ctx.channel("c", "r")
    start(send_and_die).join()
    assert next(rx) == "last words"
    with pytest.raises(accel.PeerDiedError):
        list(rx)
    assert issubclass(accel.PeerDiedError, EOFError)


def test_a_tensor_outlives_its_sender_and_its_forwarder(ctx, eventually):
    data = random.Random(1).randbytes(100_000)
    join(start(lambda: ctx.channel("ab", "w").give(ctx.tensor(data))))
    join(start(lambda: ctx.channel("bc", "w").give(ctx.channel("ab", "r").recv(10))))
    tensor = ctx.channel("bc", "r").recv(10)
    assert tensor.tobytes() == data
    del tensor
    eventually(lambda: ctx.stats()["tensors"] == 0)


def test_views_need_no_particular_daemon(ctx, eventually):
    tensor, first_daemon = ctx.tensor([1, 2]), ctx.stats()["daemon_pid"]
    os.kill(first_daemon, signal.SIGKILL)
    eventually(lambda: ctx.stats()["daemon_pid"] != first_daemon)
    assert tensor.numpy().tolist() == [1, 2]


def test_a_forked_child_has_values_of_its_own(ctx):
    held = {"tensor": ctx.tensor([1, 2])}
    held["view"] = held["tensor"].numpy()

    def read_write_and_release():
        held["tensor"].numpy(writable=True)[0] = 9
        assert (held["tensor"].tolist(), held["view"].tolist()) == ([9, 2], [1, 2])
        held.clear()

    join(start(read_write_and_release))
    assert held["tensor"].tolist() == held["view"].tolist() == [1, 2]


def test_a_dead_parent_is_noticed_while_its_child_lives(ctx):
    def parent():
        inherited = ctx.tensor([1, 2]).numpy()
        _own = ctx.channel("parent", "w")
        if os.fork() == 0:
            _own.close()
            ctx.channel("from child", "w").send("closed")
            ctx.channel("go", "r").recv(30)
            ctx.channel("from child", "w").send(inherited.tolist())
            os._exit(0)
        signal.pause()

    rx, from_child = ctx.channel("parent", "r"), ctx.channel("from child", "r", keep_open=True)
    process = start(parent)
    assert from_child.recv(30) == "closed"
    process.kill()
    with pytest.raises(accel.PeerDiedError):
        rx.recv(30)
    ctx.channel("go", "w").send(None)
    assert from_child.recv(30) == [1, 2]
    process.join()


def test_a_writable_view_that_crosses_a_fork_changes_nothing_that_was_sent(ctx):
    channel, tensor = ctx.channel("c", "rw"), ctx.tensor([1, 2])
    views = [tensor.numpy(writable=True)]

    def drop_the_view_and_give():
        views.clear()
        channel.give(tensor)

    join(start(drop_the_view_and_give))
    views[0][0] = 9
    assert channel.recv(10).tolist() == [1, 2]


def test_a_child_can_close_what_its_parents_thread_waits_on(ctx):
    channel = ctx.channel("c", "rw")
    waiter = threading.Thread(target=channel.recv)
    waiter.start()
    time.sleep(0.01)

    def close():
        descriptor = channel.fileno()
        channel.close()
        assert not os.path.exists(f"/proc/self/fd/{descriptor}")

    join(start(close))
    channel.send(None)
    waiter.join()


def test_no_wake_up_is_lost_near_the_sleep_threshold(ctx):
    """ACCEL_TEST_MESSAGES=1000000 makes a long run of it."""
    count = int(os.environ.get("ACCEL_TEST_MESSAGES", "20000"))

    def send():
        rng = random.Random(7)
        tx = ctx.channel("c", "w")
        for number in range(count):
            body = rng.randbytes(rng.randrange(64))
            tx.send((number, body, zlib.crc32(body)))
            until = time.perf_counter() + rng.choice([0, 0, 0, 8e-6, 10e-6, 12e-6])
            while time.perf_counter() < until:
                pass
            if number % 1000 == 0:
                os.kill(os.getppid(), signal.SIGUSR1)

    def interrupt(*_):
        if waiting:
            waiting.clear()
            raise InterruptedError

    def receive_all():
        # No bytecode runs between a receive and its append, so a raise cannot come between them.
        while True:
            try:
                waiting.append(True)
                received.extend(rx)
                waiting.clear()
                return
            except InterruptedError:
                pass

    rx = ctx.channel("c", "r", capacity=4, spin=10e-6)
    received, waiting = [], []
    previous = signal.signal(signal.SIGUSR1, interrupt)
    try:
        child = start(send)
        receive_all()
        join(child)
    finally:
        signal.signal(signal.SIGUSR1, previous)
    assert [number for number, _, _ in received] == list(range(count))
    assert all(zlib.crc32(body) == checksum for _, body, checksum in received)
