"""vLLM's MoE layer as a launch function, from the release that the vllm_moe runner would use."""

import functools
import os
import sys
from pathlib import Path

import torch
import triton

HERE = Path(__file__).resolve().parent
sys.path.insert(0, str(HERE.parents[1] / "kernels/runner/python"))
from gputune_triton.builder import Builder  # noqa: E402
from gputune_triton.calls import run_all  # noqa: E402
from gputune_triton.device import Device  # noqa: E402
from gputune_triton.engines import VLLM  # noqa: E402
from gputune_triton.moe.layer import Matrix, Operands, TritonLayer, fake_calls  # noqa: E402
from gputune_triton.moe.problem import empty_on  # noqa: E402
from gputune_triton.moe.release import Release  # noqa: E402
from gputune_triton.moe.routing import Routings  # noqa: E402
from gputune_triton.moe.shape import Shape  # noqa: E402
from gputune_triton.protocol import Failure  # noqa: E402


@functools.cache
def release():
    # vllm.py, the benchmark in this folder, would hide an installed vLLM.
    search_path = sys.path
    sys.path = [entry for entry in search_path if Path(entry).resolve() != HERE]
    try:
        package = VLLM.find_package()
    finally:
        sys.path = search_path
    return Release(VLLM, package, Device.current())


def why_absent():
    """None if vLLM's layer can run here."""
    try:
        release()
    except Failure as failure:
        return str(failure)
    return None


def peer_name(config):
    """Such as vllm_shipped_triton3.8: what a config is worth depends on the compiler."""
    return f"vllm_{config}_triton{'.'.join(triton.__version__.split('.')[:2])}"


def share_cache(state):
    """Uses the kernels that tuning in that state folder has compiled."""
    os.environ["GPUTUNE_CACHE_DIR"] = str(state / "cache")


def resolve(shape, config):
    """A config; "default" for vLLM's heuristic; "shipped" for its packaged table, or the
    heuristic where it has none; or a folder of tables, which vLLM's own loader reads."""
    if isinstance(config, dict):
        return config
    if config == "default":
        return release().heuristic_config(Shape.parse(shape))
    return release().config_with_tables(Shape.parse(shape), None if config == "shipped" else config)


def compile_ahead(pairs):
    """Compiles (shape, config) pairs on all cores. Without this, each first launch compiles."""
    builder, cores = Builder(release().device), len(os.sched_getaffinity(0))
    calls = {
        call.identity(): call
        for shape, config in pairs
        for call in fake_calls(release(), Shape.parse(shape), resolve(shape, config))
    }
    queue = list(calls.values())
    for first in range(0, len(queue), cores):
        builder.build(queue[first : first + cores])


def vllm_layer(layer, out, config):
    """Both products, one kernel for the activation and one for the sum. `layer` is a plans.Layer.
    Tokens are aligned beforehand, untimed."""
    (tokens, topk), (experts, hidden, inner) = layer.ids.shape, layer.down.shape
    dtype = {torch.bfloat16: "bf16", torch.float16: "fp16"}[layer.x.dtype]
    shape = Shape(tokens, experts, topk, hidden, inner, dtype)
    config = resolve(vars(shape), config)
    matrices = (Matrix(values) for values in (layer.x, layer.gate_up, layer.down))
    operands = Operands(*matrices, layer.weights, out)
    assignment = Routings(release(), shape, layer.ids[None]).assignment(0, config["BLOCK_SIZE_M"])
    engine_layer = TritonLayer(
        release(), shape, operands, functools.partial(empty_on, layer.x.device)
    )
    return functools.partial(run_all, engine_layer.calls(config, assignment))
