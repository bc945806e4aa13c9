"""Manifests that list their configs and shapes: `tune --all` and `--explore`."""

import pytest
from tunectl_harness import Tunectl

CONFIGS = [{"a": 1, "b": 1}, {"a": 4, "b": 3}, {"a": 2, "b": 2}]
SHAPES = [{"tokens": 4}, {"tokens": 4, "dtype": "half", "hidden": 8}]


@pytest.fixture
def listed(node):
    return node.add_op("listed", listed_configs=CONFIGS, listed_shapes=SHAPES)


@pytest.fixture
def ctl(listed, daemon):
    return Tunectl(daemon)


def test_only_listed_configs_are_tried_until_a_job_explores(ctl, listed):
    def winners():
        return [winner["config"] for winner in ctl.json("list", "listed")]

    (job,) = ctl.json("tune", "--all", "--wait")
    assert (job["op"], job["shapes_done"], job["trials"]) == ("listed", 2, 6)
    assert all(request["config"] in CONFIGS for request in listed.requests("check"))
    assert winners() == [{"a": 2, "b": 2}] * 2
    ctl.json("tune", "listed", "--explore", "--wait")
    assert winners() == [{"a": 3, "b": 2}] * 2
    ctl.json("tune", "--all", "--wait")
    assert winners() == [{"a": 3, "b": 2}] * 2


def test_a_long_list_is_tried_whole(node):
    configs = [{"a": a, "b": b} for a in range(1, 13) for b in range(1, 13) if (a + b) % 2]
    values = {"values": list(range(1, 13))}
    node.add_op(params={"a": values, "b": values}, listed_configs=configs)
    assert node.start().tune()["trials"] == len(configs) + 1  # and the default


def test_all_takes_more_ops_than_a_command_line_may_name(node):
    names = [f"op{number:02}" for number in range(20)]
    for name in names:
        node.add_op(name, listed_shapes=SHAPES)
    answers = Tunectl(node.start()).json("tune", "--all", "--dry-run")
    assert [len(answer["shapes"]) for answer in answers] == [2] * len(names)


def test_all_needs_listed_shapes_and_no_others(daemon):
    ctl = Tunectl(daemon)
    assert "no op lists its shapes" in ctl.error("tune", "--all")
    assert "give no op" in ctl.error("tune", "--all", "toy")


@pytest.mark.parametrize(
    "fields, words",
    [
        ({"listed_configs": []}, "listed_configs: expected a list of 1 to 1024"),
        ({"listed_configs": [{"a": 1}]}, "listed_configs[0]: b is missing"),
        ({"listed_configs": [CONFIGS[0], {"a": 9, "b": 1}]}, "[1]: a=9 is not among"),
        ({"listed_configs": [{"a": 1, "b": 1, "c": 1}]}, "a name that params lacks"),
        ({"listed_configs": [7]}, "listed_configs[0]: expected an object"),
        ({"listed_shapes": [{"dtype": "fp64"}]}, "listed_shapes[0]: dtype=fp64 is not supported"),
    ],
)
def test_a_bad_list_is_named(node, fields, words):
    node.add_op(**fields)
    (op,) = [op for op in node.start().call("ops") if op["name"] == "toy"]
    assert op["state"] == "broken"
    assert words in op["reason"]
