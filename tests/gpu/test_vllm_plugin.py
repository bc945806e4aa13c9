"""The plug-in in real vLLM, which must be importable. Models have two layers and random weights."""

import contextlib
import importlib.util
import json
import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from cuda_runner import BUILD
from engine_processes import FP8, GPT_OSS_20B, environment, model_folder, run

torch = pytest.importorskip("torch")
pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not importlib.util.find_spec("vllm"), reason="no vLLM"),
]

SMALL = {"num_hidden_layers": 2, "vocab_size": 1024, "num_experts": 16}
IN_PROCESS = {"VLLM_ENABLE_V1_MULTIPROCESSING": "0"}


def warnings(log):
    return [line for line in log.splitlines() if "gputune: " in line and "WARNING" in line]


def test_layers_of_every_form_give_the_right_output(tmp_path):
    result = run("vllm_layers.py", env=environment(tmp_path, GPUTUNE_WAIT="0"))
    print(result["cases"])
    for name, case in result["cases"].items():
        assert case["error"] < case["tolerance"], name
        assert set(case["kernels"]) == {"triton" if name == "other_activation" else "gputune"}, name


@pytest.mark.parametrize("writer", ["gpt_oss", "mxfp4", "compressed", "gptq", "awq", "modelopt"])
def test_four_bit_checkpoints_give_the_right_output(tmp_path, writer):
    env = environment(tmp_path, GPUTUNE_WAIT="0")
    result = run("vllm_four_bit_layers.py", f"--{writer}", env=env)
    print(result["cases"])
    assert result["kinds"] and not warnings(result["log"])
    for name, case in result["cases"].items():
        assert case["error"] < case["tolerance"], name
        assert set(case["kernels"]) == {"gputune"}, name


def test_both_kernels_agree_in_duels_whose_verdicts_are_stored(tmp_path):
    cases = "expert_map", "fp8_block"
    first = run("vllm_layers.py", *cases, env=environment(tmp_path, GPUTUNE_WAIT="240"))
    assert not warnings(first["log"])
    assert all(case["error"] < case["tolerance"] for case in first["cases"].values())
    tunectl = BUILD / "bin/tunectl"
    command = [tunectl, "--local", tmp_path / "state", "list", "moe_backend", "--json"]
    verdicts = json.loads(subprocess.check_output(command))
    print([(v["shape"]["tokens"], v["config"]["backend"], v["time_us"]) for v in verdicts])
    assert len(verdicts) == sum(len(kind["kernels"]) for kind in first["kinds"]) == 14


@pytest.mark.parametrize("mode", ["bf16", "fp8", "compiled", "mxfp4"])
def test_logits_agree_with_stock(tmp_path, mode):
    quantisation = {"quantization_config": FP8} if mode == "fp8" else {}
    model = model_folder(tmp_path / "model", **SMALL | quantisation)
    if mode == "mxfp4":
        model_folder(model, GPT_OSS_20B, num_hidden_layers=2, vocab_size=1024, num_local_experts=16)

    def serve(enable):
        flags = ["--compile"] if mode in ("compiled", "mxfp4") and enable == "1" else []
        env = environment(tmp_path / enable, GPUTUNE_ENABLE=enable, GPUTUNE_WAIT="0", **IN_PROCESS)
        if mode == "mxfp4":
            # Its warm-up visits our layers, and has nothing to compile.
            del env["VLLM_USE_DEEP_GEMM"]
        return run("vllm_model.py", model, *flags, env=env)

    with ThreadPoolExecutor() as processes:
        stock, ours = processes.map(serve, "01")
    assert "gputune: " not in stock["log"]
    assert [kind["layers"] for kind in ours["kinds"]] == [2]
    assert "moe_multiply" in set(ours["kernels"]) - set(stock["kernels"])
    theirs = "matmul_ogs" if mode == "mxfp4" else "fused_moe_kernel"
    assert not any(theirs in kernel for kernel in ours["kernels"])
    assert mode != "mxfp4" or any(theirs in kernel for kernel in stock["kernels"])
    wanted, got = (torch.tensor(side["logprobs"]) for side in (stock, ours))
    errors = (got - wanted).std(1) / wanted.std(1)
    print(f"relative errors: median {errors.median():.4f}, worst {errors.max():.4f}")
    # Rounding may send a token to another expert in the second layer, so a few rows differ more.
    assert errors.quantile(0.75) < (0.08 if mode == "fp8" else 0.02)
    assert errors.max() < 0.3


def private_daemons(state):
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            words = (process / "cmdline").read_text().split("\0")
            if words[0].endswith("/gputuned") and str(state) in words:
                yield int(process.name)


@contextlib.contextmanager
def server(folder, env):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    settings = {
        "host": "127.0.0.1",
        "port": port,
        "load-format": "dummy",
        "max-model-len": 512,
        "max-num-seqs": 8,
        "max-num-batched-tokens": 512,
        "gpu-memory-utilization": 0.05,
        "kv-cache-memory-bytes": 1 << 27,
        "compilation-config": '{"mode": 0, "cudagraph_mode": "FULL_DECODE_ONLY"}',
        "kernel-config": '{"enable_jit_warmup": false, "enable_cutedsl_warmup": false}',
    }
    command = [sys.executable, "-m", "vllm.entrypoints.cli.main", "serve"]
    command += [model_folder(folder / "model", **SMALL), "--skip-tokenizer-init"]
    command += [f"--{name}={value}" for name, value in settings.items()]
    log = folder / "log"
    with log.open("w") as output:
        process = subprocess.Popen(
            command, env=env, stdout=output, stderr=output, start_new_session=True
        )

    def wait_until(condition):
        deadline = time.monotonic() + 400
        while not condition():
            assert process.poll() is None and time.monotonic() < deadline, log.read_text()[-8000:]
            time.sleep(0.1)

    def complete():
        wait_until(lambda: "Application startup complete" in log.read_text())
        body = {"prompt": [1, 2, 3], "max_tokens": 8, "ignore_eos": True}
        request = urllib.request.Request(
            f"http://127.0.0.1:{port}/v1/completions",
            json.dumps(body).encode(),
            {"Content-Type": "application/json"},
        )
        with urllib.request.urlopen(request, timeout=120) as reply:
            return json.load(reply)["usage"]["completion_tokens"]

    try:
        yield log, wait_until, complete
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
        print(*(line for line in log.read_text().splitlines() if "gputune: " in line), sep="\n")


def test_vllm_serve_answers_with_the_daemon_killed_during_start_up(tmp_path):
    with server(tmp_path, environment(tmp_path)) as (log, wait_until, complete):
        wait_until(lambda: "gputune: tuning" in log.read_text())
        # A child that has not started its runner yet looks the same.
        os.kill(min(private_daemons(tmp_path / "state")), signal.SIGKILL)
        assert complete() == 8
        assert "not fully tuned" in log.read_text()
        assert "gputune's kernel at 1-512 tokens" in log.read_text()


def test_vllm_serve_answers_with_the_nodes_daemon_killed_while_serving(tmp_path):
    config = tmp_path / "config.json"
    config.write_text(json.dumps({"request_share": "always", "request_budget": 1}))
    with contextlib.ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="gt-"))
        env = environment(tmp_path, GPUTUNE_SOCKET=f"{folder}/socket", GPUTUNE_LOCK_DIR=folder)
        command = [BUILD / "bin/gputuned", "--state-dir", tmp_path / "node", "--config", config]
        daemon = stack.enter_context(subprocess.Popen(command, env=env))
        stack.callback(daemon.kill)
        log, _, complete = stack.enter_context(server(tmp_path, env))
        assert complete() == 8
        assert "gputune's kernel" in log.read_text()
        assert not (tmp_path / "state/gputune.db").exists()
        daemon.kill()
        daemon.wait()
        assert complete() == 8
