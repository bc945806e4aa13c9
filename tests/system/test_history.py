"""Pins, rollbacks, and winners that have gone stale."""

import signal
import sqlite3
import time

import pytest
from harness import RpcError, eventually
from tunectl_harness import Tunectl

BEST, SECOND, DEFAULT = {"a": 3, "b": 2}, {"a": 4, "b": 3}, {"a": 1, "b": 1}
KEY = ("toy", "tokens=16")


@pytest.fixture
def tunectl(daemon):
    return Tunectl(daemon)


def served(daemon):
    winner = daemon.get(tokens=16)
    return winner["config"], winner["origin"]


def modes(daemon):
    return [(job["mode"], job["state"], job["shapes_total"]) for job in daemon.settle()]


def change_in(entry):
    assert entry["reason"]
    return entry["change"], entry["incumbent"], entry["challenger"]


def tune_twice(daemon, toy):
    daemon.tune()
    toy.script(best=SECOND)
    daemon.tune()
    assert served(daemon) == (SECOND, "tuned")


def test_a_pinned_winner_stays_until_it_is_unpinned(daemon, toy, tunectl):
    daemon.tune()
    assert tunectl.json("pin", *KEY)["changed"]
    assert "pinned already" in tunectl.text("pin", *KEY)
    toy.script(best=SECOND)
    daemon.stop(signal.SIGKILL)
    assert daemon.start().tune()["results"][0]["outcome"] == "kept"
    assert served(daemon) == (BEST, "pinned")
    tunectl.run("unpin", *KEY)
    assert served(daemon) == (BEST, "tuned")
    daemon.tune()
    assert served(daemon) == (SECOND, "tuned")


def test_a_pin_during_a_job_holds(daemon, toy, tunectl):
    daemon.tune()
    before = len(toy.requests("measure"))
    toy.script(best=SECOND, hold={"do": "measure"})
    job = daemon.submit()
    eventually(lambda: len(toy.requests("measure")) > before)
    tunectl.run("pin", *KEY)
    toy.script(hold=None)
    assert daemon.wait(job)["results"][0]["outcome"] == "kept"
    assert served(daemon) == (BEST, "pinned")


def test_each_rollback_goes_further_back_and_history_stays(daemon, toy, tunectl):
    tune_twice(daemon, toy)
    duels = daemon.history(tokens=16)
    for config in (BEST, DEFAULT):
        assert tunectl.json("rollback", *KEY)["config"] == config
        assert served(daemon) == (config, "pinned")
    assert "no earlier winner" in tunectl.error("rollback", *KEY, status=1)
    *same, first, second = daemon.history(tokens=16)
    assert same == duels
    assert [change_in(first), change_in(second)] == [
        ("rollback", SECOND, BEST),
        ("rollback", BEST, DEFAULT),
    ]
    assert tunectl.json("unpin", *KEY)["origin"] == "default"
    daemon.tune()
    assert tunectl.json("rollback", *KEY)["config"] == DEFAULT


def test_json_has_an_operators_changes_only_on_request(daemon, toy, tunectl):
    tune_twice(daemon, toy)
    duels = tunectl.json("history", *KEY)
    for command in ("pin", "rollback", "forget"):
        tunectl.run(command, *KEY)
    assert tunectl.json("history", *KEY) == duels
    entries = tunectl.json("history", *KEY, "--changes")
    assert [entry["change"] for entry in entries] == [None, None, "pin", "rollback", "forget"]
    assert "an operator rolled back" in " ".join(tunectl.text("history", *KEY).split())


def test_each_undo_takes_back_one_rollback(daemon, toy, tunectl):
    tune_twice(daemon, toy)
    tuned = daemon.get(tokens=16)
    for _ in range(2):
        assert "nothing to undo" in tunectl.error("rollback", *KEY, "--undo", status=1)
        for config in (BEST, DEFAULT):
            assert tunectl.json("rollback", *KEY)["config"] == config
        tunectl.run("rollback", *KEY, "--undo")
        assert served(daemon) == (BEST, "pinned")
        tunectl.run("rollback", *KEY, "--undo")
        assert daemon.get(tokens=16) == tuned
    assert change_in(daemon.history(tokens=16)[-1]) == ("undo", BEST, SECOND)


def test_a_later_winner_is_not_lost_to_an_undo(daemon, toy, tunectl):
    tune_twice(daemon, toy)
    for command in ("rollback", "unpin"):
        tunectl.run(command, *KEY)
    for best in (DEFAULT, BEST):
        toy.script(best=best)
        daemon.tune()
    assert "nothing to undo" in tunectl.error("rollback", *KEY, "--undo", status=1)
    assert served(daemon) == (BEST, "tuned")


@pytest.mark.parametrize(
    "change", [{"kernel": "k2"}, {"faults": [{"do": "check", "config": SECOND, "fault": "wrong"}]}]
)
def test_an_undo_serves_nothing_unchecked_or_broken(daemon, toy, tunectl, change):
    tune_twice(daemon, toy)
    if "faults" in change:
        tunectl.run("pin", *KEY)
        toy.script(**change)
        daemon.tune()
    tunectl.run("rollback", *KEY)
    toy.script(**change)
    daemon.tune()
    daemon.call("pause")
    assert tunectl.json("rollback", *KEY, "--undo")["withheld"]


def test_rollback_passes_over_a_config_that_failed_its_check(daemon, toy, tunectl):
    daemon.tune()
    toy.script(faults=[{"do": "check", "config": BEST, "fault": "wrong"}])
    daemon.tune()
    assert tunectl.json("rollback", *KEY)["config"] == DEFAULT


def test_a_failed_winner_leaves_with_its_reason_and_can_come_back(daemon, toy, tunectl):
    daemon.tune()
    toy.script(faults=[{"do": "check", "config": BEST, "fault": "crash"}])
    tunectl.run("recheck", "--wait")
    last = tunectl.json("history", *KEY)[-1]
    assert change_in(last) == ("failure", BEST, DEFAULT) and last["replaced"]
    assert (last["challenger_us"], last["kernel"]) == (daemon.get(tokens=16)["time_us"], "k1")
    assert "the winner failed (crash)" in " ".join(tunectl.text("history", *KEY).split())
    daemon.call("pause")
    assert tunectl.json("rollback", *KEY)["withheld"]
    toy.script(faults=None)
    daemon.call("resume")
    daemon.settle()
    assert served(daemon) == (BEST, "pinned")


def test_pins_and_withholding_are_in_the_history(daemon, toy, tunectl):
    daemon.tune()
    for command in ("pin", "pin", "unpin", "pin"):
        tunectl.run(command, *KEY)
    toy.script(faults=[{"do": "check", "config": BEST, "fault": "wrong"}])
    daemon.tune()
    changes = [change_in(entry) for entry in daemon.history(tokens=16)[1:]]
    assert changes == [(cause, BEST, None) for cause in ("pin", "unpin", "pin", "withheld")]


def test_an_import_that_a_newer_one_replaces_or_drops_can_be_rolled_back(daemon):
    def table(*rows):
        rows = [
            {"op": "toy", "target": "Toy", "shape": {"tokens": n}, "config": c} for n, c in rows
        ]
        daemon.call("import", rows=rows, source="table", merge="replace")

    table((8, BEST), (16, BEST))
    table((8, SECOND))
    assert change_in(*daemon.history(tokens=8)) == ("import", BEST, SECOND)
    assert change_in(*daemon.history(tokens=16)) == ("import", BEST, None)
    for tokens in (8, 16):
        assert daemon.call("rollback", op="toy", shape={"tokens": tokens})["config"] == BEST
    assert change_in(daemon.history(tokens=16)[-1]) == ("rollback", {}, BEST)


@pytest.mark.parametrize("sql", ["UPDATE winners SET origin = 'default'", "DELETE FROM winners"])
def test_the_database_refuses_a_change_without_a_reason(daemon, sql):
    daemon.tune()
    with pytest.raises(sqlite3.IntegrityError, match="winner_changes"):
        daemon.query(sql)


def test_a_config_from_an_older_kernel_is_checked_before_it_is_served(daemon, toy, tunectl):
    tune_twice(daemon, toy)
    toy.script(kernel="k2")
    daemon.tune()
    daemon.call("pause")
    assert tunectl.json("rollback", *KEY)["withheld"]
    assert "withheld" in tunectl.error("get", *KEY, status=3)
    daemon.call("resume")
    daemon.settle()
    assert served(daemon) == (BEST, "pinned")


@pytest.mark.parametrize("command", ["pin", "unpin", "rollback"])
def test_the_shape_must_match_exactly(daemon, tunectl, command):
    assert "tunectl tune finds one" in tunectl.error(command, *KEY, status=3)
    daemon.tune()
    assert "tokens=16, so name that shape" in tunectl.error(command, "toy", "tokens=9", status=3)
    assert served(daemon) == (BEST, "tuned")


def test_a_miss_names_the_known_targets_or_the_tuned_range(daemon, tunectl):
    daemon.tune(shapes={"tokens": [2, 16]})
    daemon.tune(shapes={"tokens": 64, "hidden": 8})
    assert '"Toy"' in tunectl.error("get", *KEY, "--target", "foo", status=3)
    assert "tokens is tuned from 2 to 16" in tunectl.error("get", "toy", "tokens=17", status=3)


def test_a_stale_winner_is_served_and_rechecked_unasked(daemon, toy):
    daemon.tune(shapes={"tokens": [8, 16]})
    toy.script(toolchain="t2", hold={"do": "prepare", "shape": {"tokens": 16}})
    assert "stale" in daemon.tune(shapes={"tokens": 8})["notes"][0]
    assert [winner["stale"] for winner in daemon.call("list")] == [False, True]
    daemon.stop(signal.SIGKILL)
    toy.script(hold=None)
    assert modes(daemon.start())[2:] == [("recheck", "done", 1)]
    assert not daemon.get(tokens=16)["stale"]
    assert [duel["toolchain"] for duel in daemon.history(tokens=16)] == ["t1", "t2"]


def test_a_withheld_winner_is_served_once_it_passes_check(daemon, toy):
    daemon.tune()
    toy.script(kernel="k2", hold={"do": "check", "config": BEST})
    before = len(toy.requests("check"))
    job = daemon.submit()
    eventually(lambda: any(r["config"] == BEST for r in toy.requests("check")[before:]))
    with pytest.raises(RpcError, match="withheld"):
        daemon.get(tokens=16)
    toy.script(hold={"do": "check", "config": {"a": 2}})
    (winner,) = eventually(lambda: daemon.call("list"))
    assert (winner["config"], winner["stale"], len(daemon.history(tokens=16))) == (BEST, True, 1)
    toy.script(hold=None)
    daemon.wait(job)
    assert not daemon.get(tokens=16)["stale"]


def test_a_wrong_pinned_winner_is_withheld_and_not_rechecked_for_ever(daemon, toy, tunectl):
    daemon.tune()
    tunectl.run("pin", *KEY)
    wrong = {"do": "check", "config": BEST, "shape": {"hidden": 64}, "fault": "wrong"}
    toy.script(kernel="k2", faults=[wrong])
    for _ in range(2):
        daemon.tune(shapes={"tokens": 1, "hidden": 8})
        daemon.settle()
    assert [job for job in modes(daemon) if job[0] == "recheck"] == [("recheck", "failed", 1)]
    assert "failed its check" in tunectl.error("get", *KEY, status=3)
    toy.script(faults=None)
    tunectl.run("recheck", "--wait")
    assert served(daemon) == (BEST, "pinned")


def test_recheck_duels_with_the_default_and_searches_nothing(daemon, toy, tunectl):
    assert "No measured winner" in tunectl.text("recheck")
    daemon.tune()
    toy.script(toolchain="t2", best=DEFAULT)
    before = len(toy.requests("check"))
    (job,) = tunectl.json("recheck", "toy", "--wait")["jobs"]
    assert (job["mode"], job["results"][0]["outcome"]) == ("recheck", "replaced")
    assert all(r["config"] in (BEST, DEFAULT) for r in toy.requests("check")[before:])
    assert daemon.get(tokens=16)["config"] == DEFAULT
    assert "tunectl watch 3" in tunectl.text("recheck")


def test_a_new_runner_is_noticed_at_start(node):
    toy = node.add_op(runner=["sh", "run.sh"])
    other = node.add_op("other")
    script = toy.folder / "run.sh"
    script.write_text("exec " + " ".join(other.manifest["runner"]))
    node.start().tune()
    node.stop()
    assert len(modes(node.start())) == 1
    node.stop()
    toy.script(kernel="k2")
    script.write_text(script.read_text() + "\n")
    assert modes(node.start())[1:] == [("recheck", "done", 1)]
    assert node.history(tokens=16)[-1]["kernel"] == "k2"


def test_a_chosen_regime_lasts_and_has_its_own_history(daemon, toy, tunectl):
    daemon.tune()
    assert "accepted: rested, sustained" in tunectl.error("regime", "toy", "hot")
    daemon.call("pause")
    assert tunectl.json("regime", "toy", "sustained")["jobs"][0]["shapes"] == 1
    assert daemon.get(tokens=16)["stale"]
    assert "job 2 of toy is pending" in tunectl.error("regime", "toy", "rested", status=1)
    daemon.stop()
    daemon.start().settle()
    assert toy.requests("prepare")[-1]["regime"] == "sustained"
    assert not daemon.get(tokens=16)["stale"]
    assert [duel["job"] for duel in daemon.history(tokens=16)] == [2]
    assert [duel["job"] for duel in tunectl.json("history", *KEY, "--regime", "rested")] == [1]


def test_a_private_daemon_rechecks_only_when_asked(node, toy):
    tunectl = Tunectl(node, "--local", node.state, "--ops", node.ops_dir)
    tunectl.run("tune", "toy", "tokens=8,16")
    toy.script(toolchain="t2")
    assert "recheck" in tunectl.text("tune", "toy", "tokens=8")
    assert len(tunectl.json("jobs")) == 2
    assert tunectl.json("get", *KEY)["stale"]
    tunectl.run("recheck")
    assert not tunectl.json("get", *KEY)["stale"]


def test_timings_are_stored_with_their_conditions(daemon, toy):
    toy.script(jitter=0.01)
    daemon.tune()
    (duel,) = daemon.history(tokens=16)
    assert (duel["samples"], duel["clock_mhz"], duel["temperature_c"]) == (6, 1755, 41)
    assert (duel["pairs"], duel["wins"]) == (54, 54)
    assert 0 <= duel["challenger_spread"] < 0.03
    columns = "sample_count, spread, median_us, clock_mhz, temperature_c"
    for count, spread, *rest in daemon.query(f"SELECT {columns} FROM trials"):
        assert rest == [pytest.approx(150, abs=40), 1755, 41]
        assert count >= 5 or (count > 0 and spread is None)


def test_a_spent_budget_stays_spent_after_kill(daemon, toy):
    toy.script(hold={"do": "measure"})
    job = daemon.submit(budget=1)
    eventually(lambda: daemon.query("SELECT spent_s FROM jobs")[0][0] > 1)
    daemon.stop(signal.SIGKILL)
    toy.script(hold=None)
    done = daemon.start().wait(job)
    assert (done["state"], done["trials"], served(daemon)) == ("done", 1, (DEFAULT, "default"))
    assert done["elapsed_s"] > 1


def test_tunectl_waits_for_a_daemon_that_is_just_starting(node):
    with Tunectl(node).spawn("status") as early:
        time.sleep(0.1)
        node.start()
        assert early.wait(60) == 0


def test_local_on_a_plain_file_advises_its_own_flag(node):
    (node.folder / "file").touch()
    complaint = Tunectl(node, "--local", "file").run("list", status=2).stderr
    assert "--local" in complaint
    assert "--state-dir" not in complaint
