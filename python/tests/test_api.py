"""The public names are permanent, uniform and documented."""

import os
import re

import pytest

import accel
import surface

UPDATE = "docs/contributing.md says how to update it"


def require(module):
    if module == "accel.mpi" and os.environ.get("SANITIZE"):
        pytest.skip("tests/test_mpi.sh has MPI under the sanitizers")
    return pytest.importorskip(module, exc_type=ImportError).__name__


@pytest.fixture(params=surface.MODULES)
def module(request):
    return require(request.param)


def test_nothing_recorded_is_gone_or_incompatible(module):
    assert surface.recorded(module)
    assert surface.breaks(module) == []


def test_every_name_is_recorded(module):
    assert surface.record_of(module) == surface.recorded(module), UPDATE


def test_the_reference_is_current(module):
    sections = re.split("\n(?=## )", surface.REFERENCE.read_text())
    section = next(text for text in sections if text.startswith(f"## {module}\n"))
    assert section.splitlines() == surface.reference_of(module).splitlines(), UPDATE


def test_every_name_has_a_docstring(module):
    described = (e for e in surface.entries(module) if e.value is not None and not e.is_protocol)
    assert [entry.name for entry in described if not entry.summary] == []


@pytest.mark.parametrize("name", ["accel", "accel.mpi", "accel.torch"])
def test_flags_go_by_keyword_and_a_timeout_is_the_last_that_need_not(name):
    for entry in surface.entries(require(name)):
        parameters = surface.parse(entry.signature) if entry.signature[:1] == "(" else []
        positional = [p for p in parameters if p.kind is not p.KEYWORD_ONLY]
        assert not any(isinstance(p.default, bool) for p in positional), entry.name
        assert "timeout" not in [p.name for p in positional[:-1]], entry.name
        assert all(p.default is None for p in parameters if p.name == "timeout"), entry.name


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("(a, b=1)", "(a, b=1, c=2, *, d=3)", True),
        ("(a, /, *, b=1, c=2)", "(x=0, c=2, *, b=1)", True),
        ("(a, b=1)", "(a)", False),
        ("(a)", "(a, b)", False),
        ("(a)", "(x)", False),
        ("(a)", "(a, /)", False),
        ("(a, b=1)", "(a, *, b=1)", False),
        ("(a=0, b=0)", "(b=0, a=0)", False),
        ("(a=1)", "(a=True)", False),
        ("(*, a=1)", "(a=1, /)", False),
        ("(*a)", "(a)", False),
        ("", "()", False),
    ],
)
def test_which_changes_are_compatible(old, new, expected):
    assert surface.is_compatible(old, new) is expected


def test_every_handle_closes_in_the_same_way(ctx):
    handles = {
        "<accel.Channel 'c', mode 'r', closed>": ctx.channel("c", "r"),
        "<accel.Variable 'v', closed>": ctx.variable("v"),
        "<accel.Variable, private, closed>": ctx.variable(),
        "<accel.Server 's', closed>": ctx.server("s"),
        "<accel.Client 's', closed>": ctx.client("s"),
        "<accel.Group, closed>": ctx.group("g", 0, 1),
        "<accel.OpServer, closed>": ctx.serve_ops(),
        "<accel.Context, closed>": accel.open(),
    }
    for text, handle in handles.items():
        with handle as same:
            assert (same, handle.closed) == (handle, False)
        handle.close()
        assert (repr(handle), handle.closed) == (text, True)
        with pytest.raises(ValueError, match="is closed"), handle:
            pass
