"""An op gains axes with defaults, and all that the first release stored or spelt still holds."""

import json
import os
import signal
import subprocess

import pytest
from harness import BUILD, NO_WINNER, ROOT, RpcError
from library_harness import run, skip_if_sanitized
from test_releases import LOOKUPS, RELEASES, restricted, row_counts, unpack
from tunectl_harness import Tunectl

V1 = RELEASES / "v1"
V1_COMMIT = "128945d"
GAINED = {
    "quant": {"values": ["none", "fp8"], "default": "none", "hide_default": True},
    "bias": {"values": [0, 1], "default": 0, "hide_default": True},
    "global_experts": {"default": 0, "hide_default": True},
}
DEFAULTS = {name: axis["default"] for name, axis in GAINED.items()}


def set_axes(op, axes):
    manifest = op.manifest | {"shape": op.manifest["shape"] | axes}
    (op.folder / "op.json").write_text(json.dumps(manifest))


def reload_with(node, op, axes):
    set_axes(op, axes)
    node.process.send_signal(signal.SIGHUP)


def look_up(node, bind, value):
    env = os.environ | {"GPUTUNE_SOCKET": str(node.socket)}
    return run(
        BUILD / "bin/gputune-lookup-example", "toy", bind, str(value), env=env
    ).stdout.strip()


@pytest.fixture
def upgraded(node, toy):
    """The first release's database, under a manifest with more axes."""
    unpack(V1, "gputune.db", node.state)
    set_axes(toy, GAINED)
    toy.script(hold={"do": "hello"})  # the runner has moved, and its re-check would add duels
    return node


def test_winners_history_and_jobs_give_the_same_answers(upgraded):
    before = row_counts(upgraded.state / "gputune.db")
    upgraded.start()
    assert row_counts(upgraded.state / "gputune.db") == before
    for method, params, answer in json.loads((V1 / "answers.json").read_text()):
        assert restricted(upgraded.call(method, **params), answer) == answer, method
    assert all(DEFAULTS.items() <= winner["shape"].items() for winner in upgraded.call("list"))
    upgraded.call("rollback", op="toy", shape={"tokens": 16} | DEFAULTS)
    assert upgraded.get(tokens=16)["config"] == {"a": 3, "b": 2}


def test_a_bind_hits_whether_or_not_it_spells_the_default_out(upgraded):
    upgraded.start()
    for bind in ("", "dtype=bfloat16", "quant=none", "QUANT=None bias=false global_experts=00"):
        assert look_up(upgraded, bind, 9) == "a=4 b=3", bind
    assert "a=" not in look_up(upgraded, "quant=fp8", 9)


def test_a_program_linked_statically_against_the_first_release_hits(upgraded, toy):
    skip_if_sanitized()
    sources = ["client/lib", "client/include", "schema"]
    archive = subprocess.run(["git", "archive", V1_COMMIT, *sources], cwd=ROOT, capture_output=True)
    if archive.returncode:
        pytest.skip("the first release's library is built from the repository's history")
    old = upgraded.folder
    subprocess.run(["tar", "-x"], input=archive.stdout, cwd=old, check=True)
    shared = [
        f"schema/{name}.c" for name in ["dtype", "error", "fields", "packed", "snapshot", "text"]
    ]
    flags = ["-D_GNU_SOURCE", '-DGPUTUNE_VERSION="1"', "-I.", "-Iclient/include", "-o", "old"]
    files = [RELEASES / "client.c", *old.glob("client/lib/*.c"), *shared]
    run("cc", *flags, *files, cwd=old, check=True)

    toy.script(hold=None)
    upgraded.start()
    env = os.environ | {"GPUTUNE_SOCKET": str(upgraded.socket)}
    lines = run(old / "old", *LOOKUPS, "+128", env=env, check=True).stdout.splitlines()
    assert lines[0] == LOOKUPS["1"] and lines[3:] == ["miss", "128 3 a=3 b=2"]


def test_a_pending_job_a_shape_file_and_an_export_keep_their_meaning(daemon, toy):
    tunectl = Tunectl(daemon)
    daemon.tune(shapes={"tokens": 1})
    tunectl.run("export", "--format", "gputune", "fleet")
    (daemon.folder / "shapes.csv").write_text("tokens,hidden\n4,64\n")
    daemon.call("pause")
    job = daemon.submit(shapes={"tokens": 2})
    asked = daemon.call("request", op="toy", shape={}, values=[8])["job"]
    daemon.stop()
    set_axes(toy, GAINED)
    toy.script(hold={"do": "hello"})
    daemon.start()

    assert daemon.call("request", op="toy", shape=DEFAULTS, values=[8])["job"] == asked
    toy.script(hold=None)
    assert daemon.wait(job)["state"] == daemon.wait(asked)["state"] == "done"
    tunectl.run("tune", "toy", "--shapes", "shapes.csv", "--wait")
    tunectl.run("import", "fleet")
    assert [w["shape"]["tokens"] for w in daemon.call("list")] == [1, 2, 4, 8]
    assert daemon.query("SELECT count(*) FROM families") == [(1,)]
    assert DEFAULTS.items() <= toy.requests("prepare")[-1]["shape"].items()


def test_axes_come_and_go_on_a_reload_without_losing_a_winner(daemon, toy):
    daemon.tune()
    reload_with(daemon, toy, GAINED)
    toy.script(best={"a": 2, "b": 3})
    daemon.tune(shapes={"tokens": 16, "quant": "fp8"})
    reload_with(daemon, toy, {})
    assert daemon.get(tokens=16)["config"] == {"a": 3, "b": 2}
    reload_with(daemon, toy, GAINED)
    assert daemon.get(tokens=16)["config"] == {"a": 3, "b": 2}
    assert daemon.get(tokens=16, quant="fp8")["config"] == {"a": 2, "b": 3}


def test_an_axis_without_a_default_claims_no_stored_winner(daemon, toy):
    daemon.tune()
    reload_with(daemon, toy, {"heads": {}})
    with pytest.raises(RpcError) as refusal:
        daemon.get(tokens=16, heads=1)
    assert refusal.value.code == NO_WINNER and len(daemon.call("list")) == 1


def test_a_partial_import_still_matches_any_value(daemon, toy):
    row = {"op": "toy", "target": "Toy", "shape": {"tokens": 16}, "config": {"a": 3, "b": 2}}
    daemon.call("import", source="table", rows=[row | {"partial": True}])
    reload_with(daemon, toy, GAINED)
    assert [row["shape"] for row in daemon.call("export")] == [{"tokens": 16}]


def test_text_leaves_the_axes_out_while_they_are_at_their_default(node, toy):
    set_axes(toy, GAINED)
    tunectl = Tunectl(node.start())
    node.call("request", op="toy", shape={}, values=[16])
    texts = [
        tunectl.text("tune", "toy", "tokens=1,16", "--dry-run"),
        tunectl.text("tune", "toy", "tokens=1,16", "--wait"),
        tunectl.text("get", "toy", "tokens=16"),
        tunectl.text("list"),
        tunectl.text("bench", "toy"),
        tunectl.text("status"),
        tunectl.error("get", "toy", "tokens=17", status=3),
        tunectl.error("tune", "toy", "hidden=7"),
    ]
    for text in texts:
        assert "hidden=" in text and not any(word in text for word in (*GAINED, "-none")), text
    assert "quant=fp8" in tunectl.text("tune", "toy", "tokens=1", "quant=fp8", "--wait")
    listed = tunectl.text("list")
    assert "fp8" in listed and "none" in listed and "bias" not in listed
