"""A machine of the test's own, on which the checkout and the build tree are gone."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from harness import BUILD, PATIENCE_S, ROOT

PYTHON = Path(sys.executable).resolve()  # a virtual environment may lie in the checkout
NAMESPACES = ["--mount", "--net", "--uts", "--ipc"]
UNPACKED_SLURM = ROOT / ".deps/slurm"  # by ./dev test
needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="needs root")


def need(*programs):
    for program in programs:
        if not shutil.which(program, path=f"{os.environ['PATH']}:/usr/sbin:/sbin"):
            pytest.skip(f"no {program}")


class Sandbox:
    """Has its own processes, network, host name and /run. All in it ends with `close`."""

    def __init__(self, folder):
        self.folder = folder
        self.env = {"PATH": "/usr/sbin:/usr/bin:/sbin:/bin", "HOME": str(folder), "LANG": "C.UTF-8"}
        # No GPU of the real machine takes part.
        self.env["CUDA_VISIBLE_DEVICES"] = ""
        self.children = []
        as_user = os.geteuid() != 0
        self.init = subprocess.Popen(
            ["unshare", *["--map-root-user"] * as_user, *NAMESPACES, "--pid", "--mount-proc"]
            + ["--fork", "--kill-child", "bash", "-c", "echo ready; cat; :"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            cwd="/",
        )
        if not self.init.stdout.readline():
            pytest.skip("this machine allows no namespaces")
        pid = self.init.pid
        self.enter = ["nsenter", f"--target={pid}", f"--pid=/proc/{pid}/ns/pid_for_children"]
        self.enter += NAMESPACES + ["--user", "--preserve-credentials"] * as_user
        self.enter += ["env", f"--chdir={folder}"]
        self.unpacked_slurm = folder / "slurm"
        if UNPACKED_SLURM.is_dir():
            self.unpacked_slurm.mkdir()
            self.run("mount", "--no-mtab", "--bind", UNPACKED_SLURM, self.unpacked_slurm)
        for gone in (BUILD, ROOT, "/run"):
            self.run("mount", "--no-mtab", "-t", "tmpfs", "-o", "mode=755", "none", gone)

    def use_prefix(self, prefix):
        self.env["PATH"] = f"{prefix}/bin:{self.env['PATH']}"

    def make_system_writable(self):
        """Changes to /usr, /etc and /var then stay in the sandbox."""
        for name in ("usr", "etc", "var"):
            upper, work = f"/run/overlay/{name}", f"/run/overlay/{name}.work"
            self.run("mkdir", "-p", upper, work)
            self.overlay(f"/{name}", f"lowerdir=/{name},upperdir={upper},workdir={work}")

    def add_slurm(self):
        if self.unpacked_slurm.is_dir():
            self.overlay("/usr", f"lowerdir={self.unpacked_slurm}:/usr")
        for program in ("slurmctld", "slurmd", "sbatch", "munged", "ip"):
            if self.attempt("sh", "-c", f"command -v {program}").returncode != 0:
                pytest.skip(f"no {program}; ./dev test provides it")

    def overlay(self, folder, layers):
        done = self.attempt("mount", "--no-mtab", "-t", "overlay", "-o", layers, "overlay", folder)
        if done.returncode != 0:
            pytest.skip(f"this machine allows no overlay on {folder}: {done.stderr}")

    def attempt(self, *words, **variables):
        return subprocess.run(
            [*self.enter, *words],
            env=self.env | variables,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=5 * PATIENCE_S,
        )

    def run(self, *words, status=0, **variables):
        done = self.attempt(*words, **variables)
        assert done.returncode == status, f"{words}: {done.stdout}{done.stderr}"
        return done.stdout

    def start(self, *words):
        """In the background. Returns the file that gets its output."""
        log = self.folder / f"background-{len(self.children)}.log"
        with open(log, "w") as output:
            self.children.append(
                subprocess.Popen([*self.enter, *words], env=self.env, stdout=output, stderr=output)
            )
        return log

    def close(self):
        self.init.communicate(timeout=PATIENCE_S)
        for child in self.children:
            child.wait(PATIENCE_S)
