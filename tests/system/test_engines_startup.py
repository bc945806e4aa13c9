"""The plug-ins' core, with real daemons, a stand-in runner and a made-up GPU."""

import json
import logging
import math
import multiprocessing
import os
import random
import signal
import sqlite3
import subprocess
import sys
import threading
from contextlib import closing
from pathlib import Path

import binding  # noqa: F401
import pytest
from harness import BUILD, eventually

torch = pytest.importorskip("torch")
import mock_gpu  # noqa: E402
from stand_in_product import Product  # noqa: E402

from gputune import InvalidError  # noqa: E402
from gputune.engines import duel, layers, log, ranks, startup  # noqa: E402

ENGINE = layers.EngineInfo("vllm", "vLLM", "1")
SHAPE = {"experts": 4, "topk": 2, "hidden": 32, "intermediate": 16}
SIZES = [1, 2, 4, 6]
BEST = {"a": 3, "b": 2}


class Server:
    """An engine with two layers of one kind. Each `start` is as a new process's."""

    def __init__(self, folder, caplog):
        self.product, self.state, self.caplog = Product(folder), folder / "state", caplog
        self.triton_error, self.weight_size = 0, 1

    def triton(self, layer, x, ids, weights):
        output = layer.ours(x, ids, weights) * (1 + self.triton_error)
        mock_gpu.ran[-1] = "triton"
        return output

    def start(self, launch=None, refusal=None, engine=ENGINE):
        layers.KINDS.clear()
        log._said.clear()
        mock_gpu.ran.clear()
        self.caplog.clear()

        def options():
            if refusal:
                raise InvalidError(refusal)
            return {}

        def entry():
            matrices = ((self.weight_size * torch.randn(4, 32, n)).bfloat16() for n in (32, 16))
            layer = layers.Layer(engine, *matrices, 2, torch.bfloat16, options, layers.Scaling())

            def trial(choice, *operands):
                return layer.ours(*operands) if choice.ours else self.triton(layer, *operands)

            return layer, trial

        entries = [entry(), entry()]
        startup.start(entries, SIZES[-1], launch)
        self.layer = entries[0][0]
        return self.layer.kind.choices

    def query(self, sql):
        with closing(sqlite3.connect(self.state / "gputune.db")) as db:
            return db.execute(sql).fetchall()

    def tunectl(self, *words):
        command = [BUILD / "bin/tunectl", "--local", self.state, *words, "--json"]
        return json.loads(subprocess.check_output(command))

    def daemons(self):
        def is_ours(process):
            return os.path.realpath(process / "exe") == str(self.product.daemon)

        return [
            int(p.name)
            for p in Path("/proc").glob("[0-9]*")
            if os.access(p / "exe", os.R_OK) and is_ours(p)
        ]


@pytest.fixture
def server(tmp_path, monkeypatch, caplog):
    server = Server(tmp_path, caplog)
    variables = {
        "GPUTUNE_STATE_DIR": str(server.state),
        "GPUTUNE_SOCKET": str(tmp_path / "none"),
        "GPUTUNE_WAIT": "600",
    }
    for name, value in (server.product.variables | variables).items():
        monkeypatch.setenv(name, value)
    mock_gpu.install(monkeypatch.setattr)
    monkeypatch.setattr(log, "_logger", logging.getLogger("gputune"))
    caplog.set_level(logging.INFO)
    yield server
    layers.KINDS.clear()


def sides(choices):
    return {choice.ours for choice in choices}


def test_the_first_start_tunes_and_duels_and_the_second_does_neither(server):
    first = server.start()
    assert first == [layers.Choice(size, True, BEST) for size in SIZES]
    assert server.layer.ours.tuned.plan(3).tokens == 4
    assert server.layer.ours.tuned.plan(100).config == BEST
    assert "2 MoE layers (experts=4 topk=2" in server.caplog.messages[-1]
    assert "gputune's kernel at 1-6 tokens; tuned at 4 of 4 sizes" in server.caplog.messages[-1]
    assert "triton" in mock_gpu.ran and not server.daemons()
    assert server.start() == first
    assert not mock_gpu.ran and len(server.caplog.messages) == 1
    assert server.query("SELECT count(*) FROM jobs") == [(1,)]


def test_a_verdict_is_a_winner_that_an_upgrade_renews_unless_it_is_pinned(server, monkeypatch):
    monkeypatch.setitem(mock_gpu.microseconds, "triton", 9.0)
    assert sides(server.start()) == {False}
    assert "vLLM's Triton kernel at 1-6 tokens" in server.caplog.messages[-1]
    stored = server.tunectl("list", "moe_backend")
    assert [(w["config"]["backend"], w["time_us"]) for w in stored] == [("triton", 9)] * 4
    axes = [f"{axis}={value}" for axis, value in SHAPE.items()]
    server.tunectl("pin", "moe_backend", "engine=vllm", "tokens=2", *axes, "--target", "Toy")

    monkeypatch.setitem(mock_gpu.microseconds, "triton", 12.0)
    assert sides(server.start()) == {False}
    upgraded = ENGINE._replace(release="2")
    assert [choice.ours for choice in server.start(engine=upgraded)] == [True, False, True, True]
    assert "kernel at 1, 3-6 tokens and vLLM's Triton kernel at 2 tokens" in server.caplog.text
    server.start(engine=upgraded)
    assert not mock_gpu.ran


def test_off_hopper_our_kernel_runs_only_after_winning(server, monkeypatch):
    mock_gpu.install(monkeypatch.setattr, hopper=False)
    monkeypatch.setenv("GPUTUNE_WAIT", "0")
    assert sides(server.start()) == {False}
    assert server.query("SELECT count(*) FROM jobs") == [(0,)] and not mock_gpu.ran
    monkeypatch.setenv("GPUTUNE_WAIT", "600")
    assert sides(server.start()) == {True}


@pytest.mark.parametrize("error", [0.1, -1])
def test_our_kernel_is_not_used_if_its_output_differs(server, error):
    server.triton_error = error
    assert sides(server.start()) == {False}
    assert "off the engine's" in server.caplog.messages[-1]


def test_dummy_weights_that_the_engine_flushes_to_zero_are_no_disagreement(server):
    server.triton_error, server.weight_size = -1, 1e-3
    assert sides(server.start()) == {True}


def test_where_ours_cannot_run_the_triton_kernel_is_tuned(server):
    choices = server.start(refusal="it is odd")
    assert choices == [layers.Choice(size, False, None, {"BLOCK_SIZE_M": 18}) for size in SIZES]
    assert "Triton kernel at 1-6 tokens, as it is odd; tuned at 4" in server.caplog.messages[-1]


def test_eight_ranks_cause_one_job_and_agree(server):
    fork = multiprocessing.get_context("fork")
    results = fork.SimpleQueue()

    def rank(number):
        torch.set_num_threads(1)
        mock_gpu.microseconds["triton"] = 5.0 + 10 * (number % 2)  # each would judge for itself
        engine = ENGINE._replace(release=str(number))
        results.put((server.start("launch", engine=engine), bool(mock_gpu.ran)))

    processes = [fork.Process(target=rank, args=(number,)) for number in range(8)]
    for process in processes:
        process.start()
    for process in processes:
        process.join()
    assert [process.exitcode for process in processes] == [0] * 8
    choices, duelled = zip(*(results.get() for _ in processes), strict=True)
    assert all(some == choices[0] for some in choices) and choices[0][0].our_config == BEST
    assert sum(duelled) == 1
    assert server.query("SELECT count(*) FROM jobs") == [(1,)]


def test_a_job_that_outlasts_the_wait_is_stopped_and_resumed_by_the_next_start(server, monkeypatch):
    server.product.fused_moe.script(hold={"do": "measure"})
    monkeypatch.setenv("GPUTUNE_WAIT", "3")
    assert server.start() == [layers.Choice(size, True) for size in SIZES]
    assert not server.product.fused_moe.live_pids() and not server.daemons()
    server.product.fused_moe.script(hold=None)
    monkeypatch.setenv("GPUTUNE_WAIT", "600")
    assert [choice.our_config for choice in server.start()] == [BEST] * 4


def test_a_far_winner_does_not_replace_the_default(server):
    server.product.fused_moe.script(
        faults=[{"do": "prepare", "shape": {"tokens": n}, "fault": "memory"} for n in SIZES[1:]]
    )
    assert [choice.our_config for choice in server.start()] == [BEST, None, None, None]
    assert "not fully tuned" in server.caplog.text


def test_start_up_survives_the_daemons_death(server):
    server.product.fused_moe.script(hold={"do": "measure"})

    def kill():
        eventually(lambda: server.product.fused_moe.requests("measure"))
        os.kill(min(server.daemons()), signal.SIGKILL)

    killer = threading.Thread(target=kill)
    killer.start()
    assert server.start() == [layers.Choice(size, True) for size in SIZES]
    killer.join()
    assert "not fully tuned" in server.caplog.text


@pytest.mark.parametrize("operator", [True, False])
def test_the_nodes_daemon_is_used_if_it_answers(server, node, monkeypatch, operator):
    node.env |= server.product.variables
    command = node.command
    monkeypatch.setattr(node, "command", lambda: [server.product.daemon, *command()[1:]])
    node.start()
    if not operator:
        call = startup.daemon.Daemon.call

        def as_user(daemon, method, **params):
            reply = call(daemon, method, **params)
            if method == "status" and daemon.client.socket == str(node.socket):
                reply["caller"]["operator"] = False
            return reply

        monkeypatch.setattr(startup.daemon.Daemon, "call", as_user)
    monkeypatch.setenv("GPUTUNE_SOCKET", str(node.socket))
    assert server.start() == [layers.Choice(size, True, BEST) for size in SIZES]
    assert [job["asked_by"][0]["pid"] for job in node.call("jobs")] == [os.getpid()]
    assert len(node.call("list", op="moe_backend")) == (4 if operator else 0)
    assert (server.state / "gputune.db").exists() != operator
    server.start()
    assert not mock_gpu.ran


@pytest.mark.parametrize("fault", ["state", "database", "program", "wait", "lock"])
def test_a_fault_at_start_up_costs_one_line(server, monkeypatch, fault):
    monkeypatch.setenv("GPUTUNE_WAIT", "soon" if fault == "wait" else "0")
    server.state.mkdir()
    if fault == "state":
        monkeypatch.setenv("GPUTUNE_STATE_DIR", str(server.product.daemon / "state"))
    elif fault == "database":
        (server.state / "gputune.db").write_text("not a database" * 100)
    elif fault == "program":
        server.product.daemon.unlink()
    monkeypatch.setattr(startup, "GRACE_S", 0)
    with ranks.turn(server.state if fault == "lock" else server.state / "other", math.inf):
        assert sides(server.start()) == {True}
    assert [record.levelname for record in server.caplog.records].count("WARNING") == 1


def test_a_kernel_that_does_not_load_or_launch_gives_way(server, monkeypatch):
    monkeypatch.setenv("GPUTUNE_WAIT", "0")
    server.start()

    def run(choice, call):
        if choice.ours:
            raise InvalidError("input must be aligned")
        return "the engine's"

    assert server.layer.kind.serve(3, run, {}) == "the engine's"
    assert sides(server.layer.kind.choices) == {False}
    assert "left to vLLM, as our kernel failed: input must be aligned" in server.caplog.text
    with pytest.raises(ZeroDivisionError):
        server.layer.kind.serve(3, lambda *_: 1 / 0, {})

    mock_gpu.install(monkeypatch.setattr)
    monkeypatch.setattr(mock_gpu.Plan, "__init__", lambda *_: 1 / 0)
    assert sides(server.start()) == {False}
    assert "our kernel does not load" in server.caplog.text


@pytest.mark.parametrize(("gain", "least", "most"), [(1.0, 0, 0), (1.003, 0, 0), (1.03, 495, 500)])
def test_only_a_clear_gain_wins_a_duel(gain, least, most):
    draw = random.Random(1)
    noise = 0.0005 if gain == 1.003 else 0.01

    def pairs():
        while True:
            drift = draw.uniform(1, 1.2)
            yield gain * drift * draw.gauss(1, noise), drift * draw.gauss(1, noise)

    assert least <= sum(duel.challenger_wins(pairs()) for _ in range(500)) <= most


def test_a_verdict_has_all_of_fused_moes_axes():
    def axes(op):
        shape = json.loads((BUILD / "share/gputune/ops" / op / "op.json").read_text())["shape"]
        return {name: (axis.get("values"), axis.get("default")) for name, axis in shape.items()}

    assert axes("fused_moe").items() < axes("moe_backend").items()


def test_without_gputune_enable_an_entry_point_imports_nothing():
    script = """
import sys, gputune.engines as engines
before = set(sys.modules), list(sys.meta_path)
engines.register_vllm(), engines.register_sglang()
assert (set(sys.modules), sys.meta_path) == before and "torch" not in sys.modules
"""
    variables = {"PYTHONPATH": os.pathsep.join(sys.path), "GPUTUNE_ENABLE": "0"}
    subprocess.run([sys.executable, "-c", script], env=os.environ | variables, check=True)
