"""GPT-2's greedy decoding, from C, beside PyTorch and beside only reading the weights."""

import os
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import harness
from models import GPT2, THREAD_COUNTS, Models, after_a_pause, published_gpt2

PROMPT, HEAD_WIDTH = 16, 64
TOKENS, READS, PASSES = (4, 2, 2) if harness.QUICK else (32, 6, 9)
TARGET, BANDWIDTH_TARGET = 1.3, 0.85

WAYS_OF_READING = [
    *((streams, 0) for streams in (1, 2, 3, 4, 6, 8)),
    *((1, 12288), (2, 4096), (4, 256)),
]
"""The places that a thread reads at once, and the bytes ahead that it prefetches. Which is fastest
depends on the processor."""

Forward = Callable[[Any], Any]
"""Gives the logits that follow the tokens, and remembers those for its next call."""


class BareGpt2:
    """The fewest torch calls that do it: no modules, and a cache that is written in place."""

    def __init__(self, torch: Any, path: Path) -> None:
        self.torch, self.functional = torch, torch.nn.functional
        mapped = harness.peer("safetensors.torch").load_file(path)
        self.weights = {name: weight.clone() for name, weight in mapped.items()}
        self.width = self.weights["wte.weight"].shape[1]
        layers = sum(name.endswith("ln_1.weight") for name in self.weights)
        self.blocks = [
            [self.layer(f"h.{i}.{name}") for name in ("ln_1", "attn.c_attn", "attn.c_proj")]
            + [self.layer(f"h.{i}.{name}") for name in ("ln_2", "mlp.c_fc", "mlp.c_proj")]
            for i in range(layers)
        ]
        shape = (2, 1, self.width // HEAD_WIDTH, PROMPT + TOKENS, HEAD_WIDTH)
        self.caches = [torch.empty(shape) for _ in range(layers)]
        self.length = 0

    def layer(self, name: str) -> tuple[Any, Any]:
        return self.weights[f"{name}.weight"], self.weights[f"{name}.bias"]

    def affine(self, x: Any, layer: tuple[Any, Any]) -> Any:
        return self.torch.addmm(layer[1], x, layer[0])

    def normalise(self, x: Any, layer: tuple[Any, Any]) -> Any:
        return self.torch.layer_norm(x, (self.width,), *layer)

    def attend(self, qkv: Any, cache: Any, start: int) -> Any:
        count = self.length - start
        by_head = qkv.view(1, count, 3, -1, HEAD_WIDTH).permute(2, 0, 3, 1, 4)
        cache[..., start : self.length, :] = by_head[1:]
        keys, values = cache[..., : self.length, :].unbind()
        mixed = self.functional.scaled_dot_product_attention(
            by_head[0], keys, values, is_causal=count > 1
        )
        return mixed.transpose(1, 2).reshape(count, self.width)

    def forward(self, tokens: Any) -> Any:
        start, self.length = self.length, self.length + len(tokens)
        x = self.weights["wte.weight"][tokens] + self.weights["wpe.weight"][start : self.length]
        for block, cache in zip(self.blocks, self.caches, strict=True):
            ln_1, attention_in, attention_out, ln_2, mlp_in, mlp_out = block
            qkv = self.affine(self.normalise(x, ln_1), attention_in)
            x += self.affine(self.attend(qkv, cache, start), attention_out)
            hidden = self.affine(self.normalise(x, ln_2), mlp_in)
            x += self.affine(self.functional.gelu(hidden, approximate="tanh"), mlp_out)
        last = self.normalise(x[-1:], self.layer("ln_f"))
        return self.functional.linear(last, self.weights["wte.weight"])

    def begin(self) -> Forward:
        self.length = 0
        return self.forward


def library_gpt2(transformers: Any, path: Path) -> Callable[[], Forward]:
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    model = transformers.GPT2LMHeadModel.from_pretrained(path.parent, attn_implementation="sdpa")

    def begin() -> Forward:
        cache = transformers.DynamicCache(config=model.config)
        return lambda tokens: model(tokens[None], cache=cache, logits_to_keep=1).logits[0]

    return begin


def decoding(torch: Any, begin: Callable[[], Forward], last_token: float) -> harness.Block:
    def block() -> float:
        with torch.inference_mode():
            forward = begin()
            token = forward(torch.arange(PROMPT)).argmax(-1)
            start = time.perf_counter()
            for _ in range(TOKENS):
                token = forward(token).argmax(-1)
            seconds = time.perf_counter() - start
        if token.item() != last_token:
            raise SystemExit("decode: torch and accel chose different tokens")
        return seconds / TOKENS

    return after_a_pause(block)


def peers(torch: Any, path: Path, last_token: float) -> dict[str, harness.Block | None]:
    blocks: dict[str, harness.Block | None] = {"torch, bare": None}
    if torch and harness.peer("safetensors"):
        blocks["torch, bare"] = decoding(torch, BareGpt2(torch, path).begin, last_token)
    if not harness.QUICK:
        transformers = torch and harness.peer("transformers")
        blocks["torch, transformers"] = transformers and decoding(
            torch, library_gpt2(transformers, path), last_token
        )
    return blocks


def reading(models: Models, streams: int, ahead: int) -> harness.Block:
    return after_a_pause(lambda: models.ask("read", f"{READS} {streams} {ahead}")[0])


def report_bandwidth(size: float, ours: float, readings: dict[str, float]) -> None:
    way = min(readings, key=readings.__getitem__)
    share = readings[way] / ours
    print(
        f"  only reading the {size / 1e6:.0f} MB of weights: {size / readings[way] / 1e9:.1f} GB/s"
        f" at best ({way}), and {size / max(readings.values()) / 1e9:.1f} at worst\n"
        f"  accel takes them in at {size / ours / 1e9:.1f} GB/s, or {share:.0%} of the best"
        f"   target {BANDWIDTH_TARGET:.0%}: {harness.verdict(share >= BANDWIDTH_TARGET)}"
    )


def compare(models: Models, others: dict[str, harness.Block | None], threads: int) -> None:
    ways = {
        f"{streams} at once, prefetching {ahead} B ahead": reading(models, streams, ahead)
        for streams, ahead in WAYS_OF_READING
    }
    decode = after_a_pause(lambda: models.ask("decode", TOKENS)[0])
    medians = harness.interleave({"accel": decode, **ways, **others}, PASSES)
    readings = {way: seconds for way in ways if (seconds := medians.pop(way))}
    model = "a tiny model" if harness.QUICK else "GPT-2"
    title = f"decode: a token of {model}, {threads} thread{'s' * (threads > 1)}"
    harness.report(title, medians, None if harness.QUICK else dict.fromkeys(others, TARGET))
    harness.record(title, {"only reading": min(readings.values())})
    if medians["accel"] and not harness.QUICK:  # the tiny model fits in the caches
        report_bandwidth(models.ask("read", "1 1 0")[1], medians["accel"], readings)


def main() -> None:
    os.environ["THP_MEM_ALLOC_ENABLE"] = "1"  # puts torch's weights on huge pages too
    torch = harness.peer("torch")
    with Models() as models, published_gpt2(models) as weights:
        if not weights:
            harness.skip("decode", f"{GPT2} cannot be fetched")
            return
        models.ask("attach")
        others = peers(torch, weights[0], last_token=models.ask("decode", TOKENS)[1])
        for threads in THREAD_COUNTS:
            models.ask("threads", threads)
            if torch:
                torch.set_num_threads(threads)
            compare(models, others, threads)


if __name__ == "__main__":
    main()
