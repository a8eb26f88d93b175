"""An all-reduce of float32 on one host, beside Open MPI's and PyTorch Gloo's.

All three take turns in the same processes, under mpirun, with buffers from the same pool. Open MPI
keeps to shared memory, and Gloo, which has only sockets, to the loopback interface. Open MPI's
settings are first chosen by trial, and each peer is credited with the best of its forms.
"""

import ctypes
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import accel
import harness

MPIRUN = Path(__file__).parents[2] / "scripts/mpirun-local.sh"
LARGE, SMALL = 1 << 20, 1
PASSES, CALLS = (1, 2) if harness.QUICK else (11, 20)
TRIAL_PASSES, TRIAL_CALLS = 5, 4
CORES = sorted(os.sched_getaffinity(0))
# For each kind of launch: the elements, and whether the ranks use the input and the result.
CASES = {
    "trial": [(LARGE, False)],
    "large": [(LARGE, False), (LARGE, True)],
    "small": [(SMALL, False)],
}

Settings = dict[str, str]
Step = Callable[[], Any]


def mpi_candidates() -> list[Settings]:
    """The default, each algorithm that can win, and each way through shared memory."""
    algorithms: list[Settings] = [{}]
    for name in ("recursive_doubling", "ring", "segmented_ring", "rabenseifner"):
        algorithms.append(
            {"coll_tuned_use_dynamic_rules": "1", "coll_tuned_allreduce_algorithm": name}
        )
    copying = {"btl_vader_single_copy_mechanism": "none"}
    copies = [{}, copying, {**copying, "btl_vader_max_send_size": str(128 << 10)}]
    apart = {"coll_sm_priority": "100"}  # which has shared memory of its own
    return [{**algorithm, **copy} for algorithm in algorithms for copy in copies] + [apart]


class OpenMpi:
    """Its C interface, started for one thread. accel.mpi would ask for many, which costs locks."""

    def __init__(self) -> None:
        self.library = ctypes.CDLL("libmpi.so.40", ctypes.RTLD_GLOBAL)
        self.library.MPI_Init(None, None)
        self.rest = [
            ctypes.byref(ctypes.c_char.in_dll(self.library, f"ompi_mpi_{name}"))
            for name in ("float", "op_sum", "comm_world")
        ]

    def all_reduce(self, source: Any, result: Any) -> Step:
        in_place = 1
        send = ctypes.c_void_p(in_place if source is result else source.ctypes.data)
        arguments = send, ctypes.c_void_p(result.ctypes.data), result.size, *self.rest

        def step() -> Any:
            self.library.MPI_Allreduce(*arguments)
            return result

        return step


class Rank:
    def __init__(self, context: accel.Context, folder: str, is_trial: bool) -> None:
        self.context = context
        self.mpi = OpenMpi()
        self.group = accel.mpi.group(context)
        self.passes, self.calls = (TRIAL_PASSES, TRIAL_CALLS) if is_trial else (PASSES, CALLS)
        self.torch = None if is_trial else harness.peer("torch")
        if self.torch:
            self.torch.distributed.init_process_group(
                "gloo", f"file://{folder}/gloo", rank=self.group.rank, world_size=self.group.size
            )

    def close(self) -> None:
        if self.torch:
            self.torch.distributed.destroy_process_group()
        self.group.close()
        self.mpi.library.MPI_Finalize()

    def pin(self, is_pinned: bool) -> None:
        cores = [CORES[self.group.rank % len(CORES)]] if is_pinned else CORES
        for thread in Path("/proc/self/task").iterdir():
            os.sched_setaffinity(int(thread.name), cores)

    def block(self, step: Step, calls: int, is_pinned: bool = True) -> harness.Block:
        def run() -> float:
            self.pin(is_pinned)
            step()
            started = time.perf_counter()
            for _ in range(calls):
                step()
            return float(self.group.all_reduce(time.perf_counter() - started, "max")) / calls

        return run

    def measure(self, count: int, is_used: bool) -> dict[str, float | None]:
        """With `is_used`, each rank also writes its input, and reads the whole result."""
        tensor = self.context.zeros((count,), "float32")
        source, result = (self.context.zeros((count,)).numpy(writable=True) for _ in range(2))

        def used(step: Step, array: Callable[[], Any]) -> Step:
            def whole_step() -> None:
                array().fill(1)
                assert array_of(step()).max() == self.group.size

            return whole_step if is_used else step

        def array_of(value: Any) -> Any:
            return value.numpy() if isinstance(value, accel.Tensor) else value

        steps = {
            "accel": used(
                lambda: self.group.all_reduce(tensor), lambda: tensor.numpy(writable=True)
            ),
            "Open MPI": used(self.mpi.all_reduce(source, result), lambda: source),
            "Open MPI, in place": used(self.mpi.all_reduce(source, source), lambda: source),
        }
        calls = self.calls if count == LARGE else 20 * self.calls
        blocks: dict[str, harness.Block | None] = {
            name: self.block(step, calls) for name, step in steps.items()
        }
        blocks["Gloo"] = None
        if self.torch:
            distributed, shared = self.torch.distributed, self.torch.from_numpy(source)
            step = used(lambda: distributed.all_reduce(shared) or source, lambda: source)
            blocks["Gloo"] = self.block(step, self.calls // 2)
            blocks["Gloo, unpinned"] = self.block(step, self.calls // 2, is_pinned=False)
        return harness.interleave(blocks, self.passes)


def best_of_each(medians: dict[str, float | None]) -> dict[str, float | None]:
    best: dict[str, float | None] = {}
    for form, seconds in medians.items():
        name = form.partition(",")[0]
        best[name] = min(filter(None, (best.get(name), seconds)), default=None)
    return best


def be_rank(role: str, folder: str) -> None:
    with accel.open("collectives") as context:
        rank = Rank(context, folder, is_trial=role == "trial")
        results = [best_of_each(rank.measure(*case)) for case in CASES[role]]
        if rank.group.rank == 0:
            Path(folder, "results").write_text(json.dumps(results))
        rank.close()


def launch(ranks: int, settings: Settings, role: str) -> Any:
    # Without the two thresholds, Open MPI's temporary buffer would fault in anew for every call.
    environment = {
        **os.environ,
        **{f"OMPI_MCA_{name}": value for name, value in settings.items()},
        "OMPI_MCA_mpi_yield_when_idle": str(int(ranks > len(CORES))),
        "MALLOC_MMAP_THRESHOLD_": str(32 << 20),
        "MALLOC_TRIM_THRESHOLD_": str(1 << 30),
        "GLOO_SOCKET_IFNAME": "lo",
    }
    with tempfile.TemporaryDirectory() as folder:
        program = [sys.executable, __file__, role, folder, *sys.argv[1:]]
        command = [str(MPIRUN), "--bind-to", "none", "-np", str(ranks), *program]
        subprocess.run(command, env=environment, check=True, stdin=subprocess.DEVNULL)
        return json.loads(Path(folder, "results").read_text())


def compare(ranks: int) -> None:
    settings: Settings = {}
    if not harness.QUICK:
        settings = min(
            mpi_candidates(), key=lambda each: launch(ranks, each, "trial")[0]["Open MPI"]
        )
    alone, used = launch(ranks, settings, "large")
    title = f"collectives: all-reduce, {ranks} ranks on {min(ranks, len(CORES))} cores"
    harness.report(f"{title}, 4 MiB", alone, {"Open MPI": 1, "Gloo": 1})
    harness.report(f"{title}, 4 MiB, with writing the input and reading the result", used)
    print(f"  Open MPI's settings: {settings or 'its defaults'}", flush=True)
    if not harness.QUICK:  # an algorithm that is forced for 4 MiB may be a poor one here
        harness.report(f"{title}, 4 bytes, with Open MPI's defaults", *launch(ranks, {}, "small"))


def main() -> None:
    if len(sys.argv) > 2 and sys.argv[1] in CASES:
        return be_rank(sys.argv[1], sys.argv[2])
    if (
        not shutil.which("mpirun")
        or not Path(accel.__file__).with_name("libaccel-mpi.so.0").exists()
    ):
        return harness.skip("collectives", "Open MPI is not installed")
    for ranks in (2,) if harness.QUICK else (2, 4):
        compare(ranks)
    return None


if __name__ == "__main__":
    main()
