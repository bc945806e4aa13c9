"""The wheel in a new environment, without the checkout, the toolkit, libuv, SQLite or cJSON."""

import json
import shutil
import subprocess
import venv

import pytest
import wheels
from harness import ROOT

needs_cuda = pytest.mark.skipif(not wheels.HAS_CUDA, reason="no CUDA toolkit")
ENTRY_POINTS = """
import importlib.metadata
for point in importlib.metadata.distribution("gputune").entry_points:
    print(point.group, point.name, callable(point.load()))
"""


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    return wheels.build_wheel(tmp_path_factory.mktemp("wheel"))


@pytest.fixture
def site(bare, wheel):
    """The environment is `env` in the sandbox's folder. It is not activated."""
    bare.run("sh", "-c", wheels.hiding_the_build_machine())
    return wheels.install(wheel, bare.folder / "env")


def test_it_tunes_and_serves_python_and_c(bare, site):
    assert bare.attempt("env/bin/python", "-c", "import sqlite3").returncode != 0, "still there"
    bare.start("env/bin/gputuned", "--state-dir", "state")
    bare.run("sh", "-c", "until env/bin/tunectl status; do sleep 0.1; done")
    bare.run("env/bin/tunectl", "tune", "cpu_gemm", "m=16", "n=64", "k=64", "--trials=4", "--wait")
    (winner,) = json.loads(bare.run("env/bin/tunectl", "--json", "list"))

    look_up = (
        "import gputune; print(dict(gputune.Client().bind('cpu_gemm', 'n=64 k=64').lookup(9)))"
    )
    assert bare.run("env/bin/python", "-c", look_up) == f"{winner['config']}\n"

    shutil.copy(ROOT / "client/examples/lookup.c", bare.folder)
    libraries = site / "gputune/native/lib"
    found = {"PKG_CONFIG_PATH": f"{libraries}/pkgconfig", "LD_RUN_PATH": str(libraries)}
    bare.run("sh", "-c", "cc lookup.c $(pkg-config --cflags --libs gputune)", **found)
    shown = bare.run("./a.out", "cpu_gemm", "n=64 k=64", "9")
    assert f"block_k={winner['config']['block_k']} " in shown


def test_it_has_every_op_and_plug_in(bare, site):
    ops = json.loads(bare.run("env/bin/tunectl", "--local", "state", "--json", "ops"))
    assert {op["name"] for op in ops} == {p.parent.name for p in ROOT.glob("kernels/ops/*/op.json")}
    assert all(op["state"] != "broken" and op["folder"].startswith(str(site)) for op in ops)
    assert set(bare.run("env/bin/python", "-c", ENTRY_POINTS).splitlines()) == {
        "console_scripts gputuned True",
        "console_scripts tunectl True",
        "vllm.general_plugins gputune True",
        "sglang.srt.plugins gputune True",
    }


def test_runners_get_its_interpreter_and_default_signals(bare, site):
    (site / "gputune/native/bin/gputuned").write_text(
        "#!/bin/sh\ncommand -v python3\ngrep SigIgn /proc/self/status\n"
    )
    python, ignored = bare.run("env", "--default-signal", "env/bin/gputuned").splitlines()
    assert python == str(bare.folder / "env/bin/python3")
    assert int(ignored.split()[1], 16) == 0


@needs_cuda
@pytest.mark.parametrize("beside", [True, False], ids=["same-site", "other-site"])
def test_it_compiles_with_nvidias_pip_packages(bare, site, beside):
    bare.run("env/bin/tunectl", "new", "ops/axpy")
    kernel = bare.folder / "ops/axpy/kernel.cu"
    kernel.write_text("#include <cuda_bf16.h>\n#include <cuda_fp8.h>\n" + kernel.read_text())
    check = ("env/bin/tunectl", "ops", "--check", "ops/axpy")
    kernel_hash = ("env/bin/python", "-c", "import gputune; gputune.kernel_hash('fused_moe')")
    assert "libnvrtc" in bare.attempt(*check).stderr
    assert "pip install 'gputune[cuda]'" in bare.attempt(*kernel_hash).stderr

    (site / "other.pth").write_text(str(bare.folder / "other"))
    wheels.add_nvidia_packages(site if beside else bare.folder / "other")
    bare.run(*check)
    bare.run(*kernel_hash)


def configure(folder, *absent):
    """As pip does, with an interpreter that has no packages."""
    venv.create(folder / "env", symlinks=True)
    options = ["-DSKBUILD=2", f"-DPython_EXECUTABLE={folder}/env/bin/python", "-DGPUTUNE_TESTS=0"]
    options += [f"-DCMAKE_DISABLE_FIND_PACKAGE_{name}=ON" for name in absent]
    command = ["cmake", "-S", ROOT, "-B", folder / "build", *options]
    return subprocess.run(command, capture_output=True, text=True)


def test_a_source_build_names_the_libraries_that_it_lacks(tmp_path):
    done = configure(tmp_path, "PkgConfig")
    assert "apt-get install pkg-config libuv1-dev libsqlite3-dev libcjson-dev" in done.stderr


def test_without_a_toolkit_a_source_build_asks_for_pips_packages_and_finds_them(tmp_path):
    assert "pip install 'cuda-toolkit[" in configure(tmp_path, "CUDAToolkit").stderr
    (site,) = tmp_path.glob("env/lib/*/site-packages")
    headers = ("cuda.h", "nvrtc.h", "cublasLt.h", "crt/host_defines.h", "nv/target")
    for name in ("lib/libnvrtc.so.13", *(f"include/{header}" for header in headers)):
        (site / "nvidia/cu13" / name).parent.mkdir(parents=True, exist_ok=True)
        (site / "nvidia/cu13" / name).touch()
    done = configure(tmp_path, "CUDAToolkit")
    assert done.returncode == 0, done.stderr
    assert f"{site}/nvidia/cu13/include" in (tmp_path / "build/compile_commands.json").read_text()
