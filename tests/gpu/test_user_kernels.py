"""Kernels that come with a manifest: the checks, the data, and whole jobs."""

import json
import re
import subprocess
import tempfile

import pytest
import tutorial
from cuda_runner import BUILD, Runner
from user_ops import PythonRunner, buffer, python_environment, scalar, write_npy, write_op

SHAPE = {"n": 1000}


def tunectl(*words):
    done = subprocess.run(
        [BUILD / "bin/tunectl", "--json", *words],
        capture_output=True,
        text=True,
        timeout=300,
        env=python_environment(),
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return json.loads(done.stdout)


def tune(folder):
    with tempfile.TemporaryDirectory(prefix="gt-") as state:
        job = tunectl("--local", state, "--ops", folder, "tune", folder.name, "--share")
    return job["results"]


def test_the_tutorial_works_as_written(idle_gpu):
    script = "".join(tutorial.blocks("sh"))
    output = tutorial.run(
        script + "tunectl --local state --json get rmsnorm tokens=100 hidden=4096"
    )
    print(output)
    shown, _, winner = output.partition("\n{")
    config = json.loads("{" + winner)["config"]
    assert f"tuned: THREADS={config['THREADS']} VEC={config['VEC']}" in shown
    assert "wrong" not in shown


@pytest.mark.parametrize("flags", [[], ["--triton"]], ids=["cuda", "triton"])
def test_the_template_tunes(tmp_path, flags):
    if flags:
        pytest.importorskip("triton")
    tunectl("new", tmp_path / "example", *flags)
    results = tune(tmp_path / "example")
    print(results)
    assert len(results) == 2
    assert all(result["config"] and not result["failures"] for result in results)


@pytest.mark.usefixtures("idle_gpu")
def test_a_job_outlives_faulty_configs_and_finds_the_fastest_right_one(tmp_path):
    modes = ["slow", "overrun", "trap", "spin", "skip", "fast"]
    (result,) = tune(write_op(tmp_path / "faulty", modes=modes, timeout_s=3))
    assert result["config"] == {"MODE": "fast"}
    assert result["failures"] == {"wrong": 2, "error": 1, "timeout": 1}


def test_each_fault_is_named_and_harms_no_later_check(tmp_path, cache):
    faults = {
        "skip": "1 of 1000 elements of 'out' are wrong; out[999] was never written",
        "overrun": "past the end of 'out'",
        "underrun": "before the start of 'out'",
        "overread": "nan, not",
        "inexact": "out[999] is",
    }
    with Runner(cache, folder=write_op(tmp_path / "op")) as runner:
        runner.hello("op")
        assert runner.must("prepare", shape=SHAPE)["default"] == {"MODE": "slow"}
        for mode, words in faults.items():
            reply = runner.ask("check", config={"MODE": mode})
            assert (reply["why"], reply.get("restart")) == ("wrong", None), mode
            assert words in reply["message"]
            runner.must("check", config={"MODE": "fast"})
        reply = runner.ask("check", config={"MODE": "scribble"})
        assert (reply["why"], reply["restart"]) == ("wrong", True)
        assert "changed 'x'" in reply["message"]


def test_a_bad_reference_is_blamed_and_a_wild_write_is_wrong(tmp_path, cache):
    with Runner(cache, folder=write_op(tmp_path / "op", modes=["skip"])) as runner:
        first = runner.hello("op")["kernel"]
        assert "reference (the default config)" in runner.ask("prepare", shape=SHAPE)["message"]
        write_op(tmp_path / "op", kernel={"flags": ["-DEDITED"]})
        assert runner.hello("op")["kernel"] != first
        runner.must("prepare", shape=SHAPE)
        reply = runner.ask("check", config={"MODE": "wild"})
        assert (reply["why"], reply["restart"]) == ("wrong", True)


def test_memcheck_reports_a_write_past_the_allocation(tmp_path, memcheck):
    """The positive control for every test that expects memcheck to find nothing."""
    folder = write_op(tmp_path / "op")
    with pytest.raises(AssertionError, match="Invalid __global__ write of size 4"):
        memcheck("op", [SHAPE], {"bad": {"MODE": "past_guard"}}, folder)
    # Without the faulty config, the same run is clean.
    memcheck("op", [SHAPE], {"good": {"MODE": "fast"}}, folder)


ACCUMULATE = """
__global__ void count(unsigned *counts, unsigned *tickets, const int *keys)
{
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (atomicAdd(counts + keys[i], 1) >= 7 + 128 ||
        atomicAdd(tickets + i % SLOTS, 1) >= 512 / SLOTS)
        __trap();
}
"""


def test_accumulators_and_scratch_are_restored_before_every_launch(tmp_path, cache):
    folder = write_op(
        tmp_path / "op",
        ACCUMULATE,
        params={"SLOTS": {"values": [1, 512]}},
        kernel={"entry": "count"},
        arguments=[
            buffer("counts", "in-out", "uint32", 4, fill=7, expected="counts.npy"),
            buffer("tickets", "scratch", "uint32", "SLOTS"),
            buffer("keys", "in", "int32", fill={"range": [0, 4]}),
        ],
        reference=None,
    )
    write_npy(folder / "counts.npy", [7 + 128] * 4, "<i8")
    with Runner(cache, folder=folder) as runner:
        runner.hello("op")
        runner.must("prepare", shape={"n": 512})
        reply = runner.must("measure", configs=[{"SLOTS": 1}, {"SLOTS": 512}] * 10)
        assert len(reply["time_us"]) == 20


WIDEN = """
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_fp8.h>
template <class T> __global__ void widen(double *out, T *same, const T *x, const T *y, T z)
{
    int i = threadIdx.x;
    out[i] = float(x[i]) + 10 * float(y[i]) + 100 * float(z);
    if (i < LIMIT)
        same[i] = x[i];
}
"""
DTYPES = ["bf16", "fp16", "fp32", "fp64", "fp8_e4m3", "fp8_e5m2", "int8", "uint16", "int64"]


def test_every_dtype_is_filled_passed_and_compared(tmp_path, cache):
    folder = write_op(
        tmp_path / "op",
        WIDEN,
        shape={"dtype": {"values": DTYPES}},
        params={"LIMIT": {"values": [8, 7]}},
        kernel={"entry": "widen<SHAPE_DTYPE>", "grid": 1, "block": 8},
        arguments=[
            buffer("out", "out", "fp64", 8, expected="out.npy"),
            buffer("same", "out", "dtype", 8),
            buffer("x", "in", "dtype", 8, fill="range"),
            buffer("y", "in", "dtype", 8, fill="y.npy"),
            scalar("z", 3, "dtype"),
        ],
    )
    write_npy(folder / "y.npy", [7 - i for i in range(8)])
    write_npy(folder / "out.npy", [i + 10 * (7 - i) + 300 for i in range(8)])
    with Runner(cache, folder=folder) as runner:
        runner.hello("op")
        for dtype in DTYPES:
            runner.must("prepare", shape={"dtype": dtype})
            if dtype in ("bf16", "int8"):
                reply = runner.ask("check", config={"LIMIT": 7})
                assert "same[7] was never written" in reply["message"]


GEOMETRY = """
__constant__ int table[4];
__global__ void measure(int *out, const int *, int runtime)
{
    extern __shared__ int last[];
    unsigned cluster_y, shared;
    asm("mov.u32 %0, %%cluster_nctaid.y;" : "=r"(cluster_y));
    asm("mov.u32 %0, %%dynamic_smem_size;" : "=r"(shared));
    int found[] = {int(gridDim.y), int(gridDim.z), int(blockDim.y), int(blockDim.z),
                   int(cluster_y), int(shared),    table[3],        runtime};
    for (int i = 0; i < 8; i++)
        out[i] = found[i];
}
"""


def test_the_launch_is_as_the_manifest_says(tmp_path, cache, gpu):
    if int(re.search(r"\d+", gpu["arch"])[0]) < 90:
        pytest.skip("no clusters")
    folder = write_op(
        tmp_path / "op",
        GEOMETRY,
        params={"R": {"values": [5], "runtime": True}},
        kernel={
            "entry": "measure",
            "grid": [1, 6, "n / 500"],
            "block": [8, 4, 3],
            "cluster": [1, 2],
            "shared_bytes": "n * 100",
        },
        arguments=[
            buffer("out", "out", "int32", 8, expected="out_{n}.npy"),
            buffer("table", "in", "int32", 4, fill={"range": [10, 50, 10]}, symbol="table"),
            scalar("runtime", "R + (sm_count > 0)"),
        ],
    )
    write_npy(folder / "out_1000.npy", [6, 2, 4, 3, 2, 100000, 40, 6], "<i4")
    with Runner(cache, folder=folder) as runner:
        runner.hello("op")
        runner.must("prepare", shape=SHAPE)
        runner.must("check", config={"R": 5})
        assert "out[7] is 7, not 6" in runner.ask("check", config={"R": 6})["message"]


CALLABLE = """
import torch
from gputune.author import serve

def run(total, x, rows):
    torch._assert_async((total == 0).all())
    out = torch.empty_like(x)
    torch.mm(x[:rows], x, out=out[:rows])
    total += 1
    return out

def inputs(n):
    return torch.zeros(4, device="cuda"), torch.randn(n, n, device="cuda", dtype=torch.half)

serve(inputs, run)
"""


def test_a_torch_callable_is_checked_and_its_arguments_are_restored(tmp_path, cache):
    pytest.importorskip("triton")
    (tmp_path / "op.py").write_text(CALLABLE)
    (tmp_path / "op.json").write_text('{"params": {"rows": {"values": [64, 63]}}}')
    with PythonRunner(cache, tmp_path) as runner:
        runner.hello("op")
        assert runner.must("prepare", shape={"n": 64})["default"] == {"rows": 64}
        assert "is nan at element 4032" in runner.ask("check", config={"rows": 63})["message"]
        assert len(runner.must("measure", configs=[{"rows": 64}] * 20)["time_us"]) == 20
        runner.must("check", config={"rows": 64})
