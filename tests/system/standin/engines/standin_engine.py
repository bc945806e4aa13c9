"""What the stand-ins for vLLM and SGLang share: an engine that computes nothing, on a clock of its
own. It follows `script.json` in $STANDIN_ENGINE, and appends what it does to `events.jsonl` there.

    speedup     of every step, with the plug-in
    luck        a factor on the time of each start in turn
    shift       added to each log-probability, with the plug-in
    tune        "wait" or "leave": the plug-in asks for the op `toy` to be tuned
    silent      the plug-in says nothing
    fault       "raise", "crash" or "hang" as the plug-in starts, or "short" for a token too few
"""

import json
import os
import sys
import time
import types
from pathlib import Path

from harness import Client

FOLDER = Path(os.environ["STANDIN_ENGINE"])
SCRIPT = json.loads((FOLDER / "script.json").read_text())
ENABLED = os.environ.get("GPUTUNE_ENABLE") == "1"
START_S, PROMPT_TOKEN_S, STEP_S = 30, 1e-4, 0.01
now = 0.0
time.perf_counter = lambda: now


def module(name, **members):
    vars(sys.modules.setdefault(name, types.ModuleType(name))).update(members)
    if "." in name:
        module(name.rpartition(".")[0])


module("gputune.compare.weights", randomise=None)  # it would import torch


def record(event, **details):
    with (FOLDER / "events.jsonl").open("a") as file:
        print(json.dumps({"event": event, "enabled": ENABLED, **details}), file=file)


def call(method, **params):
    with Client(os.environ["GPUTUNE_SOCKET"]) as client:
        return client.call(method, **params)


def start_plugin():
    if "tune" in SCRIPT:
        job = call("request", op="toy", shape={}, values=[16])["job"]
        while SCRIPT["tune"] == "wait" and call("watch", job=job)["state"] != "done":
            time.sleep(0.01)
        while not (FOLDER / "ops/toy/requests.jsonl").exists():
            time.sleep(0.01)
    if not SCRIPT.get("silent"):
        for rank in 0, 1:
            print(
                f"(Worker {rank}) INFO [x.py:1] gputune: 2 MoE layers: gputune's kernel", flush=True
            )
    if SCRIPT.get("fault") == "raise":
        raise MemoryError("no room for the weights")
    if SCRIPT.get("fault") == "crash":
        print("Segmentation fault", flush=True)
        os._exit(1)
    if SCRIPT.get("fault") == "hang":
        time.sleep(600)


class Model:
    def __init__(self, arguments):
        global now
        # Like an engine's worker, it outlives its parent, and has that one's descriptors.
        if (worker := os.fork()) == 0:
            time.sleep(600)
            os._exit(0)
        log = FOLDER / "events.jsonl"
        starts = log.read_text().count('"start"') if log.exists() else 0
        gpus = os.environ["CUDA_VISIBLE_DEVICES"]
        record("start", gpus=gpus, pids=[os.getpid(), worker], arguments=vars(arguments))
        print("an engine talks on its standard output", flush=True)
        if ENABLED:
            start_plugin()
        now += START_S + 2 * ENABLED
        self.kv_tokens = 1000 - 5 * ENABLED
        luck = SCRIPT.get("luck", [1])
        self.pace = luck[starts % len(luck)] / (SCRIPT.get("speedup", 1) if ENABLED else 1)

    def steps(self, prompts, tokens):
        """Yields once for each token that all the prompts get."""
        global now
        running = sum(device["job"] is not None for device in call("status")["devices"])
        record("load", prompts=len(prompts), first=prompts[0][:8], tokens=tokens, jobs=running)
        now += self.pace * PROMPT_TOKEN_S * sum(map(len, prompts))
        for step in range(tokens - (SCRIPT.get("fault") == "short" and tokens > 2)):
            now += self.pace * STEP_S * (step > 0)
            yield step

    def top(self, prompt):
        shift = SCRIPT.get("shift", 0) * ENABLED
        return {prompt[0] + rank: shift - 1 - rank for rank in range(20)}
