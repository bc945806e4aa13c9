"""Decides what each kind of layer runs: tunes, duels, and loads the kernels. It never raises."""

import contextlib
import math
import os
import time
import uuid
from collections.abc import Sequence
from pathlib import Path

from gputune.engines import daemon, duel, gpu, log, ranks, winners
from gputune.engines.layers import Choice, Kind, Layer, Trial, by_kind

DEFAULT_WAIT_S = 60.0
GRACE_S = 10  # for the deciding rank to stop its job and load its kernels
# Shares of the wait. A search gains little over the default, and its duels come on top.
SEARCH_SHARE, JOB_SHARE = 1 / 6, 1 / 2

Entry = tuple[Layer, Trial | None]


def wait_s() -> float:
    text = os.environ.get("GPUTUNE_WAIT", "").strip() or str(DEFAULT_WAIT_S)
    with contextlib.suppress(ValueError):
        if 0 <= float(text) < math.inf:
            return float(text)
    log.warn(f"GPUTUNE_WAIT={text} is no number of seconds, so it is {DEFAULT_WAIT_S:.0f}")
    return DEFAULT_WAIT_S


def _without_ours(choices: Sequence[Choice]) -> list[Choice]:
    return [choice._replace(ours=False) for choice in choices]


class _Startup:
    def __init__(self, entries: Sequence[Entry], most_tokens: int, wait: float) -> None:
        self.entries, self.wait, self.began = entries, wait, time.monotonic()
        self.sizes = winners.sizes_up_to(most_tokens)
        self.device = entries[0][0].kind.device
        self.choices = {
            layer.kind: winners.defaults(layer.kind, self.sizes) for layer, _ in entries
        }
        self.cache_dir: str | None = None

    def agree(self, launch: str) -> None:
        state = daemon.state_dir()
        self.cache_dir = daemon.private_cache_dir()
        shapes = [(kind.shape, kind.triton_shape, kind.refusal) for kind in self.choices]
        decision = ranks.Decision(state, launch, (gpu.name(self.device), self.sizes, shapes))
        with ranks.turn(state, self.began + self.wait + GRACE_S):
            if decided := decision.read():
                self.cache_dir = decided["cache_dir"]
                for kind, (refusal, choices) in zip(self.choices, decided["kinds"], strict=True):
                    kind.refusal, self.choices[kind] = refusal, [Choice(*c) for c in choices]
                return
            with log.survive("going on without the daemon"), contextlib.ExitStack() as daemons:
                self._decide(state, daemons)
            kinds = [(kind.refusal, choices) for kind, choices in self.choices.items()]
            decision.write({"cache_dir": self.cache_dir, "kinds": kinds})

    def _decide(self, state: Path, daemons: contextlib.ExitStack) -> None:
        def start_private() -> daemon.Daemon:
            return daemons.enter_context(daemon.private(state, gpu.uuid(self.device)))

        tuner = daemon.of_node() or start_private()
        if os.access(tuner.cache_dir, os.R_OK):
            self.cache_dir = tuner.cache_dir
        for layer, _ in self.entries:
            self._tune(tuner, layer.kind)
            self.choices[layer.kind] = winners.read(tuner, layer.kind, self.sizes)
        contested = [(layer, t) for layer, t in self.entries if t and not layer.kind.refusal]
        # On the node's daemon only operators may store a verdict, as all users would be served it.
        keeper = start_private() if contested and not tuner.takes_imports else tuner
        for layer, trial in contested:
            with log.survive(f"{layer.kind.label} have duels left"):
                self._duel(winners.Verdicts(keeper, layer.kind), layer, trial)

    def _tune(self, tuner: daemon.Daemon, kind: Kind) -> None:
        ours = not kind.refusal
        table = winners.table(tuner, kind, ours)
        missing = [size for size in self.sizes if table and not winners.near(table, size)]
        deadline = self.began + JOB_SHARE * self.wait
        if not missing or time.monotonic() >= deadline:
            return
        log.say(f"tuning {kind.label}, for at most {self.wait:g} s (GPUTUNE_WAIT)")
        op = "fused_moe" if ours else f"{kind.engine.name}_moe"
        shape = kind.shape if ours else kind.triton_shape or {}
        budget = max(SEARCH_SHARE * self.wait / len(self.entries), 0.001)
        free = gpu.free_memory(self.device)
        with log.survive(f"{kind.label} are not fully tuned"):
            tuner.tune(op, shape, missing, gpu.name(self.device), budget, deadline)
        gpu.await_memory(self.device, free)

    def _duel(self, verdicts: winners.Verdicts, layer: Layer, trial: Trial) -> None:
        kind, deadline = layer.kind, self.began + self.wait
        choices = self.choices[kind] = [verdicts.apply(choice) for choice in self.choices[kind]]
        due = [index for index, choice in enumerate(choices) if verdicts.is_due(choice)]
        if not due or time.monotonic() >= deadline or not self.load(layer):
            return
        for index in due:
            if time.monotonic() >= deadline:
                log.say(f"{kind.label} have duels left for the next start (GPUTUNE_WAIT)")
                return
            try:
                verdict = duel.run(layer, trial, choices[index], gpu.DuelTimer(self.device))
            except duel.Disagreement as cause:
                return self._refuse(kind, str(cause))
            choices[index] = choices[index]._replace(ours=verdict.ours)
            with log.survive("the duels' verdicts are not stored"):
                verdicts.store(choices[index], verdict)

    def _refuse(self, kind: Kind, why: str) -> None:
        kind.refusal, self.choices[kind] = why, _without_ours(self.choices[kind])

    def load(self, layer: Layer) -> bool:
        """All plans now, so that nothing compiles in a graph's capture or while serving."""
        assert layer.ours
        configs = {choice.tokens: choice.our_config for choice in self.choices[layer.kind]}
        try:
            layer.ours.tuned.hold(configs, self.cache_dir)
        except Exception as cause:
            if layer.kind.has_fallback:
                self._refuse(layer.kind, f"our kernel does not load: {log.explain(cause)}")
            else:
                self.choices[layer.kind] = layer.take_defaults(self.choices[layer.kind], cause)
        return not layer.kind.refusal


def start(
    layers: Sequence[Entry], most_tokens: int, launch: str | None = None, *, may_wait: bool = True
) -> None:
    """Gives every undecided kind among `layers` its choices. Ranks of a server share `launch`.

    A layer with a trial has the engine's Triton kernel as a rival.
    """
    entries = by_kind(layers)
    if not entries:
        return
    with log.survive("MoE layers are left to the engine"):
        startup = _Startup(entries, most_tokens, wait_s() if may_wait else 0)
        with log.survive("going on with default configs"):
            startup.agree(launch or uuid.uuid4().hex)
        for layer, _ in entries:
            if any(choice.ours for choice in startup.choices[layer.kind]):
                startup.load(layer)
            layer.kind.adopt(startup.choices[layer.kind])
        if may_wait:
            gpu.free_memory(startup.device)
        took = time.monotonic() - startup.began
        for layer, _ in entries:
            log.say(f"{layer.kind.summary()['line']}; ready in {took:.1f} s")
    for layer, _ in entries:
        if not layer.kind.choices:
            layer.kind.adopt([Choice(most_tokens, ours=not layer.kind.has_fallback)])
