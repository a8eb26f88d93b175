"""Which lines hold memory, cause copies and take time."""

import atexit
import os
from dataclasses import dataclass
from types import TracebackType

from accel import _core

_Path = str | bytes | os.PathLike[str] | os.PathLike[bytes]

_PACKAGE = os.path.join(os.path.dirname(__file__), "")


@dataclass(frozen=True)
class SnapshotRow:
    """What one op has done at one line. A row of hidden copies has a reason."""

    op: str
    function: str
    file: str
    line: int
    device: str
    reason: str
    live_tensors: int
    retained_bytes: int
    live_bytes: int
    padding_bytes: int
    peak_bytes: int
    peak_padding_bytes: int
    allocations: int
    allocated_bytes: int
    copies: int
    copied_bytes: int
    calls: int
    time_ns: int


class Snapshot:
    """A profile's counts at one moment. Print it for a report, or subtract an earlier one.

    `rows` starts with those that have the most live bytes, and `total` is their sum.
    """

    rows: tuple[SnapshotRow, ...]
    total: SnapshotRow

    def __init__(self, handle: object) -> None:
        import json  # only here, so that importing accel stays quick

        self._handle = handle
        report = json.loads(self.json())
        self.rows = tuple(SnapshotRow(**row) for row in report["rows"])
        self.total = SnapshotRow(**report["total"])

    def json(self) -> str:
        """The report, as JSON."""
        return _core._snapshot_report(self._handle, True)

    def __str__(self) -> str:
        return _core._snapshot_report(self._handle, False)

    def __repr__(self) -> str:
        return f"<accel.Snapshot of {len(self.rows)} rows, {self.total.live_bytes} live bytes>"

    def __sub__(self, earlier: "Snapshot") -> "Snapshot":
        if not isinstance(earlier, Snapshot):
            return NotImplemented
        return Snapshot(_core._snapshot_difference(self._handle, earlier._handle))


class Profile:
    """Counts until it is stopped or collected, or its `with` block ends. See accel.profile()."""

    def __init__(self, handle: object) -> None:
        self._handle = handle

    def snapshot(self) -> Snapshot:
        """The counts now or, once it has stopped, at that moment."""
        return Snapshot(_core._profile_snapshot(self._handle))

    def save_timeline(self, path: _Path) -> None:
        """Write this process's latest events as JSON, for Perfetto."""
        _core._profile_save_timeline(self._handle, os.fsencode(path))

    def stop(self) -> None:
        """Stop, and write the last reports if it has a folder. A second call does nothing."""
        _with_folders.discard(self)
        _core._profile_stop(self._handle)

    def __enter__(self) -> "Profile":
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        self.stop()

    def __str__(self) -> str:
        return str(self.snapshot())

    def __repr__(self) -> str:
        return "<accel.Profile>"


_with_folders: set[Profile] = set()


def profile(folder: _Path | None = None, *, timeline_events: int | None = None) -> Profile:
    """Start to watch all threads of this process. Tensors that exist already do not count.

    With a folder, this process and those that it forks keep reports and events there, and the
    profile runs until it is stopped or the program ends.
    """
    path = None if folder is None else os.fsencode(folder)
    started = Profile(_core._profile_start(_PACKAGE, path, timeline_events))
    if path is not None:
        _with_folders.add(started)
    return started


def merge_timelines(folder: _Path, path: _Path) -> None:
    """Write one timeline, for Perfetto, of all processes that have events in the folder."""
    _core._profile_merge_timelines(os.fsencode(folder), os.fsencode(path))


def _warn(error: Exception) -> None:
    import warnings

    warnings.warn(f"accel cannot profile: {error}", RuntimeWarning, stacklevel=1)


def stop_at_exit() -> None:
    """Before the interpreter frees its objects, so that the last reports still show the leaks."""
    for running in list(_with_folders):
        try:
            running.stop()
        except (OSError, MemoryError, LookupError, ValueError) as error:
            _warn(error)


def _follow_environment() -> None:
    try:
        _with_folders.add(Profile(_core._profile_from_environment(_PACKAGE)))
    except (OSError, MemoryError, LookupError, ValueError) as error:
        _warn(error)


atexit.register(stop_at_exit)
if os.environ.get("ACCEL_PROFILE"):
    _follow_environment()
