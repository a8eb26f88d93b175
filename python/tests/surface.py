"""The package's public names. Run it to rewrite python/api.txt and docs/python-reference.md."""

import importlib
import inspect
import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import accel

CHECKOUT = Path(__file__).parents[2]
RECORD = CHECKOUT / "python/api.txt"
REFERENCE = CHECKOUT / "docs/python-reference.md"
MODULES = ("accel", "accel.multiprocessing", "accel.torch", "accel.mpi")

# The rest come only from other calls, even if Python lets anyone call the class.
CONSTRUCTED = {"AdamW", "DeviceName", "JoinableQueue", "Queue", "SGD", "SimpleQueue", "Tape"}

# Those that not every version of Python has, or that every object does, are left out.
PROTOCOLS = re.compile(
    "__([ri]?(add|sub|mul|truediv|matmul|pow|and|or|xor)|neg|pos|abs|invert|bool|int|float|complex"
    "|lt|le|gt|ge|index|len|iter|next|aiter|anext|[gs]etitem|contains|enter|exit"
    "|array|dlpack|dlpack_device)__"
)


@dataclass(frozen=True)
class Entry:
    name: str
    value: Any  # None for a field, which its class describes
    signature: str = ""
    owner: str = ""  # a member's class

    @property
    def key(self) -> str:
        return self.name.rpartition(".")[2]

    @property
    def is_protocol(self) -> bool:
        return self.name.endswith("__")

    @property
    def summary(self) -> str:
        """The docstring's first sentence."""
        paragraph = " ".join((self.value.__doc__ or "").split("\n\n")[0].split())
        return re.split(r"(?<=[^.]\.) (?!\.)", paragraph)[0]


def is_ours(value: object) -> bool:
    return getattr(value, "__module__", "").split(".")[0] == "accel"


def signature_of(function: Any, *, skip: int = 0) -> str:
    """Without annotations, which may be refined, or the first `skip` parameters."""
    parameters = list(inspect.signature(function).parameters.values())[skip:]
    return str(inspect.Signature([p.replace(annotation=p.empty) for p in parameters]))


def members(name: str, cls: type) -> Iterator[Entry]:
    if issubclass(cls, tuple):
        for position, field in enumerate(vars(cls)["__match_args__"]):
            yield Entry(f"{name}.{field}", None, f" at {position}", name)
        return
    found: dict[str, Any] = {}
    for base in filter(is_ours, reversed(cls.__mro__)):
        found |= vars(base) | dict.fromkeys(inspect.get_annotations(base))
    for key, value in sorted(found.items()):
        if PROTOCOLS.fullmatch(key):
            yield Entry(f"{name}.{key}", value, "", name)
        elif not key.startswith("_"):
            skip = not isinstance(value, staticmethod)
            signature = signature_of(getattr(cls, key), skip=skip) if callable(value) else ""
            yield Entry(f"{name}.{key}", value, signature, name)


def entries(module_name: str) -> Iterator[Entry]:
    """ImportError if the module needs what is not installed."""
    module = importlib.import_module(module_name)
    for key in sorted(module.__all__):
        name, value = f"{module_name}.{key}", getattr(module, key)
        if module is not accel and not is_ours(value):  # it is multiprocessing's own
            continue
        if not isinstance(value, type):
            yield Entry(name, value, signature_of(value))
        elif issubclass(value, Exception):
            yield Entry(name, value, f" is {', '.join(b.__name__ for b in value.__bases__)}")
        else:
            yield Entry(name, value, signature_of(value) if key in CONSTRUCTED else "")
            yield from members(name, value)


def module_of(line: str) -> str:
    return next(name for name in reversed(MODULES) if line.startswith(f"{name}."))


def recorded(module_name: str) -> list[str]:
    lines = (line for line in RECORD.read_text().splitlines() if not line.startswith("#"))
    return [line for line in lines if module_of(line) == module_name]


def parse(signature: str) -> list[inspect.Parameter]:
    return list(inspect.signature(eval(f"lambda {signature[1:-1]}: None")).parameters.values())


def is_compatible(old: str, new: str) -> bool:
    """Whether every call that suits the old signature means the same with the new one."""
    if not (old.startswith("(") and new.startswith("(")):
        return old == new
    rest = parse(new)
    for was in parse(old):
        if was.kind is was.KEYWORD_ONLY:
            now = next((p for p in rest if p.name == was.name), None)
        else:
            now = rest[0] if rest else None
        if now is None or not can_stand_for(was, now):
            return False
        rest.remove(now)
    return all(
        p.default is not p.empty or p.kind in (p.VAR_POSITIONAL, p.VAR_KEYWORD) for p in rest
    )


def can_stand_for(was: inspect.Parameter, now: inspect.Parameter) -> bool:
    has_name = was.kind in (was.POSITIONAL_OR_KEYWORD, was.KEYWORD_ONLY)
    is_variadic = was.kind in (was.VAR_POSITIONAL, was.VAR_KEYWORD)
    return (
        (now.kind is was.kind or (now.kind is now.POSITIONAL_OR_KEYWORD and not is_variadic))
        and (not has_name or now.name == was.name)
        and (was.default is was.empty or repr(now.default) == repr(was.default))
    )


def breaks(module_name: str) -> list[str]:
    """The recorded lines that the package no longer honours."""
    signatures = {entry.name: entry.signature for entry in entries(module_name)}
    broken = []
    for line in recorded(module_name):
        name = re.split("[( ]", line)[0]
        if name not in signatures or not is_compatible(line.removeprefix(name), signatures[name]):
            broken.append(line)
    return broken


def record_of(module_name: str) -> list[str]:
    return [entry.name + entry.signature for entry in entries(module_name)]


def prose(entry: Entry) -> str:
    """The summary, with what Markdown would take for its own escaped."""
    parts = entry.summary.split("`")
    parts[::2] = (re.sub(r"([*|<\[])", r"\\\1", part) for part in parts[::2])
    return "`".join(parts)


def title(entry: Entry) -> str:
    """An exception's bases look as they would in its class statement."""
    if entry.signature.startswith(" is "):
        return f"`{entry.key}({entry.signature.removeprefix(' is ')})`"
    return f"`{entry.key}{entry.signature}`"


def table(rows: list[Entry]) -> list[str]:
    lines = (f"| {title(row)} | {prose(row)} |" for row in rows)
    return ["\n".join(["| Name | |", "|---|---|", *lines])] if rows else []


def class_section(cls: Entry, own: list[Entry]) -> list[str]:
    """What a base class or the module has too is described only there."""
    own = [entry for entry in own if not entry.is_protocol]
    base = cls.value.__base__
    inherited = [e for e in own if is_ours(base) and e.value is vars(base).get(e.key, e)]
    ops = [entry for entry in own if entry.value is vars(accel).get(entry.key, entry)]
    fields = [entry for entry in own if entry.value is None]
    text = [f"{title(cls)}: {prose(cls)}" if cls.signature else prose(cls)]
    for label, group in ("Fields", fields), ("[Ops](#ops) as methods", ops), ("Also", inherited):
        if group:
            text.append(f"{label}: {', '.join(f'`{entry.key}`' for entry in group)}.")
    rows = [entry for entry in own if entry not in fields + ops + inherited]
    return [f"### {cls.key}", " ".join(text), *table(rows)]


def reference_of(module_name: str) -> str:
    everything = list(entries(module_name))
    top = [entry for entry in everything if not entry.owner]
    ops = [entry for entry in top if isinstance(entry.value, type(accel.add))]
    errors = [entry for entry in top if entry.signature.startswith(" is ")]
    classes = [entry for entry in top if isinstance(entry.value, type) and entry not in errors]
    blocks = [f"## {module_name}", prose(Entry(module_name, sys.modules[module_name]))]
    blocks += table([entry for entry in top if entry not in ops + errors + classes])
    for cls in classes:
        blocks += class_section(cls, [entry for entry in everything if entry.owner == cls.name])
    for heading, rows in ("Ops", ops), ("Exceptions", errors):
        blocks += [f"### {heading}", *table(rows)] if rows else []
    return "\n\n".join(blocks) + "\n"


def main() -> None:
    if broken := [line for name in MODULES for line in breaks(name)]:
        sys.exit("\n".join(["Programs that use these would break:", *broken]))
    comments = [line for line in RECORD.read_text().splitlines() if line.startswith("#")]
    lines = [line for name in MODULES for line in record_of(name)]
    RECORD.write_text("\n".join(comments + lines) + "\n")
    introduction = REFERENCE.read_text().partition("## accel\n")[0]
    REFERENCE.write_text(introduction + "\n".join(map(reference_of, MODULES)))


if __name__ == "__main__":
    main()
