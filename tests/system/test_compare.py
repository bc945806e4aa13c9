"""tunectl compare, with the real adapters on stand-ins for the engines."""

import json
import re
import signal
import sys
from pathlib import Path

import pytest
from harness import ROOT, Gpu, eventually, process_state
from pytest import approx
from tunectl_harness import Tunectl

STANDINS = Path(__file__).parent / "standin/engines"
QUICK = ["--load", "2,100,11", "--rounds", "1", "--repeats", "2"]


class Comparer(Tunectl):
    def __init__(self, node):
        super().__init__(node)
        self.folder = node.folder
        (self.folder / "tmp").mkdir()
        (self.folder / "model").mkdir()
        (self.folder / "model/config.json").write_text("{}")
        self.env |= {
            "PYTHONPATH": f"{STANDINS}:{ROOT}/tests/system:{ROOT}/client/python",
            "PYTHONDONTWRITEBYTECODE": "1",
            "GPUTUNE_VLLM_PYTHON": sys.executable,
            "GPUTUNE_SGLANG_PYTHON": sys.executable,
            "STANDIN_ENGINE": str(self.folder),
            "TMPDIR": str(self.folder / "tmp"),
        }
        self.script()

    def script(self, **plan):
        (self.folder / "script.json").write_text(json.dumps(plan))

    def compare(self, *words):
        return self.json("compare", "--model", "model", *words)

    def failure(self, *words, status=1):
        done = self.run("--json", "compare", "--model", "model", *words, status=status)
        assert done.stdout == ""
        return done.stderr.splitlines()[-1]

    def events(self, kind):
        log = self.folder / "events.jsonl"
        lines = log.read_text().split("\n")[:-1] if log.exists() else []
        return [event for event in map(json.loads, lines) if event["event"] == kind]

    def engines_are_gone(self):
        return not any(process_state(pid) for run in self.events("start") for pid in run["pids"])


@pytest.fixture
def toy(node):
    node.set_gpus(Gpu("GPU-a"))
    return node.add_op(device="gpu")


@pytest.fixture
def ctl(daemon):
    return Comparer(daemon)


@pytest.mark.parametrize("engine", ["vllm", "sglang"])
def test_the_sides_alternate_and_every_figure_is_right(ctl, engine):
    ctl.script(speedup=1.25, shift=0.02)
    ctl.env["GPUTUNE_ENABLE"] = "1"  # as in the shell of somebody who serves with it
    result = ctl.compare("--engine", engine)
    assert [run["enabled"] for run in ctl.events("start")] == [False, True, False, True]
    assert [(run["start_s"], run["kv_tokens"]) for run in result["runs"]] == [
        (30, 1000),
        (32, 995),
    ] * 2
    sizes = {"throughput": (128, 1000, 50), "one_user": (1, 1000, 128), "32_users": (32, 128, 128)}
    assert [load["name"] for load in result["loads"]] == list(sizes)
    for load, (requests, prompt, output) in zip(result["loads"], sizes.values(), strict=True):
        first = 1e-4 * requests * prompt
        rate = requests * (prompt + output) / (first + 0.01 * (output - 1))
        for name, stock, ours in [
            ("tokens_per_s", rate, rate * 1.25),
            ("first_token_s", first, first / 1.25),
            ("per_token_s", 0.01, 0.008),
        ]:
            figure = load[name]
            assert (figure["stock"], figure["gputune"]) == approx((stock, ours), rel=1e-5)
            assert (figure["speedup"], figure["within_noise"]) == (approx(1.25), False)
    assert result["outputs"] == {"steps": 152, "same_choices": 152, "logprob_rms": approx(0.02)}
    assert result["plugin"] == ["2 MoE layers: gputune's kernel"]
    assert result["setup"]["random_weights"]
    assert ctl.engines_are_gone()
    assert not list((ctl.folder / "tmp").iterdir())


def test_every_run_gets_the_same_prompts_and_none_twice(ctl):
    ctl.compare(*QUICK, "--load", "2,100,12", "--rounds", "1")
    sides = [[e["first"] for e in ctl.events("load") if e["enabled"] == on] for on in (False, True)]
    assert sides[0] == sides[1]
    assert len({tuple(prompt) for prompt in sides[0]}) == len(sides[0]) == 4 + 2 * 3


def test_a_gain_below_the_luck_of_a_start_is_within_the_noise(ctl):
    ctl.script(speedup=1.02, luck=[1, 1.03, 1.03, 1, 1, 1])
    text = ctl.text("compare", "--model", "model", "--load", "2,100,11", "--rounds", "3")
    assert re.search(r"tokens a second +1832 +±1\.5% +1869 +±1\.5% +\+2\.0% +within noise", text)
    assert text.count("within noise") == 3


def test_a_loss_is_called_one_and_one_token_has_no_time_per_token(ctl):
    ctl.script(speedup=0.5)
    text = ctl.text("compare", "--model", "model", "--load", "1,100,1", "--rounds", "1")
    assert text.count("slower") == 2
    assert "time per token" not in text
    assert "Each side was started once" in text


def test_weights_flags_and_gpus_reach_the_engine(node, toy):
    node.set_gpus(Gpu("GPU-a"), Gpu("GPU-b", pids=(1,)), Gpu("GPU-c"), Gpu("GPU-d"))
    ctl = Comparer(node.start())
    for name in "model.safetensors", "tokenizer.json":
        (ctl.folder / "model" / name).touch()
    ctl.env["CUDA_VISIBLE_DEVICES"] = "1,2,GPU-d"
    result = ctl.compare(*QUICK, "--tp", "2", "--", "--hf-token", "hf_1", "--max-model-len=4096")
    for run in ctl.events("start"):
        assert run["gpus"] == "GPU-c,GPU-d"
        wanted = {"load_format": None, "skip_tokenizer_init": False, "tensor_parallel_size": 2}
        assert (wanted | {"hf_token": "hf_1", "max_model_len": "4096"}).items() <= run[
            "arguments"
        ].items()
    assert result["setup"]["flags"] == "--hf-token *** --max-model-len=4096"
    assert not result["setup"]["random_weights"]


def test_a_config_may_have_any_name(ctl):
    (ctl.folder / "qwen.json").write_text("{}")
    ctl.run("compare", "--model", "qwen.json", "--verbose", *QUICK)
    folder = Path(ctl.events("start")[0]["arguments"]["model"])
    assert [file.name for file in folder.iterdir()] == ["config.json"]
    assert "an engine talks" in (folder.parent / "1-stock.log").read_text()


def test_the_plugin_tunes_on_the_reserved_gpu(ctl, daemon):
    ctl.script(tune="wait")
    ctl.compare(*QUICK)
    assert daemon.get(tokens=16)["config"] == {"a": 3, "b": 2}


def test_a_job_that_outlasts_the_start_leaves_before_the_timing(ctl, daemon, toy):
    ctl.script(tune="leave")
    toy.script(hold={"do": "measure"})
    ctl.compare(*QUICK)
    assert {load["jobs"] for load in ctl.events("load")} == {0}
    toy.script(hold=None)
    assert [job["state"] for job in daemon.settle()] == ["done"]


def test_the_report_shows_results_over_time(ctl, daemon):
    for speedup in 1.1, 1.2:
        ctl.script(speedup=speedup)
        last = ctl.compare(*QUICK)
    ctl.compare(*QUICK, "--", "--max-model-len", "<b>")
    daemon.stop()
    daemon.start()
    assert ctl.json("report")["comparisons"][1]["result"] == last
    page = ctl.text("report")
    assert page.count("<section>") >= 2
    assert page.count("<svg") == 1
    assert "+10.0%" in page and "+20.0%" in page and "len <b>" not in page
    assert ctl.json("report", "toy")["comparisons"] == []


def test_without_a_daemon_it_uses_the_plugins_folder(node, toy):
    if Path("/run/gputune/socket").exists():
        pytest.skip("this machine has a daemon")
    ctl = Comparer(node)
    del ctl.env["GPUTUNE_SOCKET"]
    ctl.env["GPUTUNE_STATE_DIR"] = str(node.folder / "cache/gputune")
    ctl.compare(*QUICK)
    assert len(ctl.json("--local", "cache/gputune", "report")["comparisons"]) == 1


def test_a_terminal_shows_progress_and_a_kill_ends_the_engines(ctl):
    ctl.script(fault="hang")
    with ctl.on_terminal("compare", "--model", "model", *QUICK) as terminal:
        assert "Run 2 of 2" in terminal.read("vLLM with gputune: starting")
        eventually(lambda: len(ctl.events("start")) == 2)
        terminal.process.send_signal(signal.SIGKILL)
    eventually(ctl.engines_are_gone)


@pytest.mark.parametrize(
    ("plan", "words"),
    [
        ({"fault": "raise"}, "with gputune failed while starting: MemoryError: no room"),
        ({"fault": "crash"}, "with gputune failed while starting: Segmentation fault"),
        ({"fault": "short"}, "2 of 2 requests did not get their 11 tokens"),
        ({"silent": True}, "the plug-in said nothing"),
    ],
)
def test_a_failure_names_its_cause_and_its_log(ctl, daemon, plan, words):
    ctl.script(**plan)
    message = ctl.failure(*QUICK)
    assert words in message
    assert "an engine talks" in Path(message.split()[-1]).read_text()
    eventually(ctl.engines_are_gone)
    assert daemon.call("report")["comparisons"] == []
    assert daemon.tune()["state"] == "done"


def test_a_missing_engine_names_the_variable(ctl):
    ctl.env["PYTHONPATH"] = str(ROOT / "client/python")
    assert "GPUTUNE_SGLANG_PYTHON" in ctl.failure("--engine", "sglang", *QUICK)
    ctl.env["GPUTUNE_VLLM_PYTHON"] = str(ctl.folder)
    assert f"cannot run {ctl.folder}/bin/python" in ctl.failure(*QUICK)


def test_bad_input_is_refused_with_its_cause(ctl):
    for words, cause in [
        (["--load", "1,2"], "--load takes"),
        (["--load", "1,0,3"], "--load takes"),
        (["--load", "65536,65536,1"], "tokens in all"),
        (["--load", "one_user", "--load", "1,1000,128"], "given twice"),
        (["--engine", "tgi"], "vllm or sglang"),
        (["--tp", "2,4"], "one --tp size"),
        (["--tp", "2"], "does not have 2 GPUs"),
        (["--repeats", "1"], "from 2 to 100"),
        (["serve"], "unexpected 'serve'"),
        ([*QUICK, "--", "--port", "80"], "unrecognized arguments: --port 80"),
        ([*QUICK, "--", "--pipeline-parallel-size", "2"], "ask for 2 GPUs"),
    ]:
        assert cause in ctl.failure(*words, status=2)
    assert "needs --model" in ctl.error("compare")
    assert "no config.json" in ctl.error("compare", "--model", "tmp")
    assert not ctl.events("start")
