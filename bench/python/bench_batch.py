"""A 37 MiB batch's round trip through the drop-in queue and through torch's, filling included.

accel's put() copies, so the sender refills one buffer. torch's shares the tensor with the receiver,
so each batch needs a new one.
"""

import accel.multiprocessing
from echo import over_queues
from harness import QUICK, interleave, peer, report, skip

TITLE = "Round trip of a 37 MiB batch"
SHAPE = (64, 3, 224, 224)
COUNT, PASSES = (1, 1) if QUICK else (5, 11)


def main() -> None:
    if not (torch := peer("torch")):
        skip(TITLE, "torch is not installed")
        return
    buffer = torch.empty(SHAPE)
    with (
        over_queues(accel.multiprocessing.Queue, lambda: buffer.fill_(1), COUNT) as ours,
        over_queues(torch.multiprocessing.Queue, lambda: torch.ones(SHAPE), COUNT) as theirs,
    ):
        blocks = {"accel.multiprocessing.Queue": ours, "torch.multiprocessing.Queue": theirs}
        report(TITLE, interleave(blocks, PASSES), {"torch.multiprocessing.Queue": 5})


if __name__ == "__main__":
    main()
