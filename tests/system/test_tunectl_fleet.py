"""Sweeps split over nodes, and winners moved between them."""

import itertools
import json
import random

import pytest
from tables import load_all, save, tiles
from tunectl_harness import Tunectl

EXPORT = ("export", "--format", "gputune")


@pytest.fixture
def fleet(node, toy):
    """Gives the tunectl of a node of that name."""
    return lambda name: Tunectl(node, "--local", f"state-{name}", "--ops", str(node.ops_dir))


def test_shards_cover_a_sweep_once_counting_from_0_or_1(daemon):
    ctl = Tunectl(daemon)
    sweep = ("tune", "toy", "tokens=1,2,3,4,5", "hidden=8,16", "--dry-run")
    whole = sorted(map(json.dumps, ctl.json(*sweep)["shapes"]))
    for count, first in itertools.product((1, 3, 12), (0, 1)):
        shards = [f"{index}/{count}" for index in range(first, first + count)]
        parts = [ctl.json(*sweep, "--shard", shard)["shapes"] for shard in shards]
        assert sorted(json.dumps(shape) for part in parts for shape in part) == whole
        assert max(map(len, parts)) - min(map(len, parts)) <= 1
    assert ctl.json("tune", "toy", "tokens=1", "--shard", "2/3", "--wait")["shapes"] == []
    for shard in ("4/3", "-1/3", "0/0", "1", "a/b", "1/2/3"):
        assert "I/N" in ctl.error(*sweep, f"--shard={shard}")
    assert ctl.json("jobs") == []


def test_winners_arrive_with_their_provenance(fleet):
    for shard in "12":
        fleet(shard).run("tune", "toy", "tokens=1,2,3", "--shard", f"{shard}/2")
        fleet(shard).run(*EXPORT, "pool")
    ctl = fleet("server")
    ctl.run("import", "pool")
    served = [(w["shape"]["tokens"], w["origin"], w["time_us"]) for w in ctl.json("list")]
    assert served == [(1, "imported", 101), (2, "imported", 102), (3, "imported", 103)]
    ctl.run(*EXPORT, "onward")
    (onward,) = load_all(ctl.cwd / "onward").values()
    sent = [winner for file in load_all(ctl.cwd / "pool").values() for winner in file["winners"]]
    assert onward["winners"] == sorted(sent, key=lambda winner: winner["shape"]["tokens"])
    noted = sent[0]["provenance"]
    assert (noted["origin"], noted["kernel"], noted["toolchain"]) == ("tuned", "k1", "t1")


def test_order_and_repetition_make_no_difference(fleet, node):
    rng = random.Random(7)
    files = []
    for number in range(4):
        winners = [
            {
                "shape": {"tokens": tokens},
                "config": {"a": rng.randint(1, 4), "b": 1},
                "source": rng.choice(["gputune x", "gputune y"]),
                "rank": rng.randint(1, 2),
                "provenance": {"time_us": rng.randint(1, 9)},
            }
            for tokens in rng.sample(range(1, 40), 30)
        ]
        head = {"format": "gputune", "version": 1, "op": "toy", "target": "Toy"}
        files.append(save(node.folder / f"{number}.json", head | {"winners": winners}))
    results = []
    for name in "abcd":
        ctl = fleet(name)
        ctl.run("import", *rng.sample(files * 2, 8))
        ctl.run(*EXPORT, name)
        results.append((ctl.json("list"), load_all(ctl.cwd / name)))
    assert len(results[0][0]) > 30
    assert all(result == results[0] for result in results)


def test_a_winner_of_another_kernel_is_withheld(fleet, toy):
    fleet("a").run("tune", "toy", "tokens=16")
    fleet("a").run(*EXPORT, "pool")
    ctl = fleet("b")
    ctl.run("import", "pool")
    toy.script(kernel="k2")
    ctl.run("tune", "toy", "tokens=1")
    ctl.error("get", "toy", "tokens=16", status=3)


def test_other_tools_tables_travel_whole(fleet, node):
    name = "E=8,N=64,device_name=NVIDIA_L4,dtype=int8_w8a16.json"
    table = {"triton_version": "3.5.0", "8": tiles(32, ratio=0.5), "1": tiles()}
    fleet("a").run("import", save(node.folder / name, table))
    fleet("a").run(*EXPORT, "pool")
    fleet("b").run("import", "pool")
    fleet("b").run("export", "--format", "vllm", "out")
    assert load_all(node.folder / "out") == {name: table}


def test_unusable_files_are_named(fleet, node):
    winner = {"shape": {"tokens": 1}, "config": {"a": 1}}
    good = {"format": "gputune", "version": 1, "op": "toy", "target": "Toy", "winners": [winner]}
    for changes, cause in [
        ({"version": 2}, "line 3: version 2 is from a newer gputune"),
        ({"op": "absent"}, "unknown op 'absent'"),
        ({"winners": [winner, winner | {"config": {"a": "x"}}]}, "line 15: a must be an integer"),
    ]:
        assert cause in fleet("a").error("import", save(node.folder / "f.json", good | changes))
    assert fleet("a").json("list") == []
