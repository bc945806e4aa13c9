"""The wheel in a new environment, where NVRTC and its headers come from NVIDIA's pip packages."""

import json
import os
import re
import subprocess
import tempfile
from pathlib import Path

import pytest
import wheels
from test_installed_copy import without_checkout

SHAPE = "experts=8 topk=2 hidden=512 intermediate=256 dtype=bf16"
USE = f"""
set -e
ldd env/lib/*/site-packages/gputune/native/bin/* >libraries.txt
tunectl="env/bin/tunectl --local state --json"
$tunectl tune fused_moe tokens=16 {SHAPE} --trials 6 --share >job.json
$tunectl new axpy >/dev/null
sed -i '1i #include <cuda_bf16.h>' axpy/kernel.cu
$tunectl --ops axpy tune axpy --trials 4 --share >own.json
env/bin/python plan.py >plan.txt
"""
# The library compiles in this process, which needs a context but has no torch to make one.
PLAN = f"""
import ctypes, gputune
driver, context = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p()
driver.cuInit(0), driver.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0)
driver.cuCtxSetCurrent(context)
print(gputune.Plan("fused_moe", "tokens=16 {SHAPE}", cache_dir="empty").config)
"""


@pytest.mark.slow
def test_it_tunes_without_the_checkout_or_the_toolkit(tmp_path):
    hide = without_checkout()
    with tempfile.TemporaryDirectory(prefix="gt-") as name:
        folder = Path(name)
        site = wheels.install(wheels.build_wheel(tmp_path), folder / "env")
        wheels.add_nvidia_packages(site)
        (folder / "plan.py").write_text(PLAN)
        script = f"{wheels.hiding_the_build_machine()} || exit\n{USE}"
        # Other test modules point these at the build folder.
        env = {n: v for n, v in os.environ.items() if not n.startswith(("GPUTUNE_", "PYTHON"))}
        subprocess.run([*hide, "bash", "-c", script], cwd=folder, env=env, check=True, timeout=300)

        (nvrtc,) = re.findall(r"libnvrtc.*", (folder / "libraries.txt").read_text())
        assert str(site) in nvrtc
        for job in ("job.json", "own.json"):
            results = json.loads((folder / job).read_text())["results"]
            assert results and all(r["config"] and not r["failures"] for r in results), results
        assert "kernel=" in (folder / "plan.txt").read_text()
