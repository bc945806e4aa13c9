"""Starts the Triton runner as the daemon does, and finds engines for it."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from cuda_runner import BUILD, ROOT, Runner

SCRIPT = BUILD / "share/gputune/triton/run.sh"
TOY_ENGINE = ROOT / "tests/support/toy_engine"
TOY_MODULE = "vllm/model_executor/layers/fused_moe/fused_moe.py"
SKIPS_A_ROW, DROPS_A_STEP, DOES_NOT_COMPILE, CRASHES_THE_COMPILER, WRITES_FAR_OUTSIDE = range(
    101, 106
)

# Unpacked wheels, in folders named like vllm-0.35.0.
RELEASES_FOLDER = Path(os.environ.get("GPUTUNE_TEST_RELEASES", ROOT / ".deps/releases"))
RELEASES = [
    pytest.param(folder, id=folder.name)
    for engine in ("vllm", "sglang")
    for folder in sorted(RELEASES_FOLDER.glob(f"{engine}-*/"))
] or [pytest.param(None, marks=pytest.mark.skip(reason=f"no release in {RELEASES_FOLDER}"))]

# Other Triton releases than the installed one, in folders named by version.
TRITONS = [
    pytest.param(folder, id=f"triton-{folder.name}")
    for folder in sorted((ROOT / ".deps/triton").glob("*[0-9]/"))
] or [pytest.param(None, marks=pytest.mark.skip(reason="./dev test fetches other Tritons"))]

FORMATS = {
    "bf16": {"dtype": "bf16"},
    "fp16": {"dtype": "fp16"},
    "fp8": {"dtype": "fp8_e4m3"},
    "fp8_blocks": {"dtype": "fp8_e4m3", "block_n": 128, "block_k": 128},
    "fp8_channels": {"dtype": "fp8_e4m3", "per_channel_quant": True},
}

VLLM_RELEASES = [p for p in RELEASES if not (p.id or "").startswith("sglang")]
LORA = {"tokens": 21, "hidden": 320, "rank": 16, "slices": 2, "max_loras": 3, "dtype": "fp16"}
# A small shape of each family, with sizes that tiles do not divide.
FAMILY_SHAPES = {
    "ssu": {"effective_batch": 16, "headdim": 24, "dstate": 48, "cache_dtype": "fp16"},
    "lora_shrink": LORA,
    "lora_expand": LORA,
}


def engine_of(source):
    return "sglang" if source.name.startswith("sglang") else "vllm"


def environment(source, python=sys.executable):
    prefix = f"GPUTUNE_{engine_of(source).upper()}"
    return {f"{prefix}_SOURCE": str(source), f"{prefix}_PYTHON": str(python)}


def tile(block_m=16, block_n=64, block_k=32, group=1, warps=4, stages=3):
    sizes = dict(BLOCK_SIZE_M=block_m, BLOCK_SIZE_N=block_n, BLOCK_SIZE_K=block_k)
    return sizes | dict(GROUP_SIZE_M=group, num_warps=warps, num_stages=stages)


class TritonRunner(Runner):
    def __init__(self, cache, source, family="moe", **variables):
        self.op = f"{engine_of(source)}_{family}"
        self.process = subprocess.Popen(
            [SCRIPT, engine_of(source), family],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            env=os.environ | environment(source) | {"GPUTUNE_CACHE_DIR": str(cache)} | variables,
        )

    def hello(self):
        return self.must("hello", protocol=1, op=self.op)
