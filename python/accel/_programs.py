"""The commands that pip puts on PATH. Each becomes the program of its name in this folder."""

import os
import signal
import sys
from pathlib import Path
from typing import NoReturn


def _become(name: str) -> NoReturn:
    # Python ignores these, which the program would inherit.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    program = str(Path(__file__).with_name(name))
    os.execv(program, [program, *sys.argv[1:]])


def accelctl() -> NoReturn:
    _become("accelctl")


def acceld() -> NoReturn:
    _become("acceld")
