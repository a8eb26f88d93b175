"""Usage: compare.py BUILD

Compares examples/gpt2 with transformers' GPT-2, on OpenAI's weights, which it downloads.
"""

import contextlib
import json
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import safetensors.numpy
import torch
import transformers
from huggingface_hub import hf_hub_download

MODEL = "openai-community/gpt2"
BUILD = Path(sys.argv[1]).resolve()
ACCELCTL = BUILD / "bin/accelctl"
GPT2 = BUILD / "examples/gpt2"
PLACE = ("gpt2", "weights")
PROMPTS = [
    "The",
    "Several processes on one host can share a tensor, provided that",
    "def mean(values):\n    total = 0\n    for",
]
TEXT = (
    "A loader fills a batch and hands it to the trainer, which takes a step and publishes new "
    "weights. Eight workers answer requests meanwhile, from one copy of them. If any of these "
    "processes dies, the others carry on, and its memory goes back to the pool."
)
NEW_TOKENS = 64
RATE = 1e-4
WORKERS = 8


def run(*arguments, lines=()):
    text = "".join(" ".join(map(str, ids)) + "\n" for ids in lines)
    return subprocess.run(
        arguments, input=text, stdout=subprocess.PIPE, text=True, check=True
    ).stdout


def largest_difference(ours, theirs):
    assert ours.shape == theirs.shape
    return float(np.abs(ours - theirs.detach().numpy()).max())


def compare_greedy_tokens(model, prompts):
    replies = run(GPT2, "generate", *PLACE, f"--tokens={NEW_TOKENS}", lines=prompts).splitlines()
    wrong = 0
    for prompt, reply in zip(prompts, replies, strict=True):
        ids = torch.tensor([prompt])
        expected = model.generate(
            ids,
            attention_mask=torch.ones_like(ids),
            max_new_tokens=NEW_TOKENS,
            do_sample=False,
            eos_token_id=None,
        )[0, len(prompt) :].tolist()
        wrong += sum(int(a) != b for a, b in zip(reply.split(), expected, strict=True))
    yield f"greedy tokens that differ, of {len(prompts) * NEW_TOKENS}", wrong, 0


def proportional_size(pid):
    return 1024 * int(re.findall(r"Pss: +(\d+)", Path(f"/proc/{pid}/smaps_rollup").read_text())[0])


def measure_workers(prompt, weight_bytes):
    """All that the workers and the daemon use, after each worker has answered a request."""
    with contextlib.ExitStack() as stack:
        pids = [json.loads(run(ACCELCTL, "stat", PLACE[0], "--json"))["daemon_pid"]]
        for _ in range(WORKERS):
            command = [GPT2, "generate", *PLACE, "--tokens=4"]
            worker = subprocess.Popen(
                command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
            )
            stack.enter_context(worker)
            print(*prompt, file=worker.stdin, flush=True)
            assert len(worker.stdout.readline().split()) == 4
            pids.append(worker.pid)
        copies = sum(map(proportional_size, pids)) / weight_bytes
    yield f"copies of the weights in {WORKERS} workers and the daemon, by PSS", copies, 1.1


def compare_logits(model, tokens):
    with torch.no_grad():
        expected = model(torch.tensor([tokens])).logits[0]
    for name, how in ("logits", "in one pass"), ("cached_logits", "through the cache"):
        difference = largest_difference(np.load(f"{name}.npy"), expected)
        yield f"logits of {len(tokens)} tokens {how}: largest difference", difference, 1e-3


def loss_of(model, tokens):
    ids = torch.tensor(tokens)
    return torch.nn.functional.cross_entropy(model(ids[None]).logits[0, :-1], ids[1:])


def compare_step(model, tokens):
    """PyTorch works in float64 here: its float32 gradients can be off by more than the limit."""
    loss = loss_of(model.double(), tokens)
    loss.backward()
    difference = largest_difference(np.load("loss.npy"), loss)
    yield f"loss of {loss.item():.6f}: difference", difference, 1e-4

    ours = safetensors.numpy.load_file("gradients.safetensors")
    theirs = {name: weight.grad for name, weight in model.transformer.named_parameters()}
    assert ours.keys() == theirs.keys()
    errors = [largest_difference(ours[k], v) / v.abs().max().item() for k, v in theirs.items()]
    yield f"{len(errors)} gradients: largest difference over largest element", np.max(errors), 1e-3

    torch.optim.Adam(model.parameters(), lr=RATE).step()
    expected = loss_of(model, tokens).item()
    after = float(run(GPT2, "train", *PLACE, f"--rate={RATE}", lines=[tokens] * 2).split()[1])
    yield f"loss of {expected:.6f} after a step of Adam: difference", abs(after - expected), 1e-3


def comparisons():
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    encode = transformers.AutoTokenizer.from_pretrained(MODEL).encode
    # from_pretrained() turns dropout off.
    model = transformers.GPT2LMHeadModel.from_pretrained(MODEL, dtype=torch.float32)
    file = hf_hub_download(MODEL, "model.safetensors")
    weight_bytes = json.loads(run(ACCELCTL, "put", *PLACE, file, "--json"))["bytes"]
    try:
        yield from measure_workers(encode(PROMPTS[1]), weight_bytes)
        yield from compare_greedy_tokens(model, [encode(prompt) for prompt in PROMPTS])
        np.save("tokens.npy", encode(TEXT))
        run(BUILD / "tests/gpt2_probe", *PLACE, "tokens.npy")
        yield from compare_logits(model, encode(TEXT))
        yield from compare_step(model, encode(TEXT))
    finally:
        run(ACCELCTL, "stop", PLACE[0])


def main():
    all_passed = True
    with tempfile.TemporaryDirectory(prefix="accel-gpt2-") as folder:
        os.chdir(folder)
        os.environ["ACCEL_RUNTIME_DIR"] = folder
        for what, figure, limit in comparisons():
            all_passed &= figure <= limit
            verdict = "ok" if figure <= limit else "FAILED"
            print(f"{verdict:6} {what}: {figure:.4g} (at most {limit})", flush=True)
    return 0 if all_passed else 1


if __name__ == "__main__":
    sys.exit(main())
