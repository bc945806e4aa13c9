"""Compile workers under the Triton releases that the newest engines install."""

import json
import os
import subprocess
import sys

import pytest
from cuda_runner import ROOT, moe_shape
from triton_runner import FORMATS, RELEASES, TRITONS, TritonRunner, tile
from user_ops import PythonRunner

pytest.importorskip("torch")

SHAPE = moe_shape(64, 8, 2, 256, 128)


def compiled_by(cache):
    records = [cubin.with_suffix(".json") for cubin in cache.rglob("*.cubin")]
    return {json.loads(record.read_text())["triton_version"] for record in records}


@pytest.mark.parametrize("triton", TRITONS)
@pytest.mark.parametrize("release", RELEASES)
def test_an_engines_kernel_compiles(tmp_path, release, triton):
    with TritonRunner(tmp_path, release, PYTHONPATH=str(triton), CUDA_VISIBLE_DEVICES="") as runner:
        for name in ("bf16", "fp8_blocks"):
            shape = SHAPE | FORMATS[name]
            runner.must("compile", op=runner.op, arch="sm_90", shape=shape, config=tile(32))
    assert compiled_by(tmp_path) == {triton.name}


@pytest.mark.parametrize("triton", TRITONS)
def test_a_users_kernel_compiles(tmp_path, triton):
    request = {"shape": {"n": 4096, "dtype": "bf16"}, "config": {"BLOCK": 256, "num_warps": 2}}
    with PythonRunner(tmp_path, ROOT / "client/tunectl/templates/triton", triton) as runner:
        runner.must("compile", arch="sm_90", **request)
    assert compiled_by(tmp_path) == {triton.name}


OWN_KERNELS = """
import json, sys, triton
from gputune_triton.builder import AbsentDriver, Builder
from gputune_triton.calls import KernelCall
from gputune_triton.device import Device
from gputune_triton.moe import glue
from gputune_triton.moe.shape import Shape
from gputune_triton.protocol import Failure
from gputune_triton.timing import pacing_call
import torch

def empty(dtype):
    return torch.empty(64, 256, dtype=dtype, device="meta")

wide, narrow = empty(torch.bfloat16), empty(torch.float8_e4m3fn)
scales, ids = empty(torch.float32), empty(torch.int32)
sizes = 32, 8, 2, 256, 256, "fp8_e4m3"
calls = [
    pacing_call(ids, empty(torch.int64)),
    glue.activate(Shape(*sizes, 128, 128), wide, narrow, scales, ids),
    glue.activate(Shape(*sizes, gated=False, per_channel_quant=True), wide, narrow, scales, None),
    glue.combine(Shape(*sizes), wide, ids, wide),
]
try:
    Builder(Device(90)).require(calls, "a small kernel")
except Failure as failure:
    sys.exit(f"{failure.why}: {failure}")
hits = []
triton.knobs.compilation.listener = lambda cache_hit, **more: hits.append(cache_hit)
triton.runtime.driver.set_active(AbsentDriver(Device(90)))
sizes = [len(call.compile().kernel) for call in calls]
print(json.dumps({"version": triton.__version__, "hits": hits, "sizes": sizes}))
"""


def build_own_kernels(tmp_path, triton, **variables):
    script = tmp_path / "own.py"
    script.write_text(OWN_KERNELS)
    path = f"{triton}:{ROOT}/kernels/runner/python"
    env = os.environ | {"PYTHONPATH": path, "GPUTUNE_CACHE_DIR": str(tmp_path)} | variables
    return subprocess.run(
        [sys.executable, script], env=env, capture_output=True, text=True, timeout=300
    )


@pytest.mark.parametrize("triton", TRITONS)
def test_a_launch_finds_in_the_cache_what_a_child_compiled(tmp_path, triton):
    done = build_own_kernels(tmp_path, triton)
    assert done.returncode == 0, done.stderr
    result = json.loads(done.stdout)
    assert result["version"] == triton.name
    assert result["hits"] == [True] * 4 and min(result["sizes"]) > 0


@pytest.mark.parametrize("triton", TRITONS[-1:])
def test_a_broken_toolchain_is_an_error_and_not_the_fault_of_a_config(tmp_path, triton):
    ptxas = tmp_path / "ptxas"
    ptxas.write_text('#!/bin/sh\necho "release 12.9"\ntest "$1" = --version\n')
    ptxas.chmod(0o755)
    broken = dict.fromkeys(("TRITON_PTXAS_PATH", "TRITON_PTXAS_BLACKWELL_PATH"), str(ptxas))
    done = build_own_kernels(tmp_path, triton, **broken)
    assert f"error: the toolchain is broken: Triton {triton.name}" in done.stderr
    assert not [path for path in tmp_path.rglob("outcomes/*") if not path.suffix]
