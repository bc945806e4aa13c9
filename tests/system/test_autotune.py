"""Capturing, tuning and serving `@triton.autotune` kernels, on Triton's interpreter."""

import json
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import binding  # noqa: F401
import pytest
from harness import ROOT, Gpu
from library_harness import skip_if_sanitized
from tunectl_harness import Tunectl

pytest.importorskip("torch")
pytest.importorskip("triton")

PATH = [ROOT / "client/python", ROOT / "kernels/runner/python"]


class Project:
    """A user's folder, and commands run in it."""

    def __init__(self, node):
        self.folder = Path(shutil.copytree(ROOT / "tests/support/autotuned", node.folder / "code"))
        node.env |= {"TRITON_INTERPRET": "1", "PYTHONPATH": os.pathsep.join(map(str, PATH))}
        self.node, self.ctl = node, Tunectl(node)
        self.command = [sys.executable, self.folder / "program.py"]

    def capture(self):
        result = self.ctl.json("capture", "ops", "--", *self.command)
        for script in self.node.ops_dir.glob("*/op.py"):
            script.write_text(script.read_text().replace("gputune.autotune.runner", "standin"))
        return result

    def serve(self, *first_on_path, through="--import", **variables):
        path = os.pathsep.join(map(str, [*first_on_path, *PATH]))
        env = self.ctl.env | {"GPUTUNE_ENABLE": "1", "PYTHONPATH": path} | variables
        done = subprocess.run([*self.command, through], env=env, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout.splitlines()[-1])


def blocks(served):
    return [(config["BLOCK"], config["num_warps"]) for config in served["chosen"].values()]


def test_capture_tune_and_serve(node):
    skip_if_sanitized()
    project = Project(node)
    captured = project.capture()
    scale, add_up = captured["ops"]
    assert (scale["kernel"], add_up["kernel"]) == ("kernels.scale_rows", "__main__.add_up")
    assert [(s["width"], s["has_bias"]) for s in scale["shapes"]] == [(64, 0), (100, 0)]
    why = "it is not a global of the file that defines it"
    assert captured["skipped"] == [{"kernel": "__main__.local", "why": why}]

    node.set_gpus(Gpu("GPU-0"))
    node.start()
    jobs = {job["op"]: job for job in project.ctl.json("tune", "--all", "--wait")}
    assert (project.folder / "program.py.runs").read_text() == "ran\n"
    # The config with the bug would be the fastest, and the one that is pruned the next.
    assert [result["failures"]["wrong"] for result in jobs[scale["op"]]["results"]] == [1, 1]
    served = project.serve(through="--plug-in", TRITON_PRINT_AUTOTUNING="1")
    assert (served["benchmarks"], blocks(served)) == (0, [(64, 2), (64, 2), (32, 4)])

    project.ctl.json("tune", scale["op"], "--explore", "--wait")
    node.stop()
    # With no daemon, from the state folder: all at once, as ranks do, and on each Triton.
    stored = {"GPUTUNE_SOCKET": str(node.folder / "none"), "GPUTUNE_STATE_DIR": str(node.state)}
    releases = [[], *([folder] for folder in ROOT.glob(".deps/triton/*"))]
    with ThreadPoolExecutor() as pool:
        for served in pool.map(lambda release: project.serve(*release, **stored), releases):
            assert (served["benchmarks"], blocks(served)) == (0, [(64, 1), (64, 1), (32, 4)])

    node.start()
    source = project.folder / "kernels.py"
    source.write_text(source.read_text().replace("value * 2", "value + value"))
    served = project.serve()
    assert (served["benchmarks"], blocks(served)) == (6, [(16, 1), (16, 1), (32, 4)])
    job = project.ctl.json("tune", scale["op"], "--wait", status=1)
    assert "run 'tunectl capture' again" in job["error"]


def test_without_winners_triton_does_as_it_always_did(node):
    skip_if_sanitized()
    project = Project(node)
    served = project.serve(GPUTUNE_STATE_DIR=str(node.folder / "none"))
    assert (served["benchmarks"], blocks(served)) == (8, [(16, 1), (16, 1), (8, 4)])
    assert not (node.folder / "none").exists()
