"""accel.multiprocessing, without torch: the children that these tests spawn start quickly."""

import concurrent.futures
import dataclasses
import gc
import multiprocessing
import os
import pickle
import queue
import random
import signal
import subprocess
import sys
import threading
import time

import pytest

import accel
import accel.multiprocessing as mp
from accel.multiprocessing import _queues

np = pytest.importorskip("numpy")

PATIENCE = 60
START_METHODS = ["fork", "spawn", "forkserver"]
fork = mp.get_context("fork")


@dataclasses.dataclass
class Box:
    content: object


def start(target, *args, method="fork"):
    process = mp.get_context(method).Process(target=target, args=args, daemon=True)
    process.start()
    return process


def finish(*processes):
    for process in processes:
        process.join(PATIENCE)
        assert process.exitcode == 0


def through(obj):
    q = mp.Queue()
    q.put(obj)
    return q.get_nowait()


def echo(requests, replies):
    for item in iter(requests.get, None):
        replies.put(item)


def put_all(q, items):
    for item in items:
        q.put(item)


@pytest.fixture
def short_ring(monkeypatch):
    monkeypatch.setattr(_queues, "_UNBOUNDED_CAPACITY", 4)


@pytest.mark.parametrize("method", START_METHODS)
def test_round_trip(method):
    context = mp.get_context(method)
    requests, replies = context.Queue(), context.SimpleQueue()
    child = start(echo, requests, replies, method=method)
    requests.put(Box({"x": np.arange(6.0).reshape(2, 3), "id": (7, "seven")}))
    requests.put(None)
    finish(child)
    content = replies.get().content
    assert content["id"] == (7, "seven")
    assert content["x"].tolist() == [[0, 1, 2], [3, 4, 5]]
    assert replies.empty()


@pytest.mark.parametrize(
    "array",
    [
        np.arange(12, dtype="float32").reshape(3, 4),
        np.asfortranarray(np.arange(12).reshape(3, 4)),
        np.arange(24).reshape(2, 3, 4)[::-1, 1:, ::2],
        np.broadcast_to(np.arange(3), (2, 3)),
        np.array(2.5),
        np.zeros((0, 3)),
        np.ones((1,) * 20),
        np.arange(4, dtype=">i4"),
        np.arange(4, dtype=np.longdouble),
        np.array(["a", "bc"]),
        np.array(["2001-02-03"], "datetime64[D]"),
        np.array([(1, 2.0)], [("a", "i1"), ("b", "f8")]),
        np.array([{"a": 1}, None]),
        np.ma.masked_less(np.arange(4), 2),
        np.frombuffer(b"read-only", "uint8"),
    ],
    ids=lambda array: f"{array.dtype}-{array.ndim}",
)
def test_an_array_arrives_as_it_was_put_and_writable(array):
    got = through([array])[0]
    assert (type(got), got.dtype, got.shape) == (type(array), array.dtype, array.shape)
    assert got.tolist() == array.tolist()
    assert got.flags.fnc == array.flags.fnc
    assert got.flags.writeable


def test_an_array_is_copied_by_put_and_then_stays_in_the_domain():
    q = mp.Queue()
    array = np.ones(1 << 20, "uint8")
    q.put(Box(array))
    array[:] = 2
    got = q.get().content
    assert (got == 1).all()
    assert q.context.stats()["tensors"] == 1
    del got
    assert q.context.stats()["tensors"] == 0


def test_an_accel_tensor_of_any_domain_arrives_as_a_copy(ctx):
    tensor = ctx.tensor([1, 2, 3])
    got = through({"t": tensor})["t"]
    assert isinstance(got, accel.Tensor)
    got.numpy(writable=True)[0] = 9
    assert (got.numpy().tolist(), tensor.numpy().tolist()) == ([9, 2, 3], [1, 2, 3])


def test_identity_cycles_and_other_buffers_survive():
    array = np.arange(3)
    loop = [array, pickle.PickleBuffer(b"in band"), array, np.arange(2)]
    loop.append(loop)
    got = through(loop)
    assert got[0] is got[2]
    assert got[4] is got
    assert (got[0].tolist(), got[1], got[3].tolist()) == ([0, 1, 2], b"in band", [0, 1])


def random_object(rng, depth):
    kind = rng.randrange(7 if depth else 3)
    if kind == 0:
        return rng.choice([None, "text", b"", 1 << 70, 0.5, frozenset({1})])
    if kind < 3:
        shape = [rng.randrange(4) for _ in range(rng.randrange(4))]
        values = np.arange(np.prod(shape, dtype=int)) + rng.randrange(100)
        return values.astype(rng.choice(["u1", "i8", "f2", "c8"])).reshape(shape).T
    items = [random_object(rng, depth - 1) for _ in range(rng.randrange(4))]
    return [items, tuple(items), dict(enumerate(items)), Box(items)][kind - 3]


def test_random_objects_arrive_unchanged():
    rng, q = random.Random(5), mp.Queue()
    for _ in range(300):
        obj = random_object(rng, 3)
        q.put(obj)
        assert repr(q.get()) == repr(obj)
    assert q.context.stats()["tensors"] == 0


def test_a_connection_travels_and_a_refused_one_is_closed():
    q = mp.Queue(1)
    near, far = mp.Pipe()
    q.put(far)
    with pytest.raises(queue.Full):
        q.put_nowait(far)
    far.close()
    with q.get() as got:
        got.send("hello")
    assert near.recv() == "hello"
    assert near.poll(PATIENCE)
    with pytest.raises(EOFError):
        near.recv()


def test_what_cannot_be_pickled_raises_in_put_and_queues_nothing():
    q = mp.Queue()
    with pytest.raises(TypeError, match="lock"):
        q.put([np.ones(3), threading.Lock()])
    gc.collect()
    assert q.empty()
    assert q.context.stats()["tensors"] == 0


@pytest.mark.parametrize("maxsize", [1, 3])
def test_bounds_and_timeouts(maxsize):
    q = mp.Queue(maxsize)
    for attempt in (q.get_nowait, lambda: q.get(timeout=0.01), lambda: q.get(timeout=-1)):
        with pytest.raises(queue.Empty):
            attempt()
    for count in range(maxsize):
        assert (q.qsize(), q.empty(), q.full()) == (count, count == 0, False)
        q.put_nowait(count)
    assert q.full()
    for options in ({"block": False}, {"timeout": 0.01}, {"timeout": -1}):
        with pytest.raises(queue.Full):
            q.put("more", **options)
    child = start(put_all, q, ["waited"])
    assert [q.get() for _ in range(maxsize + 1)] == [*range(maxsize), "waited"]
    finish(child)


def test_there_is_no_end_of_stream_but_a_closed_queue_refuses():
    q = mp.Queue()
    finish(start(put_all, q, []))
    with pytest.raises(queue.Empty):
        q.get(timeout=0.01)
    q.close()
    q.join_thread()
    for attempt in (q.get, lambda: q.put(1)):
        with pytest.raises(ValueError, match="is closed"):
            attempt()
    with pytest.raises(RuntimeError, match="inheritance"):
        pickle.dumps(q)


def test_an_unbounded_queue_takes_more_than_its_ring():
    q, count = mp.Queue(), _queues._UNBOUNDED_CAPACITY + 1000
    for number in range(count):
        q.put_nowait(number)
    assert (q.qsize(), q.full()) == (count, False)
    assert [q.get(timeout=PATIENCE) for _ in range(count)] == list(range(count))


@pytest.mark.usefixtures("short_ring")
def test_senders_that_exit_with_a_backlog_lose_nothing_and_keep_their_order():
    q = mp.Queue()
    put_all(q, [("parent", n) for n in range(500)])  # which the children must not send again
    children = [start(put_all, q, [(name, n) for n in range(500)]) for name in "ab"]
    got = [q.get(timeout=PATIENCE) for _ in range(1500)]
    finish(*children)
    for sender in ("parent", "a", "b"):
        assert [n for name, n in got if name == sender] == list(range(500))
    assert q.empty()


@pytest.mark.usefixtures("short_ring")
def test_cancel_join_thread_lets_a_sender_exit_with_a_backlog():
    def send(q):
        put_all(q, range(10))
        q.cancel_join_thread()

    q = mp.Queue()
    finish(start(send, q))
    assert q.qsize() == 4


def test_an_item_outlives_a_killed_sender():
    def send(q):
        q.put(np.arange(5))
        os.kill(os.getpid(), signal.SIGKILL)

    q = mp.Queue()
    start(send, q).join()
    assert q.get_nowait().tolist() == [0, 1, 2, 3, 4]


@pytest.mark.parametrize("maxsize", [0, 2])
def test_killed_users_block_nobody_and_leak_nothing(maxsize, eventually):
    def churn(q, ready):
        ready.put(None)
        while True:
            q.put([np.full(1000, 7), np.full(10, 7)])
            assert all((array == 7).all() for array in q.get())

    q, ready, rng = mp.Queue(maxsize), mp.Queue(), random.Random(1)
    for _ in range(10):
        victims = [start(churn, q, ready) for _ in range(2)]
        for _ in victims:
            ready.get(timeout=PATIENCE)
        time.sleep(rng.random() / 200)
        for victim in victims:
            victim.kill()
            victim.join()
            assert victim.exitcode == -signal.SIGKILL
        while not q.empty():
            q.get_nowait()
        q.put_nowait("alive")
        assert q.get_nowait() == "alive"
    eventually(lambda: q.context.stats()["tensors"] == 0)


@pytest.mark.usefixtures("short_ring")
def test_unread_items_go_with_the_last_holder(eventually):
    def hold(q, commands):
        commands.get()
        assert q.get().tolist() == [0, 0]
        os.kill(os.getpid(), signal.SIGKILL)

    q, commands = mp.JoinableQueue(), mp.Queue()
    put_all(q, [np.zeros(2)] * 100)
    child = start(hold, q, commands)
    del q
    time.sleep(0.02)
    commands.put("the child is the only holder now")
    child.join(PATIENCE)
    assert child.exitcode == -signal.SIGKILL
    stats = commands.context.stats
    eventually(lambda: (stats()["tensors"], stats()["channels"], stats()["variables"]) == (0, 1, 0))


def test_a_new_queue_works_after_the_domain_was_stopped(accelctl):
    old = mp.Queue()
    assert accelctl("stop", old.context.domain).returncode == 0
    assert through(1) == 1


def work(tasks, results):
    while True:
        results.put(tasks.get() ** 2)
        tasks.task_done()


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_join_waits_for_every_task(method):
    tasks, results = mp.JoinableQueue(8), mp.Queue()
    tasks.join()
    workers = [start(work, tasks, results, method=method) for _ in range(2)]
    put_all(tasks, range(100))
    tasks.join()
    assert sorted(results.get_nowait() for _ in range(100)) == [n * n for n in range(100)]
    with pytest.raises(ValueError, match="too many times"):
        tasks.task_done()
    for worker in workers:
        worker.kill()
        worker.join()


def test_a_refused_put_is_no_task():
    tasks = mp.JoinableQueue(1)
    tasks.put(1)
    with pytest.raises(queue.Full):
        tasks.put_nowait(2)
    tasks.task_done()
    with pytest.raises(ValueError, match="too many times"):
        tasks.task_done()


def test_the_rest_of_multiprocessing_is_there():
    assert set(multiprocessing.__all__) <= set(mp.__all__)
    assert mp.Process is multiprocessing.Process
    assert mp.shared_memory.SharedMemory
    assert not hasattr(mp, "nothing")
    assert mp.get_context("spawn").get_context("fork").get_start_method() == "fork"
    with fork.Lock(), fork.Pool(2) as pool, fork.Manager() as manager:
        assert pool.map(abs, [-1, -2]) == [1, 2]
        assert manager.list([1])[0] == 1


def test_an_executor_gets_its_results_and_notices_a_death():
    with concurrent.futures.ProcessPoolExecutor(2, fork) as executor:
        assert [array.sum() for array in executor.map(np.ones, range(20))] == list(range(20))
        with pytest.raises(concurrent.futures.BrokenExecutor):
            executor.submit(os._exit, 1).result(PATIENCE)


def test_it_needs_neither_numpy_nor_torch():
    program = """
import sys
sys.modules["numpy"] = sys.modules["torch"] = None
import accel
q = accel.multiprocessing.Queue()
q.put({"t": q.context.tensor([1, 2]), "set": {3}})
got = q.get()
assert got["t"].shape == (2,) and got["set"] == {3}
"""
    subprocess.run([sys.executable, "-c", program], check=True, timeout=PATIENCE)
