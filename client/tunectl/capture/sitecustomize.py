"""`tunectl capture` puts this first on PYTHONPATH, so that every Python process of the command
starts recording once it has imported Triton. Others import nothing more."""

import importlib.machinery
import importlib.util
import json
import os
import sys
from typing import Any


def _capture(launch: Any, pruned: Any) -> Any:
    # Not earlier: it imports torch, which may be what is importing Triton.
    from gputune.autotune.capture import capture

    return capture(launch, pruned)


def _start() -> None:
    try:
        from gputune.autotune import misses
    except (ImportError, AttributeError) as error:
        why = f"it needs the gputune package and Triton 3.6 or later ({error})"
        with open(os.environ["GPUTUNE_CAPTURE_REPORT"], "a") as report:
            report.write(json.dumps({"kernel": f"all of {sys.executable}", "why": why}) + "\n")
    else:
        misses.intercept(_capture)


class _AfterTriton:
    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        if name != "triton":
            return None
        later = sys.meta_path[sys.meta_path.index(self) + 1 :]
        spec: Any = next(filter(None, (finder.find_spec(name, path) for finder in later)), None)
        if spec and spec.loader:
            execute = spec.loader.exec_module

            def execute_and_start(module: Any) -> None:
                execute(module)
                _start()

            spec.loader.exec_module = execute_and_start
        return spec


def _run_hidden_sitecustomize() -> None:
    sys.path.remove(os.path.dirname(__file__))
    spec = importlib.machinery.PathFinder.find_spec(__name__)
    if spec and spec.loader:
        sys.modules[__name__] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(sys.modules[__name__])


sys.meta_path.insert(0, _AfterTriton())
_run_hidden_sitecustomize()
