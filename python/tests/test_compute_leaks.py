"""No call, good or bad, leaks a reference or an object. The fixture checks the domain's tensors."""

import contextlib
import gc
import sys
import tracemalloc

import numpy as np
import pytest

import accel

ROUNDS = 200

CALLS = """
t + t; 1.5 * t; array - t; t @ t.T; (t > 0) ^ True; v * t; t + numbers; t + None
t + t[0, :1, None].T[:0]
accel.concat([t, array, t, t, v]); accel.concat([t, key]); t.reshape(1, -1); t.sum((0, 1))
t.sum(key)
accel.where(t > 0, 1, 0.5); accel.layer_norm(t, None, numbers); ctx.fill(2, 1.5); ctx.fill(2, key)
t[0, ::-1]; t[[0, 1], t[0] > -1]; t[[0, 1], [2]]; t[array]; list(t); 1 in t
t.astype("int32") + 2**40
own.__setitem__([0], array[0]); own.__setitem__(0, key); own.__setitem__([0], t[:, :0])
v.assign(t); v.assign_add(array); v.assign_add(key); v.scatter_add([0], t[:1])
v.read(with_version=True); v.read_into(own)
v.compare_assign(0, t); v.assign_item(key, t); model.assign_item("w", t); model.assign_add(1)
count.assign_add(1)
v.__reduce__(); ctx.variable(key).__reduce__(); ctx.variables(); v.counters(); v.wait(1 << 60, 0)
gradient(lambda: t * v, {key: [t, (v,)]}); gradient(lambda: t * 2, [t, key])
gradient(lambda: t * 2, t, [1])
gradient(lambda: model.read()["w"], model); gradient(lambda: good(t), t)
gradient(lambda: bad(t), t)
accel.SGD({key: own}).step({key: t}); accel.SGD([own]).step([key]); accel.SGD([own, key])
accel.SGD(own, -1)
accel.AdamW(model).step({"w": t, "more": ({1: t}, None)})
accel.AdamW(model).step({"w": t, "more": 1})
accel.load(ctx, path); accel.load_metadata(path); accel.load(ctx, key); accel.save(path, {1: t})
"""


def test_nothing_leaks(ctx, tmp_path):
    t, array = ctx.zeros((2, 2)), np.ones((2, 2), "float32")

    def gradient(forward, *arguments):
        with accel.Tape() as tape:
            tape.watch(t)
            with tape.pause():
                pass
            y = forward()
        return tape.gradient(y, *arguments)

    names = {
        "ctx": ctx,
        "t": t,
        "own": ctx.zeros((2, 2)),
        "array": array,
        "numbers": [1.0, 2.0],
        "key": "no-such-" + "thing".upper(),
        "path": tmp_path / "file",
        "good": accel.custom_gradient(lambda x: (x, lambda g: g)),
        "bad": accel.custom_gradient(lambda x: (x, lambda g: (g, 1 / 0))),
        **{name: ctx.variable() for name in ("v", "model", "count")},
    }
    names["v"].assign(t)
    names["count"].assign(0)
    names["model"].assign({"w": t, "more": ({1: t}, "text")})
    accel.save(names["path"], {"t": t}, {"a": "b"})
    watched = [*names.values(), accel.add]
    names |= {"accel": accel, "gradient": gradient}

    def run(code, rounds):
        for _ in range(rounds):
            with contextlib.suppress(TypeError, ValueError, LookupError, ArithmeticError, OSError):
                eval(code, names)
        gc.collect()
        sys._clear_type_cache()  # which keeps the names that were looked up
        return tracemalloc.get_traced_memory()[0], list(map(sys.getrefcount, watched))

    gc.freeze()  # so that collecting is quick
    tracemalloc.start()
    try:
        for call in CALLS.replace("\n", ";").strip(";").split(";"):
            code = compile(call.strip(), call, "eval")
            bytes_before, counts_before = run(code, 20)
            bytes_after, counts_after = run(code, ROUNDS)
            assert counts_after == counts_before, call
            assert bytes_after == pytest.approx(bytes_before, abs=ROUNDS * 8), call
    finally:
        tracemalloc.stop()
        gc.unfreeze()
