"""The Triton runner as a process, without a GPU."""

import importlib.util
import json
import os
import shutil
import subprocess
import sys
import venv

import pytest
from cuda_runner import ROOT, moe_shape
from harness import Gpu
from triton_runner import (
    CRASHES_THE_COMPILER,
    DOES_NOT_COMPILE,
    FORMATS,
    RELEASES,
    TOY_ENGINE,
    TOY_MODULE,
    TritonRunner,
    tile,
)

from gputune_triton.engines import SGLANG, VLLM, version_of

SHAPE = moe_shape(64, 8, 2, 256, 128)
needs_triton = pytest.mark.skipif(
    not all(map(importlib.util.find_spec, ("torch", "triton"))), reason="needs torch and triton"
)


@pytest.fixture(scope="module")
def bare(tmp_path_factory):
    """A virtual environment with nothing in it."""
    folder = tmp_path_factory.mktemp("bare")
    venv.create(folder, symlinks=True)
    return folder


def compile_reply(runner, config, shape=SHAPE, arch="sm_90"):
    return runner.ask("compile", op=runner.op, arch=arch, shape=shape, config=config)


@pytest.mark.parametrize(
    ("op", "python", "source", "advice"),
    [
        ("vllm_moe", "/no/python", "", ["interpreter", "GPUTUNE_VLLM_PYTHON"]),
        ("vllm_moe", None, "", ["has no vLLM", "GPUTUNE_VLLM_PYTHON", "GPUTUNE_VLLM_SOURCE"]),
        ("sglang_moe", None, "", ["has no SGLang", "GPUTUNE_SGLANG_SOURCE"]),
        ("vllm_moe", None, "/no/source", ["/no/source: no such folder", "checkout"]),
        ("sglang_moe", None, TOY_ENGINE, ["no SGLang source", "checkout"]),
        ("vllm_moe", None, os.path.relpath(TOY_ENGINE), ["has no torch", "GPUTUNE_VLLM_PYTHON"]),
    ],
)
def test_an_op_without_its_engine_is_unavailable_and_says_what_to_set(
    node, bare, op, python, source, advice
):
    prefix = f"GPUTUNE_{op.removesuffix('_moe').upper()}"
    node.env |= {f"{prefix}_PYTHON": str(python or bare), f"{prefix}_SOURCE": str(source)}
    node.set_gpus(Gpu("GPU-0"))
    assert node.start().tune(op, SHAPE)["state"] == "failed"
    [listed] = node.call("ops", op=op)
    assert listed["state"] == "unavailable"
    assert all(words in listed["reason"] for words in advice), listed["reason"]


def test_the_two_manifests_differ_only_in_their_engine():
    vllm, sglang = (
        (ROOT / f"kernels/ops/{e.name}_moe/op.json").read_text() for e in (VLLM, SGLANG)
    )
    assert vllm.replace("vllm", "sglang").replace("vLLM", "SGLang") == sglang


def test_a_source_may_be_a_checkout_or_the_package(tmp_path):
    assert VLLM.package_under(TOY_ENGINE) == VLLM.package_under(TOY_ENGINE / "vllm")
    assert version_of(VLLM.package_under(TOY_ENGINE)) == "0.0.1+toy"
    (tmp_path / "python/sglang/srt").mkdir(parents=True)
    assert SGLANG.package_under(tmp_path) == tmp_path / "python/sglang"


BACKEND = """
import os
from gputune_triton.protocol import Failure, Sample, serve

class Backend:
    def check(self, config):
        print("from Python")
        os.system("echo from a compiler")
        errors = [Failure("wrong", "a\\nb"), RuntimeError("out of memory"), OSError("x" * 9999)]
        self.poisoned = config["fault"] == 2
        raise errors[config["fault"]]
    def measure(self, configs):
        return [Sample(config["us"], 1000, config["us"] > 5) for config in configs]
    def is_poisoned(self):
        return self.poisoned

serve(Backend)
"""


def test_every_request_gets_one_reply_and_nothing_else_reaches_stdout():
    requests = [{"do": "check", "config": {"fault": fault}} for fault in range(3)]
    requests += [{"do": "measure", "configs": [{"us": 2}, {"us": 9}], "unknown": 1}]
    requests += [{"do": "dance"}, {"do": "check"}, {"do": "hello", "protocol": 2}, []]
    done = subprocess.run(
        [sys.executable, "-c", BACKEND],
        input="".join(json.dumps(request) + "\n" for request in requests).encode() + b"\xff{\n",
        cwd=ROOT / "kernels/runner/python",
        capture_output=True,
        timeout=60,
        check=True,
    )
    wrong, full, poisoned, timed, *refused = map(json.loads, done.stdout.splitlines())
    assert wrong == {"ok": False, "why": "wrong", "message": "a b"}
    assert full["why"] == "memory" and "restart" not in full
    assert poisoned["restart"] and len(poisoned["message"]) < 1000
    assert timed == {"ok": True, "time_us": [2, 9], "clock_mhz": [1000, 1000], "disturbed": [1]}
    causes = ["dance", '"config"', "protocol 1", "JSON object", "JSON object"]
    assert all(cause in reply["message"] for cause, reply in zip(causes, refused, strict=True))


@needs_triton
def test_a_compile_worker_outlives_bad_configs(tmp_path):
    refusals = [
        (tile(256, 256, 256, warps=8, stages=5), "invalid", "shared memory"),
        (tile(block_m=48), "invalid", "power of two"),
        ({"BLOCK_SIZE_M": "16"}, "invalid", "positive integer"),
        (tile(group=DOES_NOT_COMPILE), "compile", "not supported"),
        (tile(group=CRASHES_THE_COMPILER), "compile", "SIGABRT"),
        (tile() | {"waves_per_eu": 2}, "compile", "waves_per_eu"),
    ]
    with TritonRunner(tmp_path, TOY_ENGINE) as runner:
        for config, why, cause in refusals:
            reply = compile_reply(runner, config)
            assert reply["why"] == why and cause in reply["message"], reply
        assert not list(tmp_path.rglob("*.cubin"))
        for tokens in (64, 1, 24, 4096):
            assert compile_reply(runner, tile(), SHAPE | {"tokens": tokens})["ok"]
        with open(f"/proc/{runner.process.pid}/maps") as libraries:
            assert "libtorch" not in libraries.read()
    assert len(list(tmp_path.rglob("*.cubin"))) == 2, "one for each product, at all token counts"


@needs_triton
@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("    some_option=None,", "    new_layout,", "needs new_layout"),
        ("def invoke_fused_moe_kernel", "def launch", "no invoke_fused_moe_triton_kernel or"),
        ("def fused_moe_kernel", "def newer_kernel", "no fused_moe_kernel in"),
        ("    fused_moe_kernel[grid]", "    dict if grid else max", "did not launch"),
        ("import json", "import json as", "SyntaxError"),
    ],
)
def test_a_release_that_is_not_understood_is_refused(tmp_path, old, new, cause):
    source = shutil.copytree(TOY_ENGINE, tmp_path / "engine")
    (source / TOY_MODULE).write_text((source / TOY_MODULE).read_text().replace(old, new))
    with TritonRunner(tmp_path, source) as runner:
        message = compile_reply(runner, tile())["message"]
    assert all(words in message for words in (cause, "vLLM 0.0.1+toy", "GPUTUNE_VLLM_SOURCE"))


@needs_triton
@pytest.mark.parametrize("release", RELEASES)
def test_a_release_compiles_in_every_format_without_a_gpu(tmp_path, release):
    with TritonRunner(tmp_path, release, CUDA_VISIBLE_DEVICES="") as runner:
        for axes in FORMATS.values():
            before = len(list(tmp_path.rglob("*.cubin")))
            assert compile_reply(runner, tile(32), SHAPE | axes) == {"ok": True}
            assert len(list(tmp_path.rglob("*.cubin"))) >= before + 2
