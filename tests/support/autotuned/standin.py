"""The runner of captured ops on Triton's interpreter. Its times are made up: a larger BLOCK, a
larger SPLIT and fewer warps are faster."""

from gputune.autotune import runner
from gputune_triton import protocol


class Interpreted(runner.CapturedBackend):
    device = "cpu"

    def hello(self):
        return {"target": "Toy", "kernel": self._hash, "toolchain": "interpreter"}

    def compile_ahead(self):
        pass

    def _build(self, replay, fields):
        pass

    def measure(self, configs):
        times = (1e4 * c["num_warps"] ** 0.5 / c["BLOCK"] / c.get("SPLIT", 1) ** 2 for c in configs)
        return [protocol.Sample(time, 1000, False) for time in times]


def serve(origin):
    runner.serve(origin, Interpreted)
