"""tunectl metrics, held against the daemon's other answers, the manual and promtool."""

import re

from documents import promtool_complaints, samples
from harness import ROOT
from tunectl_harness import Tunectl


def test_metrics_follow_the_daemon_and_survive_a_restart(daemon, toy):
    toy.script(faults=[{"do": "check", "config": {"b": 3}, "fault": "wrong"}])
    results = daemon.tune(shapes={"tokens": [1, 16]})["results"]
    wrong = sum(result["failures"].get("wrong", 0) for result in results)
    daemon.stop()
    daemon.start().call("pause")
    daemon.call("cancel", job=daemon.submit(shapes={"tokens": 2}))
    daemon.submit(shapes={"tokens": 4})

    toy_on = 'op="toy",target="Toy"'
    expected = {
        "gputune_paused": 1,
        'gputune_jobs{state="queued"}': 1,
        'gputune_jobs{state="running"}': 0,
        'gputune_op_available{op="toy"}': 1,
        f'gputune_winners{{{toy_on},origin="tuned"}}': 2,
        f"gputune_stale_winners{{{toy_on}}}": 0,
        f'gputune_duels_total{{{toy_on},outcome="replaced"}}': 2,
        f'gputune_trials_total{{{toy_on},outcome="wrong"}}': wrong,
        f'gputune_trials_total{{{toy_on},outcome="ok"}}': len(daemon.stored_trials()) - wrong,
        'gputune_finished_jobs_total{op="toy",state="done"}': 1,
        'gputune_finished_jobs_total{op="toy",state="cancelled"}': 1,
        'gputune_finished_jobs_total{op="toy",state="failed"}': 0,
    }
    found = samples(Tunectl(daemon).text("metrics"))
    assert {series: found.get(series) for series in expected} == expected


def test_promtool_accepts_them(daemon):
    tunectl = Tunectl(daemon)
    assert not promtool_complaints(tunectl.text("metrics"))
    daemon.tune()
    tunectl.run("metrics", "--output", "gputune.prom")
    text = (daemon.folder / "gputune.prom").read_text()
    assert "gputune_duels_total" in text
    assert not promtool_complaints(text)
    assert promtool_complaints(text.replace('"Toy"', '"T"oy"'))


def test_the_manual_lists_each_metric(daemon):
    listed = re.findall(
        r"^\| `(gputune_\w+)`", (ROOT / "docs/operators/reports.md").read_text(), re.M
    )
    assert listed == [metric["name"] for metric in daemon.call("metrics")]
