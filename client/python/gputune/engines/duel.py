"""Our kernel against the engine's Triton kernel, on one of the engine's own layers.

Only the engine's process has that kernel as it is served, with its alignment, quantisation and sum,
so this duel runs there. Its rule is that of the daemon's short duels.
"""

import functools
import math
import statistics
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import torch
from torch import Tensor

from gputune.engines import gpu
from gputune.engines.layers import Choice, Layer, Trial
from gputune.errors import Error

PAIRS, WINS, MARGIN = 30, 25, 0.005
ROUTINGS = 5
# In the L2 norm. Both sides round, and in fp8 each quantises its own activations.
TOLERANCE, FP8_TOLERANCE = 0.03, 0.12
# Per element, for inputs of about 1. With an engine's dummy weights the whole output is smaller,
# and depends on where each kernel flushes to zero.
NEGLIGIBLE = 1e-4


class Disagreement(Error):
    """The two kernels' outputs differ by more than rounding."""


class Verdict(NamedTuple):
    ours: bool
    our_us: float
    triton_us: float
    pairs: int


def challenger_wins(pairs: Iterable[tuple[float, float]]) -> bool:
    """Draws (incumbent's time, challenger's time) pairs only while the challenger can still win."""
    gains: list[float] = []
    for incumbent, challenger in pairs:
        gains.append(math.log(incumbent / challenger))
        if sum(gain <= 0 for gain in gains) > PAIRS - WINS:
            return False
        if len(gains) == PAIRS:
            return statistics.median(gains) > math.log1p(MARGIN) and sum(gains) > 0
    return False


def _inputs(layer: Layer, tokens: int) -> list[tuple[Tensor, Tensor, Tensor]]:
    assert layer.ours
    experts, hidden, _ = layer.ours.down.shape
    device = layer.kind.device
    draw = torch.Generator(device).manual_seed(tokens)  # the engine's own sequence stays as it is
    x = torch.randn(tokens, hidden, generator=draw, device=device, dtype=layer.dtype)
    inputs = []
    for _ in range(ROUTINGS):
        scores = torch.rand(tokens, layer.routed_experts, generator=draw, device=device)
        weights, ids = scores.topk(layer.ours.topk)
        if not layer.ours.axes.get("global_experts"):
            ids = ids.where(ids < experts, -1)
        inputs.append((x, ids.int(), weights.softmax(-1)))
    return inputs


def _require_agreement(ours: Tensor, theirs: Tensor, fp8: bool) -> None:
    expected = theirs.double()
    size, error = float(expected.norm()), float((ours.double() - expected).norm())
    negligible = NEGLIGIBLE * math.sqrt(theirs.numel())
    allowed = (FP8_TOLERANCE if fp8 else TOLERANCE) * size + negligible
    if math.isfinite(size) and not error <= allowed:  # weights that are not loaded yet say nothing
        share = error / max(size, negligible)
        raise Disagreement(f"our output for {len(ours)} tokens is {share:.0%} off the engine's")


@torch.no_grad()
def run(layer: Layer, trial: Trial, incumbent: Choice, timer: gpu.DuelTimer) -> Verdict:
    sides = {ours: incumbent._replace(ours=ours) for ours in (True, False)}
    inputs = _inputs(layer, incumbent.tokens)
    outputs = [trial(sides[ours], *inputs[0]) for ours in (True, False)]
    _require_agreement(outputs[0], outputs[1], "quant" in layer.kind.shape)
    times: dict[bool, list[float]] = {True: [], False: []}

    def pairs() -> Iterator[tuple[float, float]]:
        for pair in range(PAIRS):
            for ours in (True, False) if pair % 2 else (False, True):
                launch = functools.partial(trial, sides[ours], *inputs[pair % ROUTINGS])
                times[ours].append(timer.microseconds(launch))
            yield times[incumbent.ours][-1], times[not incumbent.ours][-1]

    ours = incumbent.ours != challenger_wins(pairs())
    our_us, triton_us = statistics.median(times[True]), statistics.median(times[False])
    return Verdict(ours, our_us, triton_us, len(times[True]))
