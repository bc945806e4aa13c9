"""tunectl bench: figures, series, regressions and CSV."""

import csv
import json
import math
import random
import uuid

import pytest
from harness import Gpu
from tunectl_harness import Tunectl

BEST = {"a": 3, "b": 2}


@pytest.fixture
def tunectl(daemon):
    daemon.tune(shapes={"tokens": [1, 16, 64]})
    return Tunectl(daemon)


def test_bench_times_the_winners_and_changes_nothing(daemon, toy, tunectl):
    before = daemon.call("list"), daemon.history(tokens=16)
    toy.script(default={"a": 4, "b": 3}, jitter=0.01)
    job = tunectl.json("bench", "toy", "--tag", "night 1")
    result = job["results"][1]
    assert (result["config"], result["origin"], result["samples"]) == (BEST, "tuned", 30)
    assert [result[name] for name in ("time_us", "tflops", "gbps")] == pytest.approx([116, 1, 2])
    assert result["cv"] == pytest.approx(0.01, rel=0.05)
    (series,) = job["series"]
    assert series["geomean_us"] == pytest.approx(math.prod([101, 116, 164]) ** (1 / 3))
    assert (series["baseline_job"], series["compared_with"], job["tag"]) == (
        None,
        "duel",
        "night 1",
    )

    toy.script(best={"a": 4, "b": 3})
    text = tunectl.text("bench", "toy")
    assert all(word in text for word in ("TFLOP/s", "GB/s", "CV", "+20.0%", "job 2 (night 1)"))
    assert tunectl.text("watch", "3") == text
    assert (daemon.call("list"), daemon.history(tokens=16)) == before


def test_a_shape_without_its_own_winner_gets_what_a_lookup_would(daemon, tunectl):
    results = tunectl.json("bench", "toy", "tokens=9,99")["results"]
    assert [(r["config"]["a"], r["origin"]) for r in results] == [(3, "tuned"), (1, None)]
    assert len(daemon.call("list")) == 3


def test_series_stay_apart_and_compare_shared_shapes_only(daemon, toy, tunectl):
    tunectl.run("bench", "toy", "tokens=1,16")
    toy.script(slow={"shape": {"dtype": "fp16"}, "factor": 9})
    job = tunectl.json("bench", "toy", "tokens=16,64", "dtype=bf16,fp16", "--fail-over", "1%")
    summary = [(s["dtype"], s["shapes"], s["shared_shapes"], s["change"]) for s in job["series"]]
    assert summary == [("bf16", 2, 1, 0), ("fp16", 2, 0, None)]

    toy.script(slow={"factor": 2}, target="Other")
    assert tunectl.json("bench", "toy", "tokens=16")["series"][0]["shared_shapes"] == 0
    toy.script(target="Toy")
    tunectl.run("regime", "toy", "sustained")
    (series,) = tunectl.json("bench", "toy", "tokens=16")["series"]
    assert (series["regime"], series["shared_shapes"]) == ("sustained", 0)


@pytest.mark.parametrize(
    ("factor", "jitter", "status"), [(1.1, 0.005, 5), (1.02, 0, 0), (1.1, 0.1, 0), (0.5, 0, 0)]
)
def test_fail_over_needs_more_than_the_limit_and_the_noise(toy, tunectl, factor, jitter, status):
    toy.script(jitter=jitter)
    tunectl.run("bench", "toy", "--fail-over", "3%")
    toy.script(slow={"shape": {"tokens": 16}, "factor": factor})
    results = tunectl.json("bench", "toy", "--fail-over", "3%", status=status)["results"]
    assert [result["regression"] for result in results] == [False, status == 5, False]


def test_the_baseline_is_the_last_full_run_unless_one_is_named(toy, tunectl):
    tunectl.run("bench", "toy", "--tag", "v1")
    toy.script(slow={"factor": 1.5})
    second = tunectl.json("bench", "toy")["id"]
    tunectl.run("bench", "toy", "tokens=1")
    assert tunectl.json("bench", "toy", "--fail-over", "3")["series"][0]["baseline_job"] == second
    done = tunectl.run("bench", "toy", "--fail-over", "3%", "--baseline", "v1", status=5)
    assert "3 shapes and 1 geomean" in done.stderr


@pytest.mark.parametrize("toolchain", ["t1", "t2"])
def test_stored_duels_show_what_an_upgrade_cost_even_after_a_recheck(toy, tunectl, toolchain):
    toy.script(toolchain=toolchain, slow={"shape": {"tokens": 16}, "factor": 1.2})
    tunectl.run("recheck", "--wait")
    (job,) = tunectl.json("bench", "--fail-over", "3%", status=5)["jobs"]
    assert [result["change"] for result in job["results"]] == pytest.approx([0, 0.2, 0])
    assert [result["regression"] for result in job["results"]] == [False, True, False]
    assert job["results"][1]["retimed_us"] == pytest.approx([116 * 1.2] * 4)


def test_without_an_op_it_covers_every_op_and_names_those_that_cannot_run(node, toy):
    other = node.add_op("other", runner=["./run.sh"])
    script = other.folder / "run.sh"
    script.write_text("#!/bin/sh\nexec " + " ".join(toy.manifest["runner"]))
    script.chmod(0o755)
    tunectl = Tunectl(node.start())
    assert "no op has winners" in tunectl.error("bench", status=3)
    assert "name one" in tunectl.error("bench", "--tp", "2")
    node.tune()
    node.tune("other")
    assert tunectl.text("bench").count("with a stored duel") == 2
    rows = csv.DictReader(tunectl.text("bench", "--csv").splitlines())
    assert {row["benchmark"] for row in rows} == {"toy-bf16", "other-bf16"}
    script.unlink()
    done = tunectl.run("bench", status=1)
    assert "other was not timed" in done.stderr and "toy bf16" in done.stdout


def test_a_slow_run_is_timed_again_before_it_fails(toy, tunectl):
    tunectl.run("bench", "toy")
    toy.script(paces=[1.2, 1.1, 1])
    job = tunectl.json("bench", "toy", "--fail-over", "3%")
    assert job["results"][1]["retimed_us"] == pytest.approx([116 * 1.1, 116])


def test_drift_between_runs_is_noise_and_a_regression_still_shows(toy, tunectl):
    chance = random.Random(1)
    for night in range(14):
        toy.script(slow={"factor": chance.gauss(1, 0.04)})  # which no re-timing would clear
        tunectl.run("bench", "toy", *(["--fail-over", "3%"] if night >= 8 else []))
    toy.script(slow={"factor": 1.5})
    tunectl.run("bench", "toy", "--fail-over", "3%", status=5)


def test_csv_is_the_long_form_and_its_text_stays_text(daemon, tunectl):
    tag = '=SUM(1,"2")\x1b[0m'
    tunectl.run("bench", "toy", "tokens=16", "dtype=bf16,fp16", "--tag", tag, "--csv", "out.csv")
    lines = (daemon.folder / "out.csv").read_text().splitlines()
    assert lines[0] == "run_uuid,ts,benchmark_group,benchmark,compiler,value_name,value,params,tag"
    rows = list(csv.DictReader(lines))
    assert [row["benchmark"] for row in rows] == ["toy-bf16"] * 4 + ["toy-fp16"] * 4
    figures = {row["value_name"]: float(row["value"]) for row in rows[:4]}
    assert figures == {"time_us": 116, "tflops": 1, "gbps": 2, "cv": 0}
    assert json.loads(rows[0]["params"]) == {"tokens": 16, "hidden": 64, "dtype": "bf16"}
    assert {row["tag"] for row in rows} == {'\'=SUM(1,"2") [0m'}

    piped = list(csv.DictReader(tunectl.text("bench", "toy", "--csv", "tokens=1").splitlines()))
    assert len(piped) == 4
    assert uuid.UUID(piped[0]["run_uuid"]) != uuid.UUID(rows[0]["run_uuid"])


def test_shapes_may_come_from_a_spreadsheet(daemon, tunectl):
    sheet = "\ufeffNightly\r\n\r\nDType;TOKENS\r\nbf16;16\r\n\r\nbf16;1\r\n"
    (daemon.folder / "shapes.csv").write_bytes(sheet.encode())
    results = tunectl.json("bench", "toy", "--shapes", "shapes.csv")["results"]
    assert [result["time_us"] for result in results] == [116, 101]


def test_bad_input_queues_nothing(daemon, tunectl):
    for words, complaint in [
        (["--fail-over", "0.03"], "such as 3%"),
        (["--fail-over", "nan%"], "such as 3%"),
        (["--csv", "no/such/folder.csv"], "cannot write"),
        (["--csv"], "cannot share"),
        (["--tag", "x" * 201], "at most 200 bytes"),
        (["--baseline", "v0"], "has the tag"),
        (["--target", "foo"], 'it has "Toy"'),
    ]:
        assert complaint in tunectl.error("bench", "toy", *words)
    assert "no winners" in tunectl.error("bench", "cpu_gemm", status=3)
    assert len(daemon.call("jobs")) == 1


def test_a_winner_that_fails_fails_the_run(toy, tunectl):
    toy.script(faults=[{"do": "check", "shape": {"tokens": 16}, "fault": "wrong"}])
    job = tunectl.json("bench", "toy", status=1)
    assert [result["outcome"] for result in job["results"]] == ["timed", "failed", "timed"]


def test_a_bench_stays_on_one_gpu_of_the_named_kind(node):
    node.set_gpus(Gpu("GPU-a", name="Other"), Gpu("GPU-b"), Gpu("GPU-c"))
    toy = node.add_op(device="gpu")
    Tunectl(node.start()).run("bench", "toy", "tokens=1,2,3", "--target", "Toy")
    assert {request["gpus"] for request in toy.requests()} == {"GPU-b"}
