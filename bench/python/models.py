"""Drives accel-models, the C program that runs the examples' models. See bench/models/models.h."""

import contextlib
import os
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import harness

GPT2 = "openai-community/gpt2"

THREAD_COUNTS = range(1, min(2, len(os.sched_getaffinity(0))) + 1)


class Models:
    """One process, in a new domain or in the one named. It ends with the `with` block."""

    def __init__(self, domain: str | None = None, first_command: str | None = None) -> None:
        """A first command is sent while the program starts, and answer() gives its answer."""
        program = Path(os.environ["BUILD"], "bench", "accel-models")
        command = [str(program), domain] if domain else [str(program)]
        pipe = subprocess.PIPE
        if libraries := os.environ.get("MODELS_LIBRARY_PATH"):  # where cuBLAS is
            command = ["env", f"LD_LIBRARY_PATH={libraries}", *command]
        self.process = subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True, bufsize=1)
        if first_command:
            self.tell(first_command)
        self.domain = self.answer()

    def __enter__(self) -> "Models":
        return self

    def __exit__(self, *_: object) -> None:
        self.process.communicate()

    def tell(self, command: str, argument: object = "") -> None:
        print(command, argument, file=self.process.stdin)

    def answer(self) -> str:
        assert self.process.stdout
        line: str = self.process.stdout.readline()
        if not line:
            raise SystemExit(f"accel-models ended with status {self.process.wait()}")
        return line.strip()

    def ask(self, command: str, argument: object = "") -> list[float]:
        self.tell(command, argument)
        return [float(word) for word in self.answer().split()]


def after_a_pause(block: harness.Block) -> harness.Block:
    """Lets the last contender's threads, which spin for a while, go to sleep first."""

    def paused() -> float:
        time.sleep(0.001 if harness.QUICK else 0.05)
        return block()

    return paused


def fetch_gpt2() -> Path | None:
    hub = harness.peer("huggingface_hub")
    if hub is None:
        return None
    try:
        return Path(
            hub.snapshot_download(GPT2, allow_patterns=["config.json", "model.safetensors"])
        )
    except OSError:
        return None


@contextlib.contextmanager
def published_gpt2(models: Models) -> Iterator[tuple[Path, float] | None]:
    """Publishes the weights, and gives their file and size; None if they cannot be had."""
    if harness.QUICK:
        with tempfile.TemporaryDirectory() as scratch:
            path = Path(scratch, "model.safetensors")
            yield path, models.ask("invent", path)[0]
    elif folder := fetch_gpt2():
        path = folder / "model.safetensors"
        yield path, models.ask("publish", path)[0]
    else:
        yield None
