"""Device names as values."""

from __future__ import annotations

from typing import Literal, final

from accel import _core


@final
class DeviceName:
    """'/job:J/replica:R/task:T/device:TYPE:N', or any part of it. A field that is unset is None.

    Its str is the canonical form. A malformed name raises ValueError, and wherever a method takes
    another name, a str will do.
    """

    __slots__ = ("_fields", "_text")

    def __init__(self, name: str | DeviceName = "") -> None:
        self._text: str = _core._rewrite_device_name("normalize", _text_of(name))
        self._fields = _core._parse_device_name(self._text, False)

    @staticmethod
    def local(name: str) -> DeviceName:
        """From a local name, such as 'CPU:10', which needs both its type and its number."""
        *_, kind, number = _core._parse_device_name(name, True)
        return DeviceName(f"/device:{kind}:{number}")

    @property
    def job(self) -> str | None:
        """The job, or None."""
        return self._fields[0]

    @property
    def replica(self) -> int | None:
        """The replica's number, or None."""
        return self._fields[1]

    @property
    def task(self) -> int | None:
        """The task's number, or None."""
        return self._fields[2]

    @property
    def type(self) -> str | None:
        """'CPU', 'GPU' or another type, or None."""
        return self._fields[3]

    @property
    def id(self) -> int | None:
        """The device's number, or None."""
        return self._fields[4]

    @property
    def address_space(self) -> DeviceName:
        """The name without its type and id."""
        return DeviceName(_core._rewrite_device_name("address_space", self._text))

    @property
    def host(self) -> DeviceName:
        """The same address space's CPU 0."""
        return DeviceName(_core._rewrite_device_name("host", self._text))

    def split(self) -> tuple[str, str]:
        """The address space, which may be '', and the local name. It needs type and id."""
        return _core._split_device_name(self._text)

    def canonicalize(self, base: str | DeviceName) -> DeviceName:
        """With its unset fields taken from a base that has all five."""
        return DeviceName(_core._canonicalize_device_name(self._text, _text_of(base)))

    def merge(
        self,
        other: str | DeviceName,
        mode: Literal["strict", "soft", "override", "fill"] = "strict",
    ) -> DeviceName:
        """The fields of both. Where they differ, 'strict' raises ValueError and 'fill' keeps these.

        'soft' unsets, and 'override' takes the other's, a type or id that differs. Both raise for a
        different job, replica or task.
        """
        return DeviceName(_core._merge_device_names(self._text, _text_of(other), mode))

    def matches(self, pattern: str | DeviceName) -> bool:
        """Whether each field that the pattern sets is set and equal here."""
        return _core._compare_device_names("matches", DeviceName(pattern)._text, self._text)

    def compatible(self, other: str | DeviceName) -> bool:
        """Whether no field that both set differs."""
        return _core._compare_device_names("compatible", self._text, DeviceName(other)._text)

    def same_address_space(self, other: str | DeviceName) -> bool:
        """Whether job, replica and task are all set and equal."""
        return _core._compare_device_names("same", self._text, DeviceName(other)._text)

    def different_address_space(self, other: str | DeviceName) -> bool:
        """Whether a job, replica or task that both set differs."""
        return _core._compare_device_names("different", self._text, DeviceName(other)._text)

    def __eq__(self, other: object) -> bool:
        return self._text == other._text if isinstance(other, DeviceName) else NotImplemented

    def __hash__(self) -> int:
        return hash(self._text)

    def __str__(self) -> str:
        return self._text

    def __repr__(self) -> str:
        return f"accel.DeviceName({self._text!r})"


def _text_of(name: str | DeviceName) -> str:
    if not isinstance(name, str | DeviceName):
        raise TypeError(f"a device's name is a str or a DeviceName, not {type(name).__name__}")
    return name._text if isinstance(name, DeviceName) else name
