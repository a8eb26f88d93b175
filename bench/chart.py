"""Draws the README's chart, as SVG, from the figures of a run on this machine.

Usage: chart.py FIGURES.tsv > CHART.svg
"""

import math
import os
import platform
import re
import sys
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from html import escape
from pathlib import Path

Figures = Mapping[tuple[str, str], float]
"""Seconds, by the heading and the row under which they were recorded."""


@dataclass
class Panel:
    title: str
    is_logarithmic: bool
    rows: dict[str, tuple[str, str]]
    """For each label, the key of its figure."""


TRIP = "roundtrip: a 4 KiB tensor"
STEP = "training: a step of the demo's model, "
TOKEN = "decode: a token of GPT-2, "
PANELS = [
    Panel(
        "Handoff to another process, one way, in C",
        True,
        {
            "One cache line": ("handoff", "line"),
            "Bare model, no library": ("handoff", "bare"),
            "accel, 4 B": ("handoff", "accel, 4 B"),
            "accel, 1 GiB": ("handoff", "accel, 1 GiB"),
            "iceoryx, 4 B": ("handoff", "iceoryx, 4 B"),
            "Unix socket, 4 B": ("handoff", "socket, 4 B"),
            "Unix socket, 1 MiB": ("handoff", "socket, 1 MiB"),
        },
    ),
    Panel(
        "Round trip of 4 KiB, in Python",
        True,
        {
            "accel's channels": (TRIP, "accel channels"),
            "accel's drop-in queue": (TRIP, "accel.multiprocessing.Queue"),
            "iceoryx2, bare bytes": (TRIP, "iceoryx2"),
            "shared_memory, one buffer": (TRIP, "shared_memory and semaphores"),
            "PyTorch's fastest queue": (TRIP, "torch, SimpleQueue and file_system"),
            "PyTorch's default queue": (TRIP, "torch.multiprocessing.Queue"),
        },
    ),
    Panel(
        "The demo's training step",
        False,
        {
            "accel, 1 thread": (STEP + "1 thread", "accel"),
            "PyTorch, 1 thread": (STEP + "1 thread", "torch"),
            "accel, 2 threads": (STEP + "2 threads", "accel"),
            "PyTorch, 2 threads": (STEP + "2 threads", "torch"),
        },
    ),
    Panel(
        "A token of GPT-2",
        False,
        {
            "accel, 1 thread": (TOKEN + "1 thread", "accel"),
            "PyTorch, 1 thread": (TOKEN + "1 thread", "torch, bare"),
            "accel, 2 threads": (TOKEN + "2 threads", "accel"),
            "PyTorch, 2 threads": (TOKEN + "2 threads", "torch, bare"),
        },
    ),
]

COLUMNS, MARGIN, LINE = 2, 16, 21
LABEL_WIDTH, PLOT_WIDTH, VALUE_WIDTH = 170, 190, 58
PANEL_WIDTH = LABEL_WIDTH + PLOT_WIDTH + VALUE_WIDTH

# The chart has its own background, so it stays legible on a page whose theme is not the system's.
STYLE = """
text { font: 12px system-ui, sans-serif; fill: #1f2328 }
.page { fill: #fff } .grid { stroke: #d8dee4 } .peer { fill: #818b98 } .note { fill: #59636e }
.accel { fill: #0b62d0; font-weight: 600 } .title { font-size: 13px; font-weight: 600 }
@media (prefers-color-scheme: dark) {
text { fill: #e6edf3 } .page { fill: #0d1117 } .grid { stroke: #30363d } .note { fill: #9198a1 }
.accel { fill: #58a6ff } }
"""


def read_figures(path: Path) -> Figures:
    lines = (line.split("\t") for line in path.read_text().splitlines())
    return {(heading, row): float(seconds) for heading, row, seconds in lines}


def describe_machine() -> str:
    cpu = dict(re.findall(r"^(.+?)\s*: (.*)$", Path("/proc/cpuinfo").read_text(), re.MULTILINE))
    flags = cpu.get("flags", "").split()
    name = cpu.get("model name", platform.machine())
    if "cpu family" in cpu:
        name += f" (family {cpu['cpu family']}, model {cpu['model']})"
    vectors = " with AVX-512" if "avx512f" in flags else " with AVX2" if "avx2" in flags else ""
    kind = "virtual " if "hypervisor" in flags else ""
    return f"{name}{vectors}, {os.cpu_count()} {kind}processors"


def format_time(seconds: float) -> str:
    rounded = float(f"{seconds:.3g}")
    units = (("s", 1), ("ms", 1e-3), ("\N{MICRO SIGN}s", 1e-6))
    unit, size = next((each for each in units if rounded >= each[1]), ("ns", 1e-9))
    return f"{rounded / size:.3g} {unit}"


def text(x: float, y: float, words: str, style: str = "", anchor: str = "start") -> str:
    place = f'x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}"'
    return f'<text {place} class="{style}">{escape(words, quote=False)}</text>'


def decades(times: list[float]) -> tuple[int, int]:
    """The powers of ten on either side of the times."""
    return math.floor(math.log10(min(times))), math.floor(math.log10(max(times))) + 1


def logarithmic_x(seconds: float, times: list[float]) -> float:
    low, high = decades(times)
    return LABEL_WIDTH + PLOT_WIDTH * (math.log10(seconds) - low) / (high - low)


def draw_decades(times: list[float], bottom: float) -> Iterator[str]:
    low, high = decades(times)
    for power in range(low, high + 1):
        x = logarithmic_x(10**power, times)
        yield f'<path class="grid" d="M{x:.1f} {LINE + 6}V{bottom}"/>'
        if (power - low) % 2 == 0:
            yield text(x, bottom + 14, format_time(10**power), "note", "middle")


def draw_panel(panel: Panel, figures: Figures) -> Iterator[str]:
    """A bar's length means nothing on a logarithmic scale, so that has dots."""
    times = [figures[key] for key in panel.rows.values() if key in figures]
    yield text(0, 14, panel.title + " (log scale)" * panel.is_logarithmic, "title")
    if times and panel.is_logarithmic:
        yield from draw_decades(times, LINE * (len(panel.rows) + 1) + 8)
    for row, (label, key) in enumerate(panel.rows.items(), start=2):
        y, is_ours = LINE * row - 4, label.startswith("accel")
        mark, words = ("accel", "accel") if is_ours else ("peer", "")
        yield text(0, y + 4, label, words)
        if key not in figures:
            yield text(LABEL_WIDTH + 4, y + 4, "not measured", "note")
            continue
        if panel.is_logarithmic:
            x = logarithmic_x(figures[key], times)
            yield f'<circle class="{mark}" cx="{x:.1f}" cy="{y}" r="5"/>'
        else:
            length = PLOT_WIDTH * figures[key] / max(times)
            x = LABEL_WIDTH + length
            yield f'<path class="{mark}" d="M{LABEL_WIDTH} {y - 7}h{length:.1f}v14H{LABEL_WIDTH}"/>'
        yield text(x + 8, y + 4, format_time(figures[key]), words)


def draw(figures: Figures) -> str:
    shapes, top = [], MARGIN
    for first in range(0, len(PANELS), COLUMNS):
        band = PANELS[first : first + COLUMNS]
        for column, panel in enumerate(band):
            left = MARGIN + column * (PANEL_WIDTH + MARGIN)
            shapes += [f'<g transform="translate({left} {top})">', *draw_panel(panel, figures)]
            shapes.append("</g>")
        top += LINE * max(len(panel.rows) + 2 + panel.is_logarithmic for panel in band)
    caption = f"Medians of one run; less is better. {describe_machine()}."
    width, height = MARGIN + COLUMNS * (PANEL_WIDTH + MARGIN), top + MARGIN + 8
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}"'
            f' viewBox="0 0 {width} {height}" role="img">',
            "<title>The times of accel beside those of its peers</title>",
            f"<style>{STYLE}</style>",
            f'<rect class="page" width="{width}" height="{height}" rx="6"/>',
            *shapes,
            text(MARGIN, top + 8, caption, "note"),
            "</svg>",
        ]
    )


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    sys.stdout.buffer.write(f"{draw(read_figures(Path(sys.argv[1])))}\n".encode())
