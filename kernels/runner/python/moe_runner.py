"""The runner of vllm_moe and sglang_moe. run.sh starts it in the engine's interpreter."""

import importlib.util
import sys

from gputune_triton.moe.engines import ENGINES, Engine
from gputune_triton.protocol import Backend, Failure, serve


def start(engine: Engine) -> Backend:
    package = engine.find_package()
    for needed in ("torch", "triton"):
        if importlib.util.find_spec(needed) is None:
            raise Failure(
                "error",
                f"{sys.executable} has no {needed}; set {engine.python_variable} to the python "
                f"that runs {engine.title}, or to any that has torch and triton",
            )
    from gputune_triton.moe.backend import MoeBackend

    return MoeBackend(engine, package)


if __name__ == "__main__":
    serve(lambda: start(ENGINES[sys.argv[1]]))
