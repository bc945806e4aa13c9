"""tunectl report, on results whose right figures follow from the stand-in runner's formula."""

import contextlib
import os
import re
import sqlite3

import pytest
from documents import Page
from pytest import approx
from tunectl_harness import Tunectl


@pytest.fixture
def tunectl(daemon):
    return Tunectl(daemon)


def family(daemon, **params):
    (only,) = daemon.call("report", **params)["families"]
    return only


def test_an_empty_report_says_so(tunectl):
    page = Page(tunectl.text("report"))
    assert "Nothing has been measured" in page.text
    assert not page.find("svg")


def test_default_winner_and_floor_against_tokens(daemon, tunectl):
    for _ in range(2):  # the second time, the default is in no duel
        daemon.tune(shapes={"tokens": [1, 16, 256]})
        points = family(daemon)["points"]
        assert [point["bucket"] for point in points] == [1, 16, 256]
        assert [point["time_us"] for point in points] == approx([101, 116, 356])
        assert [point["default_us"] for point in points] == approx([131.3, 150.8, 462.8])
        assert {point["floor_us"] for point in points} == {50}

    page = Page(tunectl.text("report"))
    default, winner, floor = (page.lines(style)[0] for style in ("default", "winner", "floor"))
    (x1, _), (x16, _), (x256, _) = winner
    assert x256 - x16 == approx(x16 - x1, abs=1)
    heights = [w[1] - d[1] for d, w in zip(default, winner, strict=True)]
    assert heights[0] > 5 and heights == approx([heights[0]] * 3, abs=0.2)  # one ratio, log scale
    assert len({y for _, y in floor}) == 1 and floor[0][1] > winner[0][1]
    assert "winner at tokens=256: 356 µs" in page.text
    assert "+30.0%geomean gain" in page.text


def test_the_page_needs_nothing_else_and_has_no_gaps(daemon, tunectl):
    daemon.tune(shapes={"tokens": [1, 16]})
    tunectl.run("bench", "toy")
    page = Page(tunectl.text("report"))
    links = [v for e in page.elements for k, v in e.attributes.items() if k in ("href", "src")]
    assert links == ["#family-1"] and 'id="family-1"' in page.source
    assert not re.search(r"url\(|@import|<script|<link|\bnan\b|\binf\b", page.source)


def test_axes_at_a_hidden_default_are_only_in_the_json(node):
    axes = {"tokens": {"match": "ceil"}, "bias": {"default": 7, "hide_default": True}}
    op = node.add_op(shape=axes, constraints=[])
    node.start().tune(shapes={"tokens": 1, "bias": 9})
    op.script(faults=[{"do": "check", "config": {"a": 3, "b": 2}, "fault": "wrong"}])
    node.tune(shapes={"tokens": 2})
    ctl = Tunectl(node)
    report = ctl.json("report", "--output", "page.html")
    assert sorted(family["axes"]["bias"] for family in report["families"]) == [7, 9]
    for source in (ctl.text("report"), (node.folder / "page.html").read_text()):
        text = Page(source).text
        assert "bias=9" in text and "at tokens=2 with" in text and "bias=7" not in text


def test_history_marks_changes_and_keeps_series_apart(daemon, toy, tunectl):
    shapes = {"tokens": [1, 16]}
    daemon.tune(shapes=shapes)
    tunectl.run("bench", "toy", "--tag", "monday")
    toy.script(toolchain="t2", best={"a": 4, "b": 2})
    tunectl.run("bench", "toy", "--tag", "tuesday")
    daemon.tune(shapes=shapes)
    daemon.tune(shapes=shapes | {"dtype": "fp16"})

    runs = family(daemon, op="toy", shape={"dtype": "bfloat16"})["history"]
    by_tag = {run["tag"]: run for run in runs}
    assert sorted(by_tag["monday"]["times"]) == [[0, 101], [1, 116]]
    assert sorted(by_tag["tuesday"]["times"]) == [[0, approx(111.1)], [1, approx(127.6)]]
    assert [run["toolchain"] for run in runs] == ["t1"] * 2 + ["t2"] * (len(runs) - 2)
    assert len(family(daemon, op="toy", shape={"dtype": "fp16"})["history"]) == 1

    page = Page(tunectl.text("report"))
    assert len(page.find("g", "rule toolchain")) == 1
    assert "toolchain t1 → t2: time +10%" in page.text

    tunectl.run("regime", "toy", "sustained")
    for _ in range(2):
        tunectl.run("bench", "toy", "tokens=1")
    page = Page(tunectl.text("report", "toy", "dtype=bf16"))
    assert page.text.count("History, rested") == page.text.count("History, sustained") == 1


def test_each_value_is_rated_by_its_best_trial(node):
    op = node.add_op(params={"a": {"values": [1, 2, 3, 4]}, "b": {"values": [2]}})
    faults = [{"do": "check", "config": {"a": 4}, "fault": "wrong"}]
    op.script(default={"a": 1, "b": 2}, faults=faults)
    node.start().tune()
    (param,) = family(node)["params"]
    assert param["name"] == "a"
    slowdowns = {value["value"]: value["slowdown"] for value in param["values"]}
    assert slowdowns == {1: [1.2], 2: [1.1], 3: [1], 4: ["failed"]}
    page = Page(Tunectl(node).text("report"))
    cells = [
        e.text for e in page.find("td") if re.fullmatch(r"h\d|f", e.attributes.get("class", ""))
    ]
    assert cells == ["20", "10", "0", "✕"]


def test_failures_are_counted_by_cause_and_outlive_their_trials(node):
    op = node.add_op(params={"a": {"values": [1, 2, 3, 4]}, "b": {"values": [2]}})
    faults = [
        {"do": "check", "config": {"a": 4}, "fault": "memory"},
        {"do": "check", "config": {"a": 2}, "shape": {"tokens": 16}, "fault": "wrong"},
        {"do": "prepare", "shape": {"tokens": 64}, "fault": "memory"},
    ]
    op.script(default={"a": 1, "b": 2}, faults=faults)
    node.start().tune(shapes={"tokens": [1, 16, 64]})
    report = node.call("report")
    causes = [(f["why"], f["count"], f["message"], f["config"]["a"]) for f in report["failures"]]
    assert causes == [("memory", 2, "scripted memory", 4), ("wrong", 1, "scripted wrong", 2)]
    text = Page(Tunectl(node).text("report")).text
    assert "gave a wrong result" in text and "1 of 3 shapes failed: scripted memory" in text

    with contextlib.closing(sqlite3.connect(node.state / "gputune.db")) as db, db:
        db.execute("DELETE FROM trials")
    later = node.call("report")
    assert later["totals"] == report["totals"]
    assert [(f["count"], f["message"]) for f in later["failures"]] == [(2, None), (1, None)]


def test_a_large_store_gives_the_newest_families_and_thins_their_shapes(daemon, tunectl):
    def row(hidden, tokens):
        shape = {"hidden": hidden, "tokens": tokens}
        timed = {"config": {"a": 1, "b": 1}, "provenance": {"time_us": 5 + tokens}}
        return {"op": "toy", "target": "Other", "shape": shape} | timed

    rows = [row(8 * n, 1) for n in range(2, 102)] + [row(8, n) for n in range(1, 501)]
    daemon.call("import", source="node", rows=rows)
    report = daemon.call("report")
    assert (len(report["families"]), report["families_total"]) == (60, 101)
    assert "60 most recently measured of 101" in Page(tunectl.text("report")).text
    buckets = [point["bucket"] for point in family(daemon, op="toy", shape={"HIDDEN": 8})["points"]]
    assert (len(buckets), buckets[0], buckets[-1]) == (32, 1, 500)
    assert not daemon.call("report", target="Toy")["families"]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["tyo"], "unknown op 'tyo'"),
        (["toy", "hiden=8"], "unknown axis 'hiden' for toy; did you mean"),
        (["toy", "tokens=8"], "shows all values of tokens"),
        (["toy", "dtype=int4"], "bf16, fp16"),
        (["hidden=8"], "axes need an op"),
        (["out.html"], "put --output before it"),
    ],
)
def test_bad_input_is_explained(tunectl, words, message):
    assert message in tunectl.error("report", *words)


def test_where_the_page_goes(daemon, tunectl):
    page, link = daemon.folder / "page.html", daemon.folder / "link.html"
    link.symlink_to(page.name)
    for path in (page, link):
        page.write_text("old")
        assert tunectl.text("report", "--output", path) == ""
        assert page.read_text().endswith("</html>\n") and link.is_symlink()
    assert "cannot write no/page.html" in tunectl.error(
        "report", "--output", "no/page.html", status=1
    )
    with tunectl.on_terminal("report") as terminal:
        assert "give --output" in terminal.read()
    assert not [name for name in os.listdir(daemon.folder) if name.startswith(".gputune")]


def test_a_crowd_of_reports_is_answered_or_dropped_cleanly(daemon):
    daemon.tune()
    with contextlib.ExitStack() as stack:
        clients = [stack.enter_context(daemon.connect()) for _ in range(40)]
        for client in clients:
            client.send("report")
        assert all(client.receive()["result"]["totals"]["duels"] == 1 for client in clients)
        for client in clients:
            client.send("report")
        daemon.stop()
