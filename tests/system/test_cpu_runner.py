"""The CPU runner, as a process that speaks the runner protocol."""

import json
import math
import os
import subprocess
from pathlib import Path

import pytest

BUILD = Path(os.environ.get("GPUTUNE_BUILD", Path(__file__).parents[2] / "build"))
MANIFEST = BUILD / "share/gputune/ops/cpu_gemm/op.json"
HELLO = {"do": "hello", "protocol": 1, "op": "cpu_gemm"}


def converse(*requests):
    done = subprocess.run(
        [BUILD / "bin/gputune-cpu-runner"],
        input="".join(json.dumps(request) + "\n" for request in requests),
        stdout=subprocess.PIPE,
        text=True,
        timeout=300,
        check=True,
    )
    replies = [json.loads(line) for line in done.stdout.splitlines()]
    assert len(replies) == len(requests)
    return replies


def prepare(m, n, k):
    return {"do": "prepare", "shape": {"m": m, "n": n, "k": k}, "regime": "rested"}


def test_identity_is_the_same_in_every_process():
    (first,) = converse(HELLO)
    assert first["ok"] and first["target"] and first["toolchain"]
    assert int(first["kernel"], 16)
    assert converse(HELLO) == [first]


def test_another_op_is_refused():
    (reply,) = converse({**HELLO, "op": "fused_moe"})
    assert not reply["ok"]
    assert "accepted: cpu_gemm" in reply["message"]


def test_default_and_seeds_lie_in_the_manifest_and_can_be_measured():
    _, prepared = converse(HELLO, prepare(7, 33, 20))
    assert prepared["flops"] == 2 * 7 * 33 * 20
    assert prepared["bytes"] == 4 * (7 * 20 + 20 * 33 + 7 * 33)
    assert prepared["floor_us"] > 0
    configs = [prepared["default"], *prepared["seeds"]]
    params = json.loads(MANIFEST.read_text())["params"]
    for config in configs:
        assert config.keys() == params.keys()
        assert all(value in params[name]["values"] for name, value in config.items())
    *_, measured = converse(HELLO, prepare(7, 33, 20), {"do": "measure", "configs": configs})
    assert len(measured["time_us"]) == len(configs)
    assert all(0 < time < math.inf for time in measured["time_us"])


@pytest.mark.parametrize("sizes", [(1, 1, 1), (1, 1001, 7), (101, 67, 300)])
def test_every_value_that_the_search_can_reach_passes_check(sizes):
    checks = [
        {"do": "check", "config": {name: value}}
        for name, param in json.loads(MANIFEST.read_text())["params"].items()
        for value in param["values"] + [param[end] for end in ("min", "max") if end in param]
    ]
    assert [reply for reply in converse(HELLO, prepare(*sizes), *checks) if not reply["ok"]] == []


@pytest.mark.parametrize(
    ("request_", "why", "cause"),
    [
        (prepare(0, 8, 8), "invalid", "positive integer"),
        (prepare(10**7, 10**7, 8), "memory", "does not fit in memory"),
        (prepare(2**63 - 1, 2**63 - 1, 2**63 - 1), "memory", "does not fit in memory"),
        ({"do": "check", "config": {"tile_n": 12}}, "invalid", "multiple of 8"),
        ({"do": "compile", "shape": {}, "config": {"tile_m": 0}}, "invalid", "from 1 to 8"),
    ],
)
def test_a_refusal_names_its_cause_and_the_runner_goes_on(request_, why, cause):
    _, _, refusal, _, checked = converse(
        HELLO, prepare(4, 4, 4), request_, prepare(4, 4, 4), {"do": "check", "config": {}}
    )
    assert (refusal["ok"], refusal["why"]) == (False, why)
    assert cause in refusal["message"]
    assert checked["ok"]
