"""What the tests of import, export and --model share."""

import json
import shlex
import sys
from pathlib import Path

from harness import StandinOp
from samples import sample

SWEEP = [1, 2, 4, 8, 16, 24, 32, 48, 64, 96, 128, 256, 512, 1024, 1536, 2048, 3072, 4096]
MIXTRAL = {
    "model_type": "mixtral",
    "num_local_experts": 8,
    "num_experts_per_tok": 2,
    "hidden_size": 4096,
    "intermediate_size": 14336,
    "torch_dtype": "bfloat16",
}


def samples(folder):
    return sample(f"formats/{folder}")


def tiles(m=16, **more):
    sizes = {"BLOCK_SIZE_M": m, "BLOCK_SIZE_N": 64, "BLOCK_SIZE_K": 64, "GROUP_SIZE_M": 1}
    return sizes | {"num_warps": 4, "num_stages": 3} | more


def save(path, content, indent=4):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(content, indent=indent))
    return path


def load_all(folder):
    """Each JSON file below the folder, by its relative path."""
    paths = sorted(Path(folder).rglob("*.json"))
    return {str(path.relative_to(folder)): json.loads(path.read_text()) for path in paths}


def standin_program(node, name, preamble=""):
    """A program on the daemon's PATH that is the stand-in runner. Returns what scripts it."""
    op = StandinOp(node.folder / "standins", name)
    program = op.folder / name
    runner = shlex.join([sys.executable, "-S", str(Path(__file__).parent / "standin/runner.py")])
    program.write_text(f"#!/bin/sh\n{preamble}\ncd '{op.folder}' && exec {runner}\n")
    program.chmod(0o755)
    node.env["PATH"] = f"{op.folder}:{node.env['PATH']}"
    return op
