"""Starts gputune's programs from Python. The wheel's two commands are the functions at the end."""

import os
import shutil
import signal
import sys
from pathlib import Path
from typing import NoReturn

from gputune._installation import pip_nvrtc, prefixes, wheel_prefix
from gputune.errors import Error


def program(name: str) -> str:
    for prefix in prefixes():
        if os.access(path := prefix / "bin" / name, os.X_OK):
            return str(path)
    raise Error(f"cannot find {name}: run `pip install .` in the root of gputune's source")


def environment() -> dict[str, str]:
    """This process's, changed so that runners use the packages that this interpreter has."""
    variables = dict(os.environ)
    scripts = Path(sys.executable).parent
    if shutil.which("python3") != str(scripts / "python3"):
        variables["PATH"] = os.pathsep.join([str(scripts), *os.get_exec_path()])
    # The programs look in their own site-packages, but `pip install --user` makes a second one.
    prefix = wheel_prefix()
    if folders := {str(f.parent) for f in pip_nvrtc() if prefix != f.parents[3] / "gputune/native"}:
        paths = filter(None, [variables.get("LD_LIBRARY_PATH"), *sorted(folders)])
        variables["LD_LIBRARY_PATH"] = os.pathsep.join(paths)
    return variables


def _execute(name: str) -> NoReturn:
    # Python ignores these, and the program would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    path = program(name)
    os.execve(path, [path, *sys.argv[1:]], environment())


def tunectl() -> NoReturn:
    _execute("tunectl")


def gputuned() -> NoReturn:
    _execute("gputuned")
