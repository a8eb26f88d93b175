"""Arguments of the wrong kind raise an ordinary exception, whatever is called."""

import contextlib
import itertools

import numpy as np
import pytest

import accel

ORDINARY = (TypeError, ValueError, LookupError, ArithmeticError, RuntimeError, BufferError)
ODD = (None, -1, 0.5, 2**70, "", (), [None], {"a": None})
NOT_CALLED = {"open", "load", "load_metadata", "save", "wait", "close", "clear", "_abandon"}
NOT_CALLED |= {"_mpi_load", "_mpi_finalize"}  # they change the whole process


def assigned(ctx):
    variable = ctx.variable()
    variable.assign(ctx.zeros(2))
    return variable


@pytest.mark.parametrize("make", [lambda ctx: ctx.zeros(()), assigned, lambda ctx: accel._core])
def test_no_odd_argument_is_an_internal_error(ctx, make):
    owner = make(ctx)
    own = vars(owner if owner is accel._core else type(owner))
    for name in own.keys() - NOT_CALLED - {"numpy", "torch", "__array__"}:
        if not callable(function := getattr(owner, name)):
            continue
        for count in range(3):
            for arguments in itertools.product((*ODD, ctx.zeros(2)), repeat=count):
                with contextlib.suppress(*ORDINARY):
                    function(*arguments)


def test_none_is_no_version(ctx):
    variable = ctx.variable()
    with pytest.raises(TypeError, match="expected_version"):
        variable.compare_assign(None, 1)
    assert not variable.assigned


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda ctx: ctx.channel("c", "w", capacity=0), ValueError, "at least 1"),
        (lambda ctx: ctx.server("s", capacity=0), ValueError, "at least 1"),
        (lambda ctx: ctx.client("s", capacity=0), ValueError, "at least 1"),
        (lambda ctx: ctx.client("s").cancel(-1), ValueError, "id must be from 0"),
        (lambda ctx: ctx.client("s").wait(None), TypeError, "id must be an int"),
        (lambda ctx: np.asarray(ctx.variable()), TypeError, r"use its read\(\)"),
    ],
)
def test_a_likely_mistake_is_named(ctx, call, error, message):
    with pytest.raises(error, match=message):
        call(ctx)
