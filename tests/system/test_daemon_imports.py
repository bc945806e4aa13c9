"""The rules for imports, on the socket."""

import pytest
from harness import BAD_INPUT, NO_WINNER, RpcError


def row(tokens=16, a=4, b=3, **more):
    place = {"op": "toy", "target": "Toy", "shape": {"tokens": tokens}}
    return place | {"config": {"a": a, "b": b}} | more


def send(daemon, *rows, **params):
    return daemon.call("import", **{"rows": list(rows), "source": "table"} | params)


def served(daemon, tokens=16):
    winner = daemon.call("get", op="toy", shape={"tokens": tokens}, target="Toy")
    return winner["origin"], winner["config"]["a"], winner["config"]["b"]


def refusal(code, call):
    with pytest.raises(RpcError) as caught:
        call()
    assert caught.value.code == code
    return caught.value.message


@pytest.mark.parametrize("config", [{"a": 4, "b": 3}, {"a": 1, "b": 1}], ids=["worse", "same"])
def test_an_import_is_served_until_it_fails_to_beat_the_default(daemon, toy, config):
    toy.script(best={"a": 1, "b": 1})
    assert send(daemon, row(**config))["served"] == 1
    assert served(daemon) == ("imported", *config.values())
    daemon.tune()
    assert served(daemon) == ("default", 1, 1)


def test_an_import_waits_behind_a_measured_winner_and_wins_its_duel(daemon, toy):
    toy.script(best={"a": 7, "b": 2})
    daemon.tune()
    assert send(daemon, row(a=7, b=2)) == {"rows": 1, "served": 0, "waiting": 1, "outranked": 0}
    assert served(daemon) == ("tuned", 4, 2)
    daemon.stop()
    daemon.start().tune()
    assert served(daemon) == ("tuned", 7, 2)
    assert daemon.history(tokens=16)[-1]["incumbent"] == {"a": 4, "b": 2}


def test_a_partial_row_challenges_only_shapes_that_it_fits(daemon, toy):
    toy.script(best={"a": 7, "b": 2})
    partial = {"shape": {"tokens": 16, "dtype": "fp16"}, "partial": True}
    send(daemon, row(a=7, b=2) | partial)
    refusal(NO_WINNER, lambda: daemon.get(tokens=16, dtype="fp16"))
    daemon.tune(shapes={"tokens": 16, "dtype": "fp16", "hidden": 8})
    assert daemon.get(tokens=16, dtype="fp16", hidden=8)["config"] == {"a": 7, "b": 2}


def test_replacing_a_table_drops_its_other_rows(daemon):
    send(daemon, row(1), row(2), row(4), merge="replace")
    send(daemon, row(4, a=2), source="other", merge="replace")
    send(daemon, row(2, a=3), merge="replace")
    rows = [(w["shape"]["tokens"], w["config"]["a"]) for w in daemon.call("list")]
    assert rows == [(2, 3), (4, 2)]
    assert daemon.call("status")["winners"] == 2


def test_parts_are_stored_together_or_not_at_all(daemon):
    upload = send(daemon, row(1), more=True)["upload"]
    send(daemon, row(2), more=True, upload=upload)
    assert daemon.call("list") == []
    assert refusal(BAD_INPUT, lambda: send(daemon, row(0), upload=upload)).startswith("row 3: ")
    assert "first part" in refusal(BAD_INPUT, lambda: send(daemon, row(3), upload=upload))
    assert daemon.call("list") == daemon.call("export") == []
    uploads = [send(daemon, row(tokens), more=True)["upload"] for tokens in (1, 2)]
    assert send(daemon, row(3), upload=uploads[1])["rows"] == 2
    assert [winner["shape"]["tokens"] for winner in daemon.call("list")] == [2, 3]


def test_bad_rows_are_refused(daemon):
    for changes, cause in [
        ({"op": "tyo"}, "unknown op"),
        ({"target": ""}, "target"),
        ({"source": "s" * 512}, "source"),
        ({"shape": {"tokens": 1, "depth": 2}}, "depth"),
        ({"shape": {"hidden": 8}, "partial": True}, "tokens"),
        ({"config": {}}, "empty"),
        ({"config": {"a": 1.5}}, "integer"),
        ({"provenance": [1]}, "provenance"),
    ]:
        message = refusal(BAD_INPUT, lambda changes=changes: send(daemon, row(), row() | changes))
        assert message.startswith("row 2: ") and cause in message, message
    assert "greatest" in refusal(BAD_INPUT, lambda: send(daemon, row(), merge="newest"))
    assert daemon.call("export") == []
