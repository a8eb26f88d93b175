"""The programs in examples/python, run as a user would."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[2] / "examples" / "python"


@pytest.fixture(autouse=True)
def one_thread(monkeypatch):
    """torch's threads spin, which starves the other processes on a small machine."""
    monkeypatch.setenv("OMP_NUM_THREADS", "1")


def run(name, *arguments):
    command = [sys.executable, EXAMPLES / name, *arguments]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120, check=False)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_each_is_short():
    assert max(len(path.read_text().splitlines()) for path in EXAMPLES.glob("*.py")) < 40


def test_handoff():
    pytest.importorskip("numpy")
    run("handoff_send.py")
    expected = [f"frame {n}: (480, 640, 3), brightness {n}" for n in range(10)]
    assert run("handoff_receive.py").splitlines() == expected


def test_loader():
    pytest.importorskip("torch")
    first, second, third = map(float, re.findall(r"loss (\S+)", run("loader.py")))
    assert first > second > third


def test_serve(tmp_path):
    pytest.importorskip("torch")
    transformers = pytest.importorskip("transformers")
    config = transformers.GPT2Config(n_layer=1, n_head=1, n_embd=8)
    transformers.GPT2LMHeadModel(config).save_pretrained(tmp_path)
    answers = re.findall(r"worker (\d), version 3: token (\d+)", run("serve.py", tmp_path))
    assert sorted(worker for worker, _ in answers) == ["0", "1", "2", "3"]
    assert len({token for _, token in answers}) == 1
