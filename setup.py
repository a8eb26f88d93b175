"""Has the Makefile build the extension, the library and both programs, all for one folder."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

# The extension finds the library beside it, and the library the daemon.
COMPANIONS = ("libaccel.so.0", "acceld", "accelctl")
WITH_MPI = "libaccel-mpi.so.0"

LACKING = """
error: building libaccel needs Linux, a C compiler, make, pkg-config, Python's headers, and the
development files of hwloc (2.5 or later), libnuma and Jansson. On Debian or Ubuntu:

    apt-get install gcc make pkg-config python3-dev libhwloc-dev libnuma-dev libjansson-dev
"""


def version() -> str:
    header = Path("libaccel/include/accel/status.h").read_text()
    return str(re.findall(r'define ACCEL_VERSION "(.*)"', header)[0])


def companions_in(folder: Path) -> tuple[str, ...]:
    return (*COMPANIONS, WITH_MPI) if (folder / WITH_MPI).exists() else COMPANIONS


class BuildWithMake(build_ext):
    def make(self, *arguments: str) -> bool:
        # A make that runs pip must not hand down its own settings.
        environment = {"CFLAGS": "-O2", **os.environ, "MAKEFLAGS": ""}
        command = ["make", "--silent", f"BUILD={self.build_temp}", f"PYTHON={sys.executable}"]
        return subprocess.run([*command, *arguments], env=environment, check=False).returncode == 0

    def build_extension(self, ext: Extension) -> None:
        if sys.platform != "linux" or not shutil.which("make") or not self.make("dependencies"):
            sys.exit(LACKING)
        if not self.make(f"--jobs={len(os.sched_getaffinity(0))}", "python"):
            sys.exit(LACKING)
        extension = Path(self.get_ext_fullpath(ext.name))
        extension.parent.mkdir(parents=True, exist_ok=True)
        built = Path(self.build_temp, "python/accel")
        for name in (extension.name, *companions_in(built)):
            shutil.copy(built / name, extension.parent)

    def copy_extensions_to_source(self) -> None:
        """For pip install --editable."""
        super().copy_extensions_to_source()
        for name in companions_in(Path(self.build_lib, "accel")):
            # Not overwritten, since a running daemon may have it mapped.
            Path("python/accel", name).unlink(missing_ok=True)
            shutil.copy(Path(self.build_lib, "accel", name), "python/accel")


setup(
    version=version(),
    ext_modules=[Extension("accel._core", sources=[])],
    cmdclass={"build_ext": BuildWithMake},
)
