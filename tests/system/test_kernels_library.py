"""What libgputune-kernels and the mini-server do before they need a GPU."""

import os
import shutil

import binding  # noqa: F401
import pytest
from harness import BUILD, ROOT
from library_harness import run, skip_if_sanitized

import gputune

LIBRARY = BUILD / "lib/libgputune-kernels.so"
MINI_SERVER = BUILD / "bin/gputune-mini-server"

pytestmark = pytest.mark.skipif(not LIBRARY.exists(), reason="no CUDA toolkit")


@pytest.mark.parametrize(
    ("op", "shape", "cause"),
    [
        ("moe", "", "those are: .*fused_moe"),
        ("fused_moe", "tokens", "tokens"),
        ("fused_moe", "tokens=1 kernel=0123456789abcdef", "kernel=0123456789abcdef is not"),
    ],
)
def test_bad_plans_are_refused(op, shape, cause):
    skip_if_sanitized()
    with pytest.raises(gputune.InvalidError, match=cause):
        gputune.Plan(op, shape)


def test_it_exports_only_its_own_names():
    skip_if_sanitized()
    symbols = run("nm", "--dynamic", "--defined-only", LIBRARY, check=True).stdout.split()[2::3]
    assert symbols
    assert [name for name in symbols if not name.startswith("gputune_")] == []


@pytest.mark.parametrize(
    ("compiler", "language", "standard"), [("cc", "c", "c99"), ("c++", "c++", "c++11")]
)
def test_the_headers_are_c99_and_cpp(compiler, language, standard):
    if not shutil.which(compiler):
        pytest.skip(f"{compiler} is not installed")
    flags = [f"-std={standard}", "-pedantic", "-Wall", "-Wextra", "-Werror", "-fsyntax-only"]
    folders = ["-I", ROOT / "client/include", "-I", ROOT / "kernels/launch"]
    source = "#include <gputune_tuned.h>\n"
    built = run(compiler, *flags, *folders, "-x", language, "-", input=source)
    assert built.returncode == 0, built.stderr


@pytest.mark.skipif(not MINI_SERVER.exists(), reason="no CUDA runtime")
def test_the_mini_server_says_what_it_needs():
    for arguments in (["0"], ["2", "3"], ["two"]):
        refused = run(MINI_SERVER, *arguments)
        assert (refused.returncode, refused.stderr[:6]) == (2, "usage:")
    skip_if_sanitized()
    without_gpu = run(MINI_SERVER, env=os.environ | {"CUDA_VISIBLE_DEVICES": ""})
    assert without_gpu.returncode == 1
    assert "needs an NVIDIA GPU" in without_gpu.stderr
