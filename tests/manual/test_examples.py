"""Runs the manual's code blocks against an installed build. docs/contributing.md has the rules."""

import configparser
import contextlib
import doctest
import importlib.util
import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
import yaml
from pages import PAGES, TOP, blocks
from sources import END_OF_BLOCK, c_source, python_source, shell_source

BUILD = (TOP / os.environ.get("BUILD", "build")).resolve()
CC = shlex.split(os.environ.get("CC", "cc"))
WARNINGS = ["-Wall", "-Wextra", "-Werror", "-Wno-unused", "-Wno-unused-parameter"]
PATIENCE_SECONDS = 300
# A block that has one of these, and has lost its mark, must fail and not run.
CHANGES_THE_MACHINE = re.compile(
    r"\b(sudo|apt|apt-get|docker|kubectl|install|systemctl|modprobe)\b"
)

HAS_MPI = (BUILD / "lib/libaccel-mpi.so").exists() and shutil.which("mpirun")
LACKING = {
    None: None,
    "gpu": not (BUILD / "sim/libcuda.so.1").exists() and "the simulator needs the CUDA toolkit",
    "mpi": not HAS_MPI and "it was built without MPI",
    "torch": not importlib.util.find_spec("torch") and "torch is not installed",
}


def examples(page):
    """Lists of blocks that run together, in order. A named file goes with the shell's blocks."""
    found = {}
    for block in blocks(page):
        language = "sh" if block.file_name else block.language
        alone = block.line if block.is_program and not block.file_name else None
        found.setdefault((language, block.needs, block.not_run, alone), []).append(block)
    return [(key[0], example) for key, example in found.items()]


def run(*command):
    """Gives all that it printed. Whatever it left in the background is killed."""
    with tempfile.TemporaryFile("w+") as log:
        process = subprocess.Popen(
            command,
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            preexec_fn=os.setpgrp,  # noqa: PLW1509 - Python 3.10 has no process_group
        )
        try:
            status = process.wait(PATIENCE_SECONDS)
        except subprocess.TimeoutExpired:
            status = f"none after {PATIENCE_SECONDS} s"
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
        log.seek(0)
        output = log.read()
    if status != 0:
        pytest.fail(f"{command[0]} gave status {status}:\n{output}", pytrace=False)
    return output


@pytest.fixture(scope="session")
def prefix(tmp_path_factory):
    folder = tmp_path_factory.mktemp("prefix")
    # No setting of the caller's may send files elsewhere.
    make = ["env", "-i", f"PATH={os.environ['PATH']}", "make", "-s", "-C", TOP, "--old-file=all"]
    without_mpi = [] if HAS_MPI else ["MPI="]
    run(*make, "install", f"BUILD={os.path.relpath(BUILD, TOP)}", f"PREFIX={folder}", *without_mpi)
    return folder


@pytest.fixture(autouse=True)
def _as_a_reader(prefix, tmp_path, monkeypatch):
    """An empty folder but for the checkout's examples, with accel and this Python on the paths."""
    monkeypatch.chdir(tmp_path)
    Path("build").symlink_to(BUILD)
    Path("examples").symlink_to(TOP / "examples")
    monkeypatch.setenv("PATH", f"{prefix}/bin:{Path(sys.executable).parent}", prepend=":")
    monkeypatch.setenv("LD_LIBRARY_PATH", f"{prefix}/lib", prepend=":")
    monkeypatch.setenv("PKG_CONFIG_PATH", f"{prefix}/lib/pkgconfig", prepend=":")
    monkeypatch.setenv("PYTHONUNBUFFERED", "1")
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "1")  # NumPy's idle threads spin


# Each of these compiles or parses an example, and gives the command that runs it, if there is one.


def prepare_c(example):
    if example[0].needs == "mpi" and not HAS_MPI:
        return None
    Path("example.c").write_text(c_source(example))
    package = "accel-mpi" if example[0].needs == "mpi" else "accel"
    libraries, output = ([], ["-c"]) if example[0].not_run else (["--libs"], ["-o", "example"])
    flags = shlex.split(run("pkg-config", "--cflags", *libraries, package))
    run(*CC, *WARNINGS, "example.c", *output, *flags)
    return ["./example"]


def prepare_python(example):
    source = python_source(example)
    compile(source, example[0].page, "exec")
    Path("example.py").write_text(source)
    return [sys.executable, "example.py"]


def prepare_shell(example):
    source = shell_source([block for block in example if not block.file_name])
    for block in example:
        if block.file_name:
            assert block.file_name in source, f"no command uses the file at {block.place}"
            Path(block.file_name).write_text(block.code)
    Path("example.sh").write_text(source)
    run("bash", "-n", "example.sh")
    return ["bash", "-euo", "pipefail", "example.sh"]


def prepare_cmake(example):
    if shutil.which("cmake"):
        code = "".join(block.code for block in example)
        Path("example.cmake").write_text(f"function(never_called)\n{code}endfunction()\n")
        run("cmake", "-P", "example.cmake")


def prepare_ini(example):
    for block in example:
        configparser.ConfigParser(interpolation=None, strict=False).read_string(block.code)


def prepare_yaml(example):
    for block in example:
        assert all(isinstance(document, dict) for document in yaml.safe_load_all(block.code))


PREPARE = {
    "c": prepare_c,
    "cmake": prepare_cmake,
    "ini": prepare_ini,
    "python": prepare_python,
    "sh": prepare_shell,
    "yaml": prepare_yaml,
}


def as_anywhere(output):
    """Without what depends on the folder and on the node that it ran on."""
    return re.sub(r"\bCPU:\d+", "CPU:0", output.replace(f"{Path.cwd()}/", ""))


def check_output(example, output):
    # After each block's output comes, in C, the error of any call in it that failed.
    parts = [*re.split(f"{END_OF_BLOCK}(.*)\n", as_anywhere(output)), ""]
    for index, block in enumerate(block for block in example if not block.file_name):
        printed, error = parts[2 * index : 2 * index + 2]
        assert error in (block.output or ""), f"{block.place}: a call failed: {error}"
        if block.output is not None:
            flags = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
            matches = doctest.OutputChecker().check_output(block.output, printed, flags)
            assert matches, f"{block.place} printed:\n{printed}"


def try_example(language, example, monkeypatch):
    first = example[0]
    assert language in PREPARE, f"{first.place}: name the block's language, or call it text"
    command = PREPARE[language](example)
    if reason := first.not_run or LACKING[first.needs]:
        pytest.skip(f"{', '.join(block.place for block in example)}: {reason}")
    assert command, f"{first.place} cannot be run, and does not say why"
    for block in example:
        assert not CHANGES_THE_MACHINE.search(block.code), f"{block.place} must be marked not run"
    if first.needs == "gpu":
        monkeypatch.setenv("LD_LIBRARY_PATH", f"{BUILD}/sim", prepend=":")
    if first.needs == "mpi":
        command = [TOP / "scripts/mpirun-local.sh", "-np", "1", *command]
    check_output(example, run(*command))


@pytest.mark.parametrize(
    ("language", "example"),
    [pytest.param(*found, id=found[1][0].place) for page in PAGES for found in examples(page)],
)
def test_example(language, example, monkeypatch):
    try_example(language, example, monkeypatch)


@pytest.mark.parametrize(
    ("markdown", "complaint"),
    [
        ("```c\naccel_relu(NULL);\n```", "a call failed"),
        ("```python\nprint(1)  # prints: 2\n```", "printed"),
        ("```console\n$ echo 1\n2\n```", "printed"),
        ("```sh\necho 1\n```\n```text\n2\n```", "printed"),
        ("```sh\nfalse\ntrue\n```", "status 1"),
        ("<!-- not run: a reason -->\n```sh\nif\n```", "syntax error"),
        ("```sh\necho sudo\n```", "must be marked"),
        ("```yaml\na: 1\n```", "does not say why"),
        ("```\ntrue\n```", "language"),
    ],
)
def test_a_wrong_example_fails(markdown, complaint, tmp_path, monkeypatch):
    page = tmp_path / "page.md"
    page.write_text(f"{markdown}\n")
    (found,) = examples(str(page))
    with pytest.raises((AssertionError, pytest.fail.Exception), match=complaint):
        try_example(*found, monkeypatch)
