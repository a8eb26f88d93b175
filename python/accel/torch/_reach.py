"""Finding the objects that some code can get at, from its data and the globals that it names."""

import gc
import sys
from collections.abc import Iterable, Iterator
from types import CodeType, FunctionType, ModuleType
from typing import Any

_LEAVES = frozenset({str, bytes, int, float, bool, type(None), CodeType})

# Their globals hold nothing of the user's, and lead to most of the process.
_LIBRARIES = sys.stdlib_module_names | {"accel", "numpy", "torch"}


def reachable_ids(roots: Iterable[object]) -> set[int]:
    """The ids of what the roots lead to, apart from tuples, numbers and text.

    It follows the references that the garbage collector sees, but takes from a module only the
    names that appear in the code found on the way. So it misses a name that is computed.
    """
    walk = _Walk()
    level = list(roots)
    while level:
        level = walk.step(level) or walk.named_in_modules()
    return walk.seen


def _is_library(module_name: object) -> bool:
    return isinstance(module_name, str) and module_name.partition(".")[0] in _LIBRARIES


def _names_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names_in(constant)


class _Walk:
    def __init__(self) -> None:
        self.seen: set[int] = set()
        self._names: set[str] = set()
        self._modules: list[dict[str, Any]] = []  # of each, what has not been followed yet

    def step(self, level: list[Any]) -> list[Any]:
        """What the objects in `level` refer to."""
        containers, found = [], []
        for obj in level:
            kind = type(obj)
            if kind is tuple:  # datasets have millions, and no cycle consists of tuples alone
                containers.append(obj)
            elif kind not in _LEAVES and id(obj) not in self.seen:
                self.seen.add(id(obj))
                if kind is FunctionType:
                    found += self._used_by(obj)
                elif issubclass(kind, ModuleType):
                    self._add_module(obj)
                elif not (issubclass(kind, type) and _is_library(obj.__module__)):
                    containers.append(obj)
        return found + gc.get_referents(*containers)

    def named_in_modules(self) -> list[Any]:
        return [rest.pop(name) for rest in self._modules for name in rest.keys() & self._names]

    def _add_module(self, module: ModuleType) -> None:
        namespace = object.__getattribute__(module, "__dict__")  # which loads no lazy module
        if not _is_library(namespace.get("__name__")):
            self._modules.append(dict(namespace))

    def _used_by(self, function: FunctionType) -> list[Any]:
        used: list[Any] = [function.__closure__, function.__defaults__, function.__kwdefaults__]
        used.append(vars(function))
        if _is_library(function.__globals__.get("__name__")):
            return used
        names = set(_names_in(function.__code__))
        self._names |= names
        # The second is for a module that the function imports itself.
        namespaces: tuple[dict[str, Any], ...] = (function.__globals__, sys.modules)
        return used + [space[name] for space in namespaces for name in names if name in space]
