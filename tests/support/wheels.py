"""Builds the wheel, and installs it as a user would, on a machine that has little else."""

import importlib.metadata
import shutil
import subprocess
import sys
import venv
from pathlib import Path

import pytest
from harness import BUILD, ROOT

HAS_CUDA = (BUILD / "bin/gputune-cuda-runner").exists()


def pip(*words):
    done = subprocess.run([sys.executable, "-m", "pip", *words], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def build_wheel(folder):
    """Compiles into a folder that is kept, so that only the first run takes long."""
    pytest.importorskip("scikit_build_core")
    settings = [f"build-dir={BUILD}/wheel", f"cmake.define.GPUTUNE_CUDA={HAS_CUDA}"]
    options = [f"--config-settings={setting}" for setting in settings]
    pip("wheel", "--no-index", "--no-build-isolation", *options, "--wheel-dir", folder, ROOT)
    (wheel,) = folder.glob("*.whl")
    return wheel


def install(wheel, folder):
    """Into a new virtual environment. Returns its site-packages."""
    venv.create(folder, symlinks=True)
    pip("--python", folder / "bin/python", "install", "--no-index", "--no-compile", wheel)
    (site,) = folder.glob("lib/*/site-packages")
    return site


def add_nvidia_packages(site):
    """NVRTC and the CUDA headers, as installing torch leaves them."""
    for name in ("nvidia-cuda-nvrtc", "nvidia-cuda-runtime"):
        try:
            files = importlib.metadata.files(name)
        except importlib.metadata.PackageNotFoundError:
            pytest.skip(f"no {name}, which comes with torch")
        for file in files:
            if file.parts[0] == "nvidia" and ".alt." not in file.name:
                (site / file).parent.mkdir(parents=True, exist_ok=True)
                shutil.copy(file.locate(), site / file)


def hiding_the_build_machine():
    """A shell script for a mount namespace. It hides what the wheel was built with."""
    listing = subprocess.check_output(["ldd", *BUILD.glob("bin/gputune*")], text=True)
    found = [line.split() for line in listing.splitlines() if " => /" in line]
    hidden = ("libuv.", "libsqlite3.", "libcjson.", "libnvrtc.")
    files = {Path(path).resolve() for name, _, path, _ in found if name.startswith(hidden)}
    steps = [f"mount -n --bind /dev/null '{file}'" for file in files]
    if nvcc := shutil.which("nvcc"):
        toolkit = Path(nvcc).resolve().parents[1]
        steps += [f"mount -n -t tmpfs none '{toolkit}'"] * (toolkit != Path("/usr"))
    return " && ".join(steps)
