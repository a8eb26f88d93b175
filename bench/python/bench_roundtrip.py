"""A new 4 KiB tensor's round trip to another process.

Every contender starts by copying the same 4 KiB into a buffer to send. The last two carry bare
bytes and not tensors, and shared_memory has one fixed buffer that nobody owns.
"""

import ctypes
import multiprocessing
import os
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from multiprocessing.shared_memory import SharedMemory
from typing import Any

import accel.multiprocessing
from echo import Step, over_queues, ready, round_trips
from harness import QUICK, Block, interleave, peer, report

BYTES = 4096
FAST, SLOW, PASSES = (20, 3, 2) if QUICK else (2000, 100, 15)
QUEUES = DROP_IN, TORCH, TUNED = (
    "accel.multiprocessing.Queue",
    "torch.multiprocessing.Queue",
    "torch, SimpleQueue and file_system",
)


def over_channels() -> AbstractContextManager[Block]:
    context, source = accel.open(), memoryview(bytearray(BYTES)).cast("f")
    there, back = context.channel("there", "rw"), context.channel("back", "rw")

    def ask() -> None:
        there.give(context.tensor(source))
        back.recv()

    return round_trips(ready(ask), ready(lambda: back.give(there.recv())), FAST)


@contextmanager
def over_shared_memory() -> Iterator[Block]:
    memory, source = SharedMemory(create=True, size=BYTES), bytes(BYTES)
    there, back = multiprocessing.Semaphore(0), multiprocessing.Semaphore(0)
    buffer = memory.buf
    assert buffer is not None

    def ask() -> None:
        buffer[:] = source
        there.release()
        back.acquire()

    def answer() -> None:
        there.acquire()
        back.release()

    try:
        with round_trips(ready(ask), ready(answer), FAST) as block:
            yield block
    finally:
        memory.close()
        memory.unlink()


def over_iceoryx2(iox: Any) -> AbstractContextManager[Block]:
    """Both sides poll, its fastest way. A sample cannot be sent on, so the child copies it."""
    iox.set_log_level(iox.LogLevel.Error)
    prefix, source = f"accel-bench/{os.getpid()}", bytes(BYTES)

    class Payload(ctypes.Structure):
        _fields_ = (("data", ctypes.c_uint8 * BYTES),)

    @contextmanager
    def side(outgoing: str, incoming: str, asks: bool) -> Iterator[Step]:
        node = iox.NodeBuilder.new().create(iox.ServiceType.Ipc)
        builders = (
            node.service_builder(iox.ServiceName.new(f"{prefix}/{name}"))
            for name in (outgoing, incoming)
        )
        services = [builder.publish_subscribe(Payload).open_or_create() for builder in builders]
        publisher = services[0].publisher_builder().create()
        subscriber = services[1].subscriber_builder().create()

        def send(data: Any) -> None:
            sample = publisher.loan_uninit()
            ctypes.memmove(sample.payload_ptr, data, BYTES)
            sample.assume_init().send()

        def receive() -> Any:
            while (sample := subscriber.receive()) is None:
                pass
            return sample

        def ask() -> None:
            send(source)
            receive()

        def answer() -> None:
            sample = receive()
            send(sample.payload_ptr)

        yield ask if asks else answer
        publisher.delete()
        subscriber.delete()

    return round_trips(
        lambda: side("there", "back", True), lambda: side("back", "there", False), FAST
    )


@contextmanager
def over_named_files(torch: Any, make_tensor: Callable[[], Any]) -> Iterator[Block]:
    """torch at its fastest: no feeder thread, and no connection to pass each descriptor."""
    default = torch.multiprocessing.get_sharing_strategy()
    choose = torch.multiprocessing.set_sharing_strategy

    def block() -> float:
        choose("file_system")
        seconds = trips()
        choose(default)
        return seconds

    choose("file_system")  # for the child
    with over_queues(torch.multiprocessing.SimpleQueue, make_tensor, SLOW) as trips:
        choose(default)
        yield block


def main() -> None:
    torch, iceoryx2 = peer("torch"), peer("iceoryx2")
    with ExitStack() as stack:
        start = stack.enter_context
        blocks: dict[str, Block | None] = {"accel channels": start(over_channels())}
        blocks |= dict.fromkeys(QUEUES)
        if torch:
            new = torch.zeros(BYTES // 4).clone
            blocks[DROP_IN] = start(over_queues(accel.multiprocessing.Queue, new, FAST))
            blocks[TORCH] = start(over_queues(torch.multiprocessing.Queue, new, SLOW))
            blocks[TUNED] = start(over_named_files(torch, new))
        blocks["shared_memory and semaphores"] = start(over_shared_memory())
        blocks["iceoryx2"] = iceoryx2 and start(over_iceoryx2(iceoryx2))
        medians = interleave(blocks, PASSES)
    report("roundtrip: a 4 KiB tensor", medians, {TORCH: 300})
    if torch:
        drop_in = {name: medians[name] for name in QUEUES}
        report("roundtrip: the same, from the drop-in queue", drop_in, {TORCH: 20})


if __name__ == "__main__":
    main()
