"""What cmake --install leaves, used with the checkout and the build tree gone."""

import json
import shutil
import stat
from pathlib import Path

import pytest
from harness import BUILD, ROOT
from sandbox import PYTHON
from wheels import HAS_CUDA, pip

needs_toolkit = pytest.mark.skipif(not HAS_CUDA, reason="no CUDA toolkit")
KERNELS_PROGRAM = """
#include <gputune_tuned.h>
int main(void) { gputune_plan *plan; return !gputune_plan_create("absent", "", 0, 0, &plan); }
"""


def serve_a_winner(box):
    """At the default socket, in the sandbox's own /run."""
    box.start("gputuned", "--state-dir", "state")
    box.run("sh", "-c", "until tunectl status; do sleep 0.1; done")
    box.run("tunectl", "tune", "cpu_gemm", "m=16", "n=64", "k=64", "--trials", "4", "--wait")
    return json.loads(box.run("tunectl", "--json", "get", "cpu_gemm", "m=9", "n=64", "k=64"))


def test_everyone_may_read_it(prefix):
    for path in [prefix, *prefix.rglob("*")]:
        mode = path.stat().st_mode
        assert mode & stat.S_IROTH and not mode & stat.S_IWOTH, path
        assert bool(mode & stat.S_IXUSR) == bool(mode & stat.S_IXOTH), path


def test_every_program_and_built_in_op_is_there(box, prefix):
    assert box.run("ls", "-A", ROOT) == ""
    runners = {path.name for path in (BUILD / "bin").glob("*-runner")}
    assert {path.name for path in (prefix / "bin").iterdir()} == {"gputuned", "tunectl"} | runners
    ops = json.loads(box.run("tunectl", "--local", "state", "--json", "ops"))
    assert {op["name"] for op in ops} == {p.parent.name for p in ROOT.glob("kernels/ops/*/op.json")}
    assert all(op["state"] != "broken" and op["folder"].startswith(str(prefix)) for op in ops)


def test_a_moved_copy_tunes_and_serves_programs_built_in_each_way(bare, prefix):
    moved = shutil.copytree(prefix, bare.folder / "moved", symlinks=True)
    bare.run("mount", "-t", "tmpfs", "none", prefix)
    bare.use_prefix(moved)
    winner = serve_a_winner(bare)

    shutil.copy(ROOT / "client/examples/lookup.c", bare.folder)
    (bare.folder / "CMakeLists.txt").write_text("""
        cmake_minimum_required(VERSION 3.20)
        project(user C)
        find_package(gputune 0.1 REQUIRED)
        foreach(library gputune static)
          add_executable(with-${library} lookup.c)
          target_link_libraries(with-${library} gputune::${library})
        endforeach()""")
    (libraries,) = (path.parent for path in moved.rglob("libgputune.so"))
    bare.run("sh", "-c", "cmake . && cmake --build .", CMAKE_PREFIX_PATH=str(moved))
    compile_it = "cc lookup.c -o with-pkg-config $(pkg-config --cflags --libs gputune)"
    found = {"PKG_CONFIG_PATH": f"{libraries}/pkgconfig", "LD_RUN_PATH": str(libraries)}
    bare.run("sh", "-c", compile_it, **found)
    for way in ("gputune", "static", "pkg-config"):
        shown = bare.run(f"./with-{way}", "cpu_gemm", "n=64 k=64", "9")
        assert f"block_k={winner['config']['block_k']} " in shown

    look_up = (
        "import gputune; print(gputune.Client().bind('cpu_gemm', 'n=64 k=64').lookup(9).bucket)"
    )
    package = str(moved / "share/gputune/python")
    assert bare.run(PYTHON, "-c", look_up, PYTHONPATH=package) == "16\n"


def test_pip_installs_its_python_code_with_the_plug_ins(prefix, tmp_path):
    pytest.importorskip("scikit_build_core")
    source = prefix / "share/gputune/python"
    pip("install", "--no-index", "--no-build-isolation", "--target", tmp_path, source)
    assert (tmp_path / "gputune_triton/protocol.py").exists()
    (entry_points,) = tmp_path.glob("*.dist-info/entry_points.txt")
    assert entry_points.read_text().count("gputune.engines:register_") == 2


@needs_toolkit
def test_programs_find_the_kernels_library(box, prefix):
    (box.folder / "user.c").write_text(KERNELS_PROGRAM)
    project = """
        cmake_minimum_required(VERSION 3.20)
        project(user C)
        find_package(gputune REQUIRED COMPONENTS kernels)
        add_executable(user user.c)
        target_link_libraries(user gputune::gputune gputune::kernels)"""
    (box.folder / "CMakeLists.txt").write_text(project)
    box.run("sh", "-c", "cmake . && cmake --build . && ./user", CMAKE_PREFIX_PATH=str(prefix))
    (libraries,) = (path.parent for path in prefix.rglob("libgputune.so"))
    compile_it = "cc user.c $(pkg-config --cflags --libs gputune gputune-kernels) && ./a.out"
    found = {"PKG_CONFIG_PATH": f"{libraries}/pkgconfig", "LD_RUN_PATH": str(libraries)}
    box.run("sh", "-c", compile_it, **found)

    (box.folder / "CMakeLists.txt").write_text(project.replace("S kernels", "S kernel"))
    assert "no component 'kernel'" in box.attempt("cmake", ".").stderr


@needs_toolkit
def test_a_new_kernel_compiles(box):
    box.run("tunectl", "new", "ops/axpy")
    box.run("tunectl", "ops", "--check", "ops/axpy")
    kernel = box.folder / "ops/axpy/kernel.cu"
    kernel.write_text(kernel.read_text() + "\nnonsense\n")
    box.run("tunectl", "ops", "--check", "ops/axpy", status=2)


def test_the_triton_runner_is_whole_and_starts_from_its_manifest(box, prefix):
    def modules(folder):
        return {path.relative_to(folder) for path in folder.rglob("*.py")}

    assert modules(prefix / "share/gputune/triton") == modules(ROOT / "kernels/runner/python")
    assert modules(prefix / "share/gputune/python") >= modules(ROOT / "kernels/runner/python") - {
        Path("engine_runner.py")
    }
    folder = prefix / "share/gputune/ops/vllm_moe"
    runner = " ".join(json.loads((folder / "op.json").read_text())["runner"])
    hello = json.dumps({"do": "hello", "protocol": 1, "op": "vllm_moe"})
    engine = {"GPUTUNE_VLLM_PYTHON": str(PYTHON), "GPUTUNE_VLLM_SOURCE": str(box.folder)}
    reply = box.run("sh", "-c", f"cd {folder} && echo '{hello}' | {runner}", **engine)
    assert "no vLLM source" in json.loads(reply)["message"]


def test_doctor_finds_nothing_wrong(box):
    checks = json.loads(box.run("tunectl", "--local", "state", "--json", "doctor"))["checks"]
    passed = {check.get("op", check["check"]) for check in checks if check["status"] == "ok"}
    assert {"cpu_gemm", "permissions"} <= passed
    assert ("nvrtc" in passed) == HAS_CUDA
