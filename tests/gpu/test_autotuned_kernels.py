"""Capturing, tuning and serving `@triton.autotune` kernels, with real compiles and times."""

import json
import shutil
import subprocess
import sys

import pytest
from cuda_runner import BUILD, ROOT
from user_ops import python_environment


@pytest.mark.slow
def test_a_second_process_benchmarks_nothing(tmp_path):
    def run(*command, **variables):
        env = python_environment() | {"GPUTUNE_SOCKET": str(tmp_path / "none")} | variables
        done = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return json.loads(done.stdout)

    shutil.copytree(ROOT / "tests/support/autotuned", tmp_path / "code")
    program, tunectl = (sys.executable, "code/program.py"), (BUILD / "bin/tunectl", "--json")
    assert len(run(*tunectl, "capture", "ops", "--", *program)["ops"]) == 2
    local = "--local", "state", "--ops", "ops"
    _, scale = run(*tunectl, *local, "tune", "--all", "--share", "--explore", "--trials", "16")
    assert all(result["failures"]["wrong"] for result in scale["results"])
    served = run(*program, "--import", GPUTUNE_ENABLE="1", GPUTUNE_STATE_DIR="state")
    assert served["benchmarks"] == 0
    for result in scale["results"]:
        assert served["chosen"][str(result["shape"]["width"])] == result["config"]
