"""Compile workers under the Triton releases that the newest engines install."""

import json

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
