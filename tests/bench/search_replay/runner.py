"""A runner that replays a recorded space instead of timing anything.

It reads `replay.json` in its folder: `table` (the path of a JSON object from bucket value to
config key to microseconds, null for a failure), `params`, `defaults` by bucket value, and `seed`.
Every config that is compiled or checked is appended to `configs.log`, unless it is refused.
"""

import functools
import json
import random
import sys
from pathlib import Path

NOISE = 0.004
OUTLIER_RATE = 1 / 50
OUTLIER = 1.2


class Replay:
    def __init__(self):
        self.plan = json.loads(Path("replay.json").read_text())
        self.random = random.Random(self.plan["seed"])
        self.times = {}

    @functools.cached_property
    def table(self):
        return json.loads(Path(self.plan["table"]).read_text())

    def nearest_bucket(self, shape):
        return min(self.table, key=lambda bucket: abs(int(bucket) - shape.get("tokens", 0)))

    def key(self, config):
        return ",".join(str(config[name]) for name in self.plan["params"])

    def try_config(self, times, config):
        key = self.key(config)
        if key not in times:
            return {"ok": False, "why": "invalid", "message": "outside the space"}
        with open("configs.log", "a") as log:
            log.write(key + "\n")
        if times[key] is None:
            return {"ok": False, "why": "compile", "message": "it failed when it was recorded"}
        return {}

    def sample(self, config):
        time_us = self.times[self.key(config)] * self.random.gauss(1, NOISE)
        return time_us * OUTLIER if self.random.random() < OUTLIER_RATE else time_us

    def hello(self, _request):
        return {"target": "Replay", "kernel": "replay", "toolchain": "replay"}

    def compile(self, request):
        times = self.table[self.nearest_bucket(request["shape"])]
        return self.try_config(times, request["config"])

    def prepare(self, request):
        bucket = self.nearest_bucket(request["shape"])
        self.times = self.table[bucket]
        return {"default": self.plan["defaults"][bucket]}

    def check(self, request):
        return self.try_config(self.times, request["config"])

    def measure(self, request):
        return {"time_us": [self.sample(config) for config in request["configs"]]}


def main():
    replay = Replay()
    for line in sys.stdin:
        request = json.loads(line)
        print(json.dumps({"ok": True} | getattr(replay, request["do"])(request)), flush=True)


if __name__ == "__main__":
    main()
