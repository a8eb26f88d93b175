"""The programs in examples/python, run as a user would."""

import importlib.util
import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

import accel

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


def write_gpt2(folder, width=8):
    """By hand, since importing transformers here as well would double the test's time."""
    torch = pytest.importorskip("torch")
    shapes = {"wte.weight": (50257, width), "wpe.weight": (1024, width)}
    for norm in ("h.0.ln_1", "h.0.ln_2", "ln_f"):
        shapes |= {f"{norm}.weight": (width,), f"{norm}.bias": (width,)}
    layers = {
        "attn.c_attn": (1, 3),
        "attn.c_proj": (1, 1),
        "mlp.c_fc": (1, 4),
        "mlp.c_proj": (4, 1),
    }
    for layer, (inputs, outputs) in layers.items():
        shapes[f"h.0.{layer}.weight"] = (inputs * width, outputs * width)
        shapes[f"h.0.{layer}.bias"] = (outputs * width,)
    seeded = torch.Generator().manual_seed(1)
    weights = {name: torch.randn(shape, generator=seeded) for name, shape in shapes.items()}
    pytest.importorskip("safetensors.torch").save_file(weights, folder / "model.safetensors")
    config = {"model_type": "gpt2", "n_layer": 1, "n_head": 1, "n_embd": width}
    (folder / "config.json").write_text(json.dumps(config))


def test_serve(tmp_path):
    if not importlib.util.find_spec("transformers"):
        pytest.skip("transformers is not installed")
    write_gpt2(tmp_path)
    answers = re.findall(r"worker (\d), version 3: token (\d+)", run("serve.py", tmp_path))
    assert sorted(worker for worker, _ in answers) == ["0", "1", "2", "3"]
    assert len({token for _, token in answers}) == 1


def test_ask_gpt2(tmp_path):
    tokenizers = pytest.importorskip("tokenizers")
    program = Path(accel.__file__).parents[2] / "examples" / "gpt2"
    if not program.exists():
        pytest.skip("make examples has not been run")
    words = {f"w{n}": n for n in range(50)}
    tokenizer = tokenizers.Tokenizer(tokenizers.models.WordLevel(words, "w0"))
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    tokenizer.save(str(tmp_path / "tokenizer.json"))
    model = ["test", "weights", "--heads=3", "--vocabulary=50", "--width=24", "--layers=2"]
    subprocess.run([program, "init", *model, "--positions=16"], check=True)
    lessons = "3 1 4 1 5 9 2 6\n" * 50
    subprocess.run([program, "train", *model, "--rate=0.01"], input=lessons, text=True, check=True)
    with subprocess.Popen([program, "serve", *model]) as server:
        try:
            texts = ["w3 w1 w4 ", "w3 w1 w4 w1 w5 "]
            answers = run("ask_gpt2.py", "test", tmp_path / "tokenizer.json", *texts, "--tokens=3")
            assert answers.splitlines() == ["w3 w1 w4 w1 w5 w9", "w3 w1 w4 w1 w5 w9 w2 w6"]
            with accel.open("test") as ctx, ctx.client("gpt2") as client:
                for prompt, tokens, complaint in [
                    ([1], 16, "16 at most together"),
                    ([], 1, "1 or more"),
                    ([50], 1, "50"),
                    ([[1]], 1, "must be a vector"),
                ]:
                    request = {"prompt": ctx.tensor(prompt, "int64"), "tokens": ctx.tensor(tokens)}
                    with pytest.raises(ValueError, match=complaint):
                        client.call(request, 60)
        finally:
            server.terminate()
    assert server.returncode == 0
