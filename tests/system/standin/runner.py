"""A runner that measures nothing and behaves as `script.json` in its folder says.

The script is read anew for every request, and each request is appended to `requests.jsonl`.
So is "ahead", if it is started ahead of its job.

    target, kernel, toolchain   the reply to hello
    default, note               the reply to prepare
    best                        the fastest config: each step away from it costs 10%
    faults                      [{"do": VERB, "config": {...}, "shape": {...}, "fault": NAME}]
    message                     what a protocol failure says
    hold                        a rule like those: matching requests wait while it is there
    slow                        a rule like those, with a "factor" for the time of what it matches
    paces                       such factors: each new runner takes the first one off the list
    jitter                      samples are in turn this much slower and faster, such as 0.05
    sample_s                    how long to sleep for each sample
    child                       true starts a process that outlives end of input

A rule matches a request if all that it names does, which may include the runner's "gpus". A fault
is a protocol failure such as "wrong", or one of "crash", "hang", "garbage", "restart" (fails, says
so and exits) and "quit" (fails and exits without saying so).
"""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path


def script():
    return json.loads(Path("script.json").read_text())


def matches(rule, request, shape):
    configs = request.get("configs") or [request.get("config", {})]
    return (
        rule.get("do", request["do"]) == request["do"]
        and rule.get("gpus") in (None, os.environ.get("CUDA_VISIBLE_DEVICES"))
        and rule.get("shape", {}).items() <= shape.items()
        and any(rule.get("config", {}).items() <= config.items() for config in configs)
    )


def time_us(config, best, shape):
    steps = sum(abs(config[name] - value) for name, value in best.items())
    return (100 + shape.get("tokens", 0)) * (1 + 0.1 * steps)


def send(reply):
    print(json.dumps(reply), flush=True)


def misbehave(fault):
    print(f"stand-in: {fault}", file=sys.stderr, flush=True)
    if fault == "crash":
        os.kill(os.getpid(), signal.SIGKILL)
    elif fault == "hang":
        time.sleep(120)
    elif fault == "garbage":
        print("Segmentation fault? No, just noise", flush=True)
    elif fault in ("restart", "quit"):
        send({"ok": False, "why": "error", "message": "poisoned", "restart": fault == "restart"})
        sys.exit(1)
    else:
        send({"ok": False, "why": fault, "message": script().get("message", f"scripted {fault}")})


class Runner:
    def __init__(self):
        self.shape = {}
        self.checked = []
        self.pace = 1

    def hello(self, _request, plan):
        if plan.get("paces"):
            self.pace = plan["paces"].pop(0)
            Path("script.json").write_text(json.dumps(plan))
        child = subprocess.Popen(["sleep", "120"]) if plan.get("child") else None
        if child:
            note({"do": "child", "pid": child.pid})
        return {name: plan[name] for name in ("target", "kernel", "toolchain")} | {"arch": "a1"}

    def compile(self, _request, _plan):
        return {}

    def prepare(self, request, plan):
        self.shape = request["shape"]
        figures = {"floor_us": 50, "flops": 116e6, "bytes": 232e3}
        return {"default": plan["default"], "note": plan.get("note", "")} | figures

    def check(self, request, _plan):
        self.checked.append(request["config"])
        return {}

    def measure(self, request, plan):
        if not self.shape or any(config not in self.checked for config in request["configs"]):
            note({"do": "violation"})
        time.sleep(plan.get("sample_s", 0) * len(request["configs"]))
        slow = plan.get("slow", {})
        factor = slow["factor"] if slow and matches(slow, request, self.shape) else 1
        times = [
            time_us(config, plan["best"], self.shape)
            * factor
            * self.pace
            * (1 + (-1) ** i * plan.get("jitter", 0))
            for i, config in enumerate(request["configs"])
        ]
        return {"time_us": times, "clock_mhz": 1755, "temperature_c": 41}

    def answer(self, request):
        shape = request.get("shape", self.shape)
        note(request | {"at": shape})
        deadline = time.monotonic() + 120
        while "hold" in script() and matches(script().get("hold", {}), request, shape):
            if time.monotonic() > deadline:
                sys.exit("held for too long")
            time.sleep(0.01)
        plan = script()
        for rule in plan.get("faults", []):
            if matches(rule, request, shape):
                return misbehave(rule["fault"])
        return send({"ok": True} | getattr(self, request["do"])(request, plan))


def note(entry):
    about = {"pid": os.getpid(), "gpus": os.environ.get("CUDA_VISIBLE_DEVICES")}
    with open("requests.jsonl", "a") as log:
        log.write(json.dumps(about | entry) + "\n")


if __name__ == "__main__":
    runner = Runner()
    if workers := int(os.environ.get("GPUTUNE_AHEAD", "0")):
        print("stand-in: started ahead", file=sys.stderr, flush=True)
        note({"do": "ahead", "workers": workers})
    for line in sys.stdin:
        runner.answer(json.loads(line))
