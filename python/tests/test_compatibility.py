"""What users may have stored with an earlier release. These bytes must never change."""

import pickle

import pytest

# The arguments for an int16 tensor [[1, 2, 3]] of a domain "gone", as release 0.1 pickled them.
ARGUMENTS = b"Vgone\nVint16\n(I1\nI3\ntC\x06\x01\x00\x02\x00\x03\x00"


@pytest.mark.filterwarnings("ignore:a pickled tensor stays on the host")
@pytest.mark.parametrize("call", [b"_load_tensor\n(", b"_load_gpu_tensor\n(VGPU:0\n"])
def test_a_pickled_tensor_of_the_first_release_loads(call):
    tensor = pickle.loads(b"caccel._pickling\n" + call + ARGUMENTS + b"tR.")
    assert (tensor.dtype, tensor.tolist()) == ("int16", [[1, 2, 3]])
