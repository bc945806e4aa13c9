"""Records the first launch for each key of each autotuned kernel, under `tunectl capture`."""

import contextlib
import inspect
import json
import math
import operator
import os
from pathlib import Path
from typing import Any
from unittest import mock

from gputune.autotune.arguments import Recording
from gputune.autotune.folder import Folder
from gputune.autotune.kernel import MAX_FIELDS, Launch, Origin, Unreplayable, kernel_hash
from gputune.autotune.space import Space
from gputune_triton.protocol import Fields, describe

MAX_GRIDS = 4096


def _grid(launch: Launch, config: Any) -> list[int]:
    call, grid = launch.call(config), launch.grid
    if callable(grid):
        parameters = inspect.signature(launch.tuner.base_fn).parameters
        given = launch.positional | call.kwargs
        grid = grid({name: given.get(name, p.default) for name, p in parameters.items()})
    return [operator.index(size) for size in grid]


def _grids(launch: Launch, space: Space, pruned: list[Any]) -> Fields:
    """A grid is a closure, which cannot be stored, so it is evaluated for every candidate."""
    grids = {space.key(space.fields(c), options=False): _grid(launch, c) for c in pruned}
    for fields in space.combinations(MAX_GRIDS, options=False):
        # The author's code need not cope with combinations that the author did not list.
        with contextlib.suppress(Exception):
            grids.setdefault(space.key(fields, options=False), _grid(launch, space.config(fields)))
    return grids


def record(ops: Path, launch: Launch, pruned: list[Any]) -> Fields:
    tuner = launch.tuner
    origin, space, kernel, shape = (
        Origin.of(tuner),
        Space(tuner),
        kernel_hash(tuner),
        launch.shape(),
    )
    if len(shape) > MAX_FIELDS:
        raise Unreplayable(f"its key has more than {MAX_FIELDS - 1} names")
    folder = Folder(ops / origin.op)
    facts = {
        "kernel": kernel,
        "shape": shape,
        "positional": len(launch.args),
        "pruned": [space.key(space.fields(config)) for config in pruned],
        "grids": _grids(launch, space, pruned),
    }
    # Before the folder is made, so that a refusal leaves none behind.
    recording = Recording(launch.positional | launch.kwargs)
    with folder.locked():
        if folder.lacks(shape, kernel):
            folder.add(facts | recording.description, recording.data)
        folder.describe(origin, space)
    return {"op": origin.op, "shape": shape}


def _run_once(call: Any, quantiles: Any) -> list[float]:
    call()
    return [0.0] * len(quantiles)


def _first_valid(launch: Launch, pruned: list[Any]) -> Any:
    """Triton's own benchmark judges, with its hooks, but launches only once."""
    with mock.patch.dict(vars(launch.tuner), do_bench=_run_once):
        for config in pruned:
            if math.isfinite(
                launch.tuner._bench(*launch.args, config=config, **launch.keywords)[0]
            ):
                return config
    return None


def capture(launch: Launch, pruned: list[Any]) -> Any:
    """A recorded launch runs with its first valid config, as benchmarks would be wasted."""
    ops, report = (Path(os.environ[f"GPUTUNE_CAPTURE_{name}"]) for name in ("DIR", "REPORT"))
    function = launch.tuner.base_fn
    entry = {"kernel": f"{function.__module__}.{function.__name__}"}
    try:
        entry |= record(ops, launch, pruned)
    except Exception as error:
        # The program must run on, whatever its kernels are like.
        entry["why"] = str(error) if isinstance(error, Unreplayable) else describe(error)
    # A process may outlive tunectl, which then has removed the report's folder.
    with contextlib.suppress(FileNotFoundError), report.open("a") as file:
        file.write(json.dumps(entry) + "\n")
    return None if "why" in entry else _first_valid(launch, pruned)
