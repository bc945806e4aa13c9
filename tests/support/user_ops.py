"""Writes folders that hold a user's kernel."""

import json
import math
import os
import struct
import subprocess
import sys
from pathlib import Path

from cuda_runner import ROOT, Runner

FAULTY = (Path(__file__).parent / "kernels/faulty.cu").read_text()


def buffer(name, role, dtype="fp32", size="n", **more):
    return {"name": name, "dtype": dtype, "size": size, "role": role, **more}


def scalar(name, value, dtype="int32"):
    return {"name": name, "dtype": dtype, "value": value}


def write_op(folder, source=FAULTY, modes=("slow", "fast"), kernel=(), **changes):
    """By default the op of faulty.cu. A change to None removes the field."""
    manifest = {
        "name": folder.name,
        "runner": "cuda",
        "shape": {"n": {"match": "ceil", "sweep": [1000]}},
        "params": {"MODE": {"values": list(modes)}},
        "kernel": {"source": "k.cu", "entry": "twice", "grid": "cdiv(n, 128)", "block": 128}
        | dict(kernel),
        "arguments": [buffer("out", "out"), buffer("x", "in"), scalar("n", "n")],
        "reference": "default",
    } | changes
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "k.cu").write_text(source)
    kept = {name: value for name, value in manifest.items() if value is not None}
    (folder / "op.json").write_text(json.dumps(kept, indent=1))
    return folder


def write_npy(path, values, descr="<f4", shape=None, fortran=False):
    shape = shape or (len(values),)
    assert math.prod(shape) == len(values)
    code = {"f2": "e", "f4": "f", "f8": "d", "i4": "i", "i8": "q", "u2": "H"}[descr[1:]]
    header = repr({"descr": descr, "fortran_order": fortran, "shape": shape}).encode() + b"\n"
    data = struct.pack(f"{descr[0]}{len(values)}{code}", *values)
    path.write_bytes(b"\x93NUMPY\1\0" + struct.pack("<H", len(header)) + header + data)


def python_environment(*more_packages):
    """In which `python3` is this interpreter, and imports this checkout's package."""
    packages = [ROOT / "client/python", ROOT / "kernels/runner/python", *more_packages]
    return os.environ | {
        "PATH": os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]]),
        "PYTHONPATH": os.pathsep.join(map(str, packages)),
    }


class PythonRunner(Runner):
    def __init__(self, cache, folder, *more_packages):
        self.process = subprocess.Popen(
            [sys.executable, "op.py"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            cwd=folder,
            env=python_environment(*more_packages) | {"GPUTUNE_CACHE_DIR": str(cache)},
        )
