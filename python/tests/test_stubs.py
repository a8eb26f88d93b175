"""The stubs describe the extension that was built."""

import ast
import subprocess
import sys
from pathlib import Path

import pytest

import accel

CHECKOUT = Path(__file__).parents[2]


def test_stubs_match_the_extension(tmp_path):
    pytest.importorskip("mypy")
    # Type checkers know the buffer protocol by a method that only Python 3.12 and later have.
    allowed = tmp_path / "allowed"
    allowed.write_text(r"(accel\._core\.Tensor\.__(release_)?buffer__)?")
    command = ["-m", "mypy.stubtest", "--mypy-config-file=pyproject.toml", f"--allowlist={allowed}"]
    check = subprocess.run(
        [sys.executable, *command, "accel._core"],
        cwd=CHECKOUT,
        capture_output=True,
        text=True,
        check=False,
    )
    assert check.returncode == 0, check.stdout + check.stderr


def test_whatever_the_stubs_inherit_exists():
    """stubtest does not look for the members of a base class that only the stubs have."""
    stubs = ast.parse((CHECKOUT / "python/accel/_compute.pyi").read_text())
    classes = {node.name: node.body for node in stubs.body if isinstance(node, ast.ClassDef)}
    for base, heir in [
        ("_ContextOps", accel.Context),
        ("_TensorOps", accel.Tensor),
        ("_Arithmetic", accel.Tensor),
        ("_Arithmetic", accel.Variable),
    ]:
        declared = {node.name for node in classes[base] if isinstance(node, ast.FunctionDef)}
        assert declared - set(dir(heir)) == set()


def test_the_stubs_name_the_keys_of_each_dict(ctx):
    stubs = [ast.parse(path.read_text()) for path in CHECKOUT.glob("python/accel/*.pyi")]
    classes = {n.name: n.body for stub in stubs for n in stub.body if isinstance(n, ast.ClassDef)}
    for name, value in [
        ("_Stats", ctx.stats()),
        ("_StorageFlags", ctx.zeros(1).storage_flags),
        ("_Counters", ctx.variable().counters()),
    ]:
        assert {field.target.id for field in classes[name]} == set(value)
