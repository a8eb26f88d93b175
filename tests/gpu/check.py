"""Runs all that needs a real GPU, and writes a one-page report. See docs/gpu.md.

Usage: check.py BUILD [--rehearse | --rehearse-all]

A rehearsal runs on the simulated driver, and times nothing. The first kind runs one suite only.
"""

import ctypes
import os
import re
import shutil
import signal
import subprocess
import sys
import sysconfig
import tempfile
import time
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BENCHMARKS = ("handoff", "upload", "launch", "training")

# Seconds for each stage. With the benchmarks' four, they add up to 460.
PROBE, EXTENSION, QUESTIONS, SUITES, BENCHMARK, CLEANING = 20, 45, 60, 185, 35, 10
REHEARSING_ALL = 1800
MOST_FAILURES_SHOWN = 6


@dataclass
class Outcome:
    name: str
    status: int | None  # None if it ran out of time
    output: str

    @property
    def verdict(self) -> str:
        return {0: "ok", None: "FAILED: out of time"}.get(self.status, "FAILED")


class Runner:
    """Runs programs until a deadline, each with a log and a process group of its own."""

    def __init__(self, logs: Path, environment: Mapping[str, str]) -> None:
        self.logs = logs
        self.environment = environment
        self.has_failed = False
        self.is_interrupted = False

    def run(self, name: str, command: Sequence[object], deadline: float) -> Outcome:
        log = self.logs / f"{name}.log"
        status = None
        with log.open("w") as file:
            if self._has_time(deadline):
                status = self._wait(self._start(command, file.fileno()), deadline)
        self.has_failed |= status != 0
        return Outcome(name, status, log.read_text(errors="replace"))

    def run_all(self, commands: Mapping[str, Sequence[object]], seconds: float) -> list[Outcome]:
        deadline = time.monotonic() + seconds
        with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
            try:
                return list(
                    pool.map(lambda job: self.run(job[0], job[1], deadline), commands.items())
                )
            except KeyboardInterrupt:
                self.is_interrupted = True
                raise

    def run_one(self, name: str, command: Sequence[object], seconds: float) -> Outcome:
        return self.run(name, command, time.monotonic() + seconds)

    def _has_time(self, deadline: float) -> bool:
        return time.monotonic() < deadline and not self.is_interrupted

    def _start(self, command: Sequence[object], output: int) -> "subprocess.Popen[bytes]":
        return subprocess.Popen(
            list(map(str, command)),
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            cwd=ROOT,
            env=self.environment,
            start_new_session=True,
        )

    def _wait(self, process: "subprocess.Popen[bytes]", deadline: float) -> int | None:
        """Does not wait for the kill, since a process that is stuck in the driver may not die."""
        try:
            while process.poll() is None and self._has_time(deadline):
                time.sleep(0.02)
            return process.returncode
        finally:
            if process.returncode is None:
                os.killpg(process.pid, signal.SIGKILL)


def probe() -> None:
    """Prints what the GPU and its driver are, or fails. It runs in a process of its own."""
    try:
        cuda = ctypes.CDLL("libcuda.so.1")
    except OSError as error:
        sys.exit(str(error))
    if result := cuda.cuInit(0):
        sys.exit(f"cuInit gives error {result}")
    if hasattr(cuda, "cusim_controls"):
        print("SIMULATED: this says nothing about any GPU")
        return
    device, version, name = ctypes.c_int(), ctypes.c_int(), ctypes.create_string_buffer(256)
    if result := cuda.cuDeviceGet(ctypes.byref(device), 0):
        sys.exit(f"cuDeviceGet gives error {result}")
    cuda.cuDeviceGetName(name, len(name), device)
    cuda.cuDriverGetVersion(ctypes.byref(version))
    major, minor = divmod(version.value // 10, 100)
    print(f"{name.value.decode()}, driver {driver_release()} for CUDA {major}.{minor}")


def driver_release() -> str:
    """The library's own file is named for it, even where /proc/driver is hidden."""
    found = re.search(r"libcuda\.so\.(\d+\.[\d.]+)", Path("/proc/self/maps").read_text())
    return found[1] if found else "of unknown release"


def build_extension(runner: Runner, build: Path, scratch: Path) -> list[str]:
    """For a bundle on another version of Python."""
    package = build / "python/accel"
    extension = package / f"_core.{sysconfig.get_config_var('SOABI')}.so"
    if extension.exists():
        return []
    start = time.monotonic()
    compiler = os.environ.get("CC", "cc")
    if not shutil.which(compiler):
        runner.has_failed = True
        return ["FAILED: this version of Python needs a C compiler, and there is none"]
    folders = (ROOT, ROOT / "libaccel/include", sysconfig.get_path("include"))
    flags = ["-std=c11", "-O2", "-fPIC", "-fvisibility=hidden", "-D_GNU_SOURCE", "-DNDEBUG"]
    flags += [f"-I{folder}" for folder in folders]
    objects = {source: scratch / f"{source.stem}.o" for source in ROOT.glob("python/src/*.c")}
    commands = {f"cc-{o.stem}": [compiler, *flags, "-c", c, "-o", o] for c, o in objects.items()}
    link = [compiler, "-shared", *objects.values(), package / "libaccel.so.0", "-lm"]
    link += ["-Wl,-rpath,$ORIGIN", "-o", extension]
    outcomes = runner.run_all(commands, EXTENSION)
    outcomes.append(runner.run("cc-link", link, start + EXTENSION))
    failed = [outcome.name for outcome in outcomes if outcome.status != 0]
    return [f"FAILED to build the Python extension; see {failed[0]}.log"] if failed else []


def toolkit_libraries() -> list[str]:
    """For cuBLAS. They come last, so as to displace nothing that the caller has set."""
    nvcc = shutil.which("nvcc")
    homes = (
        os.environ.get("CUDA_HOME"),
        nvcc and Path(nvcc).resolve().parents[1],
        "/usr/local/cuda",
    )
    return [f"{home}/lib64" for home in homes if home and Path(home, "lib64").is_dir()][:1]


def joined(variable: str, first: Sequence[object], last: Sequence[object] = ()) -> str:
    return ":".join(str(path) for path in (*first, os.environ.get(variable), *last) if path)


def make_environment(build: Path, runtime: str, is_rehearsal: bool) -> dict[str, str]:
    libraries = [build / "sim"] * is_rehearsal + list(ROOT.glob("bundled/lib"))
    return {
        **os.environ,
        "ACCEL_RUNTIME_DIR": runtime,
        "BUILD": str(build),
        "LD_LIBRARY_PATH": joined("LD_LIBRARY_PATH", libraries),
        "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
        "PYTHONDONTWRITEBYTECODE": "1",
        "PYTHONPATH": joined("PYTHONPATH", [build / "python", *ROOT.glob("bundled/python")]),
        "TEST_DEVICE": "gpu",
        "TEST_GPU": "simulated" if is_rehearsal else "real",
    }


def find_suites(build: Path, with_cublas: list[str], is_brief: bool) -> dict[str, Sequence[object]]:
    pytest = [sys.executable, "-m", "pytest", "-q", "-rfEs"]
    if is_brief:
        return {
            "dlpack": [*with_cublas, build / "tests/test_gpu_dlpack"],
            "python": [*pytest, "python/tests/test_gpu.py", "-k", "round_trip"],
        }
    suites: dict[str, Sequence[object]] = {
        f"python-{path.stem.removeprefix('test_')}": [*pytest, path]
        for path in sorted(ROOT.glob("python/tests/test_gpu*.py"))
    }
    suites["demo"] = [*with_cublas, ROOT / "tests/test_demo.sh"]
    for name in (build / "tests/gpu-suites").read_text().split():
        suites[name.removeprefix("test_")] = [*with_cublas, build / "tests" / name]
    return suites


def sum_up(outcomes: list[Outcome]) -> list[str]:
    totals, failures = [0, 0, 0], []
    for outcome in outcomes:
        counts = re.findall(r"suite: (\d+) passed, (\d+) failed, (\d+) skipped", outcome.output)
        if counts:
            totals = [total + int(count) for total, count in zip(totals, counts[-1], strict=True)]
        if outcome.status != 0:
            failures.append(f"  {outcome.name}: {outcome.verdict}")
    if len(failures) > MOST_FAILURES_SHOWN:
        failures[MOST_FAILURES_SHOWN:] = [f"  and {len(failures) - MOST_FAILURES_SHOWN} more"]
    passed, failed, skipped = totals
    return [
        f"{len(outcomes)} suites: {passed} passed, {failed} failed, {skipped} skipped",
        *failures,
    ]


def benchmark_lines(outcome: Outcome) -> list[str]:
    lines = outcome.output.splitlines()
    if outcome.status != 0:
        return [f"{outcome.name}: {outcome.verdict}", *lines[-1:]]
    return [line for line in lines if re.match(rf"{outcome.name}: |  .*\d [mun]?s\b", line)]


def stop_domains(runner: Runner, build: Path, runtime: Path) -> None:
    """Those of a program that ran out of time."""
    command = [build / "bin/accelctl", "stop"]
    stops = {f"stop-{path.stem}": [*command, path.stem] for path in runtime.glob("*.sock")}
    Runner(runner.logs, runner.environment).run_all(stops, CLEANING)


def check(runner: Runner, build: Path, runtime: Path, mode: str) -> list[str]:
    gpu = runner.run_one("probe", [sys.executable, __file__, "--probe"], PROBE)
    if gpu.status != 0:
        sys.exit(f"gpu-check: there is no usable GPU: {gpu.output.strip() or gpu.verdict}")
    if gpu.output.startswith("SIMULATED") and not mode:
        sys.exit("gpu-check: the driver is the simulator, whose timings say nothing about a GPU")
    report = [
        f"accel on {gpu.output.strip()}",
        f"Linux {os.uname().release}, Python {sys.version.split()[0]}",
    ]
    report += build_extension(runner, build, runtime)

    path = ":".join([runner.environment["LD_LIBRARY_PATH"], *toolkit_libraries()]).strip(":")
    with_cublas = ["env", f"LD_LIBRARY_PATH={path}"]  # not for torch, which brings its own
    is_brief = mode == "--rehearse"
    # First, since one question counts only while no other process has CUDA.
    ask = [build / "tests/gpu-questions", *["1"] * is_brief]
    questions = runner.run_one("questions", ask, QUESTIONS)
    report += ["", f"Hardware questions: {questions.verdict}", *questions.output.splitlines(), ""]

    seconds = REHEARSING_ALL if mode == "--rehearse-all" else SUITES
    report += [*sum_up(runner.run_all(find_suites(build, with_cublas, is_brief), seconds)), ""]

    if not mode:
        report.append("Medians, and each as a multiple of accel's time:")
    for part in BENCHMARKS:
        command = [sys.executable, ROOT / "bench/python/gpu.py", part, *["--quick"] * bool(mode)]
        if part == "training":  # whose accel side is a program of its own
            command = ["env", f"MODELS_LIBRARY_PATH={path}", *command]
        report += benchmark_lines(runner.run_one(part, command, BENCHMARK))
    return report


def main(arguments: list[str]) -> None:
    if arguments == ["--probe"]:
        probe()
        return
    if not arguments or arguments[1:] not in ([], ["--rehearse"], ["--rehearse-all"]):
        sys.exit(__doc__)
    build, mode = Path(arguments[0]).resolve(), "".join(arguments[1:])
    logs = build / ("gpu-rehearsal" if mode else "gpu-check")
    shutil.rmtree(logs, ignore_errors=True)
    logs.mkdir()
    with tempfile.TemporaryDirectory(prefix="accel-", ignore_cleanup_errors=True) as runtime:
        runner = Runner(logs, make_environment(build, runtime, bool(mode)))
        try:
            report = check(runner, build, Path(runtime), mode)
        finally:
            stop_domains(runner, build, Path(runtime))
    verdict = "FAILED" if runner.has_failed else "rehearsed" if mode else "passed"
    text = "\n".join([*report, "", f"gpu-check: {verdict}; the logs are in {logs}", ""])
    (logs / "report.txt").write_text(text)
    print(text, end="")
    sys.exit(runner.has_failed)


if __name__ == "__main__":
    main(sys.argv[1:])
