"""The search as a user meets it. tests/unit/tune has the details, and tests/bench the figures."""

import pytest
from tunectl_harness import Tunectl

NAMES = [f"p{index}" for index in range(12)]


@pytest.fixture
def vast(node):
    """An op with 10^12 configs, whose default is far from its best."""
    op = node.add_op(params={name: {"values": list(range(10))} for name in NAMES})
    op.script(default=dict.fromkeys(NAMES, 0), best=dict.fromkeys(NAMES, 6))
    return op


def tune(node, state, *words):
    return Tunectl(node, "--local", state, "--ops", "ops").run("tune", "toy", "tokens=16", *words)


def test_a_trillion_points_are_searched_without_being_listed(node, vast):
    job = node.start().tune(trials=80, seed=1)
    steps_off = sum(abs(value - 6) for value in job["results"][0]["config"].values())
    assert job["trials"] == 80
    assert steps_off < 6 * len(NAMES) / 4


def test_a_seed_repeats_the_search(node, vast):
    def checked_configs(state, seed):
        before = len(vast.requests("check"))
        tune(node, state, "--trials", "30", "--seed", seed)
        return [request["config"] for request in vast.requests("check")[before:]]

    first = checked_configs("first", "1")
    assert len(first) >= 30
    assert checked_configs("again", "1") == first
    assert checked_configs("other", "2") != first


def test_the_summary_tells_of_growth_and_of_limits(node):
    params = {
        "a": {"values": [1, 2, 4], "grow": "double", "max": 64},
        "b": {"values": [1, 2, 3], "grow": "step", "max": 3},
    }
    node.add_op(params=params).script(best={"a": 16, "b": 5})
    summary = " ".join(tune(node, "state").stdout.split())
    assert "a=16 grew past the listed values" in summary
    assert "b=3 rests on max" in summary


def test_the_summary_tells_when_a_cap_left_no_room_to_search(node, toy):
    assert "not searched" in tune(node, "short", "--budget", "0.001s").stdout
    assert "not searched" in tune(node, "few", "--trials", "1").stdout
    assert "not searched" not in tune(node, "enough", "--trials", "4").stdout
