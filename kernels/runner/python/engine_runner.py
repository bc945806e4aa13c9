"""The runner of the engines' Triton kernels. run.sh starts it in the engine's interpreter."""

import functools
import importlib.util
import sys

from gputune_triton.engines import ENGINES, Engine
from gputune_triton.families import FAMILIES
from gputune_triton.protocol import Backend, Failure, serve


def start(engine: Engine, family: str = "moe") -> Backend:
    package = engine.find_package()
    for needed in ("torch", "triton"):
        if importlib.util.find_spec(needed) is None:
            raise Failure(
                "error",
                f"{sys.executable} has no {needed}; set {engine.python_variable} to the python "
                f"that runs {engine.title}, or to any that has torch and triton",
            )
    if family in FAMILIES:
        from gputune_triton.families.backend import FamilyBackend

        module, name = FAMILIES[family]
        kind = getattr(importlib.import_module(f"gputune_triton.families.{module}"), name)
        return FamilyBackend(functools.partial(kind, engine, package))
    from gputune_triton.moe.backend import MoeBackend

    return MoeBackend(engine, package, pairs=family == "moe_pair")


if __name__ == "__main__":
    serve(lambda: start(ENGINES[sys.argv[1]], *sys.argv[2:]))
