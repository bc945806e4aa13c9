"""An installed copy on the GPU, with the checkout and the build tree gone."""

import json
import os
import shutil
import subprocess

import pytest
from cuda_runner import BUILD
from harness import ROOT

USE = """
set -e
gputuned --state-dir state --socket "$GPUTUNE_SOCKET" --config settings.json &
trap "kill $!; wait" EXIT
timeout 30 sh -c 'until tunectl status >/dev/null 2>&1; do sleep 0.1; done'
tunectl --json doctor fused_moe --share >doctor.json
toolkit=$(dirname "$(dirname "$(readlink -f "$(command -v nvcc)")")")
cc mini_server.c mini_model.c -o server $(pkg-config --cflags --libs gputune gputune-kernels) \\
    -I"$toolkit/include" -L"$toolkit/lib64" -lcudart -lm \\
    -Wl,-rpath,"$toolkit/lib64:$(pkg-config --variable=libdir gputune)"
./server 2 4 >server.txt
tunectl --json list fused_moe >winners.json
"""


def without_checkout():
    """The words that run a command where both folders are empty."""
    as_user = ["--map-root-user"] * (os.geteuid() != 0)
    hide = 'for gone in "$0" "$1"; do mount -n -t tmpfs none "$gone" || exit; done; shift; "$@"'
    words = ["unshare", *as_user, "--mount", "sh", "-c", hide, BUILD, ROOT]
    if subprocess.run([*words, "test", "!", "-e", ROOT / "dev"], cwd="/").returncode != 0:
        pytest.skip("this machine allows no mount namespace")
    return words


def test_it_passes_doctor_and_tunes_for_a_server_built_against_it(tmp_path):
    if not shutil.which("nvcc"):
        pytest.skip("no nvcc on PATH, by which to find the toolkit")
    prefix = tmp_path / "opt"
    subprocess.check_output(["cmake", "--install", BUILD, "--prefix", prefix])
    for source in ROOT.glob("client/examples/mini_*"):
        shutil.copy(source, tmp_path)
    settings = {"request_budget": 1, "request_share": "always"}
    (tmp_path / "settings.json").write_text(json.dumps(settings))
    env = os.environ | {
        "PATH": f"{prefix}/bin:{os.environ['PATH']}",
        "PKG_CONFIG_PATH": str(next(prefix.rglob("pkgconfig"))),
        "GPUTUNE_SOCKET": str(tmp_path / "socket"),
    }
    command = [*without_checkout(), "bash", "-c", USE]
    subprocess.run(command, cwd=tmp_path, env=env, check=True, timeout=300)

    checks = json.loads((tmp_path / "doctor.json").read_text())["checks"]
    passed = {check["check"] for check in checks if check["status"] == "ok"}
    assert passed >= {"driver", "nvrtc", "cuda", "permissions", "runner"}
    assert "ms (tuned)" in (tmp_path / "server.txt").read_text()
    winners = json.loads((tmp_path / "winners.json").read_text())
    assert winners and all(winner["time_us"] > 0 for winner in winners)
