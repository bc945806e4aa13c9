"""`tunectl tune OP,OP`, and what the expert-parallel manifests promise without a GPU."""

import pytest
from tunectl_harness import Tunectl

EP_AXES = ("experts=256", "topk=8", "ep_size=8", "topology=loopback")


@pytest.fixture
def other(node):
    op = node.add_op("other")
    op.script(best={"a": 1, "b": 2})
    return op


@pytest.fixture
def ctl(other, daemon):
    return Tunectl(daemon)


def test_each_op_gets_a_job_and_its_own_winners(ctl):
    jobs = ctl.json("tune", "toy,other", "tokens=4,8", "--wait")
    assert [(job["op"], job["shapes_done"]) for job in jobs] == [("toy", 2), ("other", 2)]
    assert ctl.json("get", "toy", "tokens=7")["config"] == {"a": 3, "b": 2}
    assert ctl.json("get", "other", "tokens=7")["config"] == {"a": 1, "b": 2}
    text = ctl.text("tune", "toy,other", "tokens=16")
    assert "job 3: 1 shape of toy" in text and "job 4: 1 shape of other" in text


def test_a_failed_job_fails_the_command_and_the_next_still_runs(ctl, other):
    other.script(faults=[{"do": "prepare", "fault": "memory"}])
    jobs = ctl.json("tune", "other,toy", "tokens=4", "--wait", status=1)
    assert [job["state"] for job in jobs] == ["failed", "done"]


@pytest.mark.parametrize(
    "words, cause",
    [
        (["toy,nothing"], "nothing"),
        (["toy,cpu_gemm", "tokens=4"], "cpu_gemm"),
        (["toy,"], "lacks an op"),
        ([",".join(["toy"] * 17)], "up to 16 ops"),
        (["toy,other", "--shapes", "-"], "give a file"),
        (["ep_dispatch,ep_combine", *EP_AXES, "hidden=64", "dtype=fp4"], "ep_combine"),
        (["ep_dispatch,ep_combine", *EP_AXES, "hidden=100"], "hidden"),
    ],
)
def test_one_refusal_queues_nothing(ctl, words, cause):
    assert cause in ctl.error("tune", *words)
    assert ctl.json("jobs") == []


def test_one_command_sweeps_tokens_and_hidden_sizes_of_both_phases(ctl):
    runs = ctl.json("tune", "ep_dispatch,ep_combine", "hidden=4096,7168", *EP_AXES, "--dry-run")
    expected = {(4**power, hidden) for power in range(7) for hidden in (4096, 7168)}
    swept = [{(shape["tokens"], shape["hidden"]) for shape in run["shapes"]} for run in runs]
    assert swept == [expected, expected]
