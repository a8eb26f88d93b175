"""Padded devices on a GPU."""

import pickle

from gpu_support import GPU

ROWS = [[1.0, 2.0, 3.0], [4.0, 5.0, 6.0]]


def test_a_gpu_pads_as_a_node_does(ctx):
    device = ctx.pitched(64, GPU)
    tensor = ctx.tensor(ROWS, device=device)
    product = tensor @ tensor.T + 1
    info = product.debug_info()
    assert (info.device, info.device_shape, info.nodes) == ("GPU:0+pitch64", (2, 16), {})
    assert product.tolist() == [[15, 33], [33, 78]]
    tensor[tensor > 4] = 0
    assert pickle.loads(pickle.dumps(tensor)).tolist() == [[1, 2, 3], [4, 0, 0]]
    ctx.fill((2, 3), 7, device=device)  # leaves its block to the next
    assert ctx.zeros((2, 3), device=device, aliased=True).tolist() == [[0, 0, 0]] * 2
