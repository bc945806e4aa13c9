"""vLLM's Mamba and LoRA kernels, from its real source, on the processor."""

import importlib
import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor
from unittest import mock

import pytest

pytest.importorskip("torch")
pytest.importorskip("triton")

from triton_runner import FAMILY_SHAPES, VLLM_RELEASES, TritonRunner

from gputune_triton.calls import run_all
from gputune_triton.device import Device
from gputune_triton.engines import VLLM
from gputune_triton.families import FAMILIES
from gputune_triton.protocol import Failure


def load(release, name, gpu="Toy GPU"):
    module, kind = FAMILIES[name]
    family = getattr(importlib.import_module(f"gputune_triton.families.{module}"), kind)
    return family(VLLM, VLLM.package_under(release), Device(90, gpu))


def verdicts(release, name):
    """Of a whole launch, and of one that leaves out the last of its blocks."""
    family = load(release, name)
    shape = family.parse(FAMILY_SHAPES[name])
    problem, found = family.problem(shape, "cpu"), []
    for missing in (0, 1):
        [call] = family.calls(problem, family.starting_points(shape)[0])
        meta = dict(zip(call.kernel.arg_names, call.args, strict=False)) | call.kwargs
        x, y, z = call.grid(meta) if callable(call.grid) else call.grid
        call.grid = (x, y - missing, z) if y > 1 else (x - missing, y, z)
        problem.reset()
        run_all([call])
        try:
            problem.verify()
            found.append("right")
        except Failure as failure:
            found.append(failure.why)
    return found


@pytest.fixture(scope="module")
def interpreter():
    """Triton chooses its interpreter on import, so checks run in a process of their own."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        with mock.patch.dict(os.environ, TRITON_INTERPRET="1"):
            pool.submit(int).result(60)
        yield pool


@pytest.mark.parametrize("release", VLLM_RELEASES)
@pytest.mark.parametrize("name", FAMILIES)
def test_the_check_tells_right_from_wrong(interpreter, release, name):
    assert interpreter.submit(verdicts, release, name).result(300) == ["right", "wrong"]


@pytest.mark.parametrize("release", VLLM_RELEASES)
@pytest.mark.parametrize("name", FAMILIES)
def test_workers_compile_what_is_timed(release, name):
    family = load(release, name)
    shape = family.parse(FAMILY_SHAPES[name])
    config = family.installed_config(shape)
    ahead, timed = (family.calls(family.problem(shape, d), config) for d in ("meta", "cpu"))
    assert [call.identity() for call in ahead] == [call.identity() for call in timed]


@pytest.mark.parametrize("release", VLLM_RELEASES[-1:])
@pytest.mark.parametrize("name", FAMILIES)
def test_a_worker_compiles_without_a_gpu(tmp_path, release, name):
    shape = FAMILY_SHAPES[name]
    config = load(release, name).starting_points(shape)[0]
    with TritonRunner(tmp_path, release, name, CUDA_VISIBLE_DEVICES="") as runner:
        runner.must("compile", arch="sm_90", shape=shape, config=config)
        for bad in {"shape": {}, "config": config}, {"shape": shape, "config": {}}:
            assert runner.ask("compile", arch="sm_90", **bad)["why"] == "invalid"
    assert len(list(tmp_path.rglob("*.cubin"))) == 1
