"""From a request to a stored winner."""

import signal

import pytest
from harness import NO_WINNER, RpcError

BEST = {"a": 3, "b": 2}
DEFAULT = {"a": 1, "b": 1}


def test_tune_get_list_and_history(daemon, toy):
    job = daemon.tune(shapes={"hidden": 64})
    assert (job["state"], job["shapes_done"], job["progress"]) == ("done", 2, 1)
    assert [result["shape"]["tokens"] for result in job["results"]] == [1, 16]
    result = job["results"][1]
    assert (result["outcome"], result["config"]) == ("replaced", BEST)
    assert (result["before_us"], result["after_us"], result["gain"]) == (150.8, 116, 1.3)
    assert result["limit_share"] == pytest.approx(50 / 116, abs=1e-5)

    assert daemon.get(tokens=10) == {
        "op": "toy",
        "target": "Toy",
        "shape": {"tokens": 16, "hidden": 64, "dtype": "bf16"},
        "config": BEST,
        "match": "bucket",
        "origin": "tuned",
        "time_us": 116,
        "stale": False,
    }
    assert daemon.call("list") == [daemon.get(tokens=1), daemon.get(tokens=16)]
    (duel,) = daemon.history(tokens=16)
    assert (duel["incumbent"], duel["challenger"], duel["replaced"]) == (DEFAULT, BEST, True)
    assert (duel["kernel"], duel["toolchain"]) == ("k1", "t1")
    assert daemon.call("status")["winners"] == 2
    assert not toy.live_pids()


@pytest.mark.parametrize("shape", [{"tokens": 17}, {"tokens": 16, "dtype": "fp16"}])
def test_a_shape_that_was_not_tuned_has_no_winner(daemon, shape):
    daemon.tune()
    with pytest.raises(RpcError, match="no winner for toy") as refusal:
        daemon.get(**shape)
    assert refusal.value.code == NO_WINNER
    assert daemon.history(**shape) == []


def test_cpu_gemm_is_really_tuned(daemon):
    shape = {"m": 16, "n": 64, "k": 64}
    job = daemon.tune("cpu_gemm", shape, trials=6)
    assert job["state"] == "done"
    assert 1 <= job["trials"] <= 6
    winner = daemon.get("cpu_gemm", **shape)
    assert winner["config"] == job["results"][0]["config"]
    assert winner["time_us"] > 0
    assert len(daemon.history("cpu_gemm", **shape)) == 1


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGKILL])
def test_winners_history_and_jobs_survive(daemon, how):
    job = daemon.tune()
    before = daemon.get(tokens=16), daemon.history(tokens=16), daemon.call("jobs")
    daemon.stop(how)
    daemon.start()
    assert (daemon.get(tokens=16), daemon.history(tokens=16), daemon.call("jobs")) == before
    assert daemon.wait(job["id"]) == job
    assert daemon.submit() == job["id"] + 1


def test_a_slower_config_never_replaces_a_winner(daemon, toy):
    daemon.tune()
    toy.script(default={"a": 4, "b": 2})
    for seed in range(3):
        (result,) = daemon.tune(seed=seed)["results"]
        assert (result["outcome"], result["config"], result["gain"]) == ("kept", BEST, 1)
    assert daemon.get(tokens=16)["origin"] == "tuned"
    assert [duel["replaced"] for duel in daemon.history(tokens=16)] == [True, False, False, False]


def test_a_winner_that_has_become_slow_is_replaced_whatever_its_stored_time(daemon, toy):
    daemon.tune()
    toy.script(best={"a": 4, "b": 6})  # every config is now slower than the stored time
    daemon.tune()
    assert daemon.get(tokens=16)["config"] == {"a": 4, "b": 3}


def test_an_unbeaten_default_becomes_the_winner(daemon, toy):
    toy.script(best=DEFAULT)
    assert daemon.tune()["results"][0]["outcome"] == "kept"
    winner = daemon.get(tokens=16)
    assert (winner["config"], winner["origin"]) == (DEFAULT, "default")


def test_spellings_are_stored_as_one(daemon):
    daemon.tune("TOY", {"Tokens": "16", "DTYPE": "torch.float16"})
    assert daemon.get(tokens=16, dtype="half")["shape"]["dtype"] == "fp16"


def test_winners_outlive_their_manifest(daemon, toy):
    daemon.tune()
    daemon.stop()
    (toy.folder / "op.json").unlink()
    assert daemon.start().get(tokens=3)["config"] == BEST


def test_every_trial_is_stored(daemon):
    job = daemon.tune()
    assert len(daemon.stored_trials()) == job["trials"] > 3


def test_an_op_may_do_without_compile_workers(node):
    node.config["compile_workers"] = 2
    toy = node.add_op(compile_ahead=False)
    assert node.start().tune()["state"] == "done"
    assert len({request["pid"] for request in toy.requests()}) == 1


def test_compile_workers_see_no_gpu_and_only_compile(node, toy):
    node.config["compile_workers"] = 2
    assert node.start().tune()["results"][0]["config"] == BEST
    compiles = toy.requests("compile")
    workers = {request["pid"] for request in compiles}
    assert 1 <= len(workers) <= 2
    assert {(r["op"], r["arch"], r["gpus"]) for r in compiles} == {("toy", "a1", "")}
    assert {r["do"] for r in toy.requests() if r["pid"] in workers} == {"compile"}
    assert not toy.live_pids()


def test_a_runners_note_reaches_the_user(daemon, toy):
    assert daemon.tune()["notes"] == []
    toy.script(note="é" * 200)
    [note] = daemon.tune()["notes"]
    assert note.startswith("é" * 127) and len(note) <= 128
