"""Times anything that queues work on torch's current stream, as the CUDA runner times its ops.

A sample is the device time of one launch, with L2 evicted and the stream held until the whole
batch is queued.
"""

import itertools
import time
from collections.abc import Callable, Sequence
from typing import Any

import torch
import triton
import triton.language as tl

from gputune_triton.calls import KernelCall
from gputune_triton.protocol import Sample

Launch = Callable[[], object]

BATCH = 16  # more could fill the driver's queue, which blocks while the stream is held
EVICTION_L2_SIZES = 3
IDLE_S = 0.05  # after a pause this long, warm up again
RESTED_WARM_UP_S = 0.002
SETTLING_ROUND_S = 0.1
SETTLING_LIMIT_S = 3.0
SETTLED_ROUNDS = 3
SETTLED_CHANGE = 0.01

HOLD_LIMIT_NS = tl.constexpr(200_000_000)
REST_LIMIT_NS = tl.constexpr(1_000_000_000)
CLOCK_WINDOW_NS = tl.constexpr(8_000)
# The state is host memory that the GPU sees: two flags, then two clock rates for each sample.
RELEASED, GAVE_UP, CLOCKS = tl.constexpr(0), tl.constexpr(1), tl.constexpr(2)
HOLD, BEFORE, AFTER, AFTER_AND_REST = (tl.constexpr(step) for step in range(4))


@triton.jit
def _now_ns() -> tl.tensor:
    return tl.inline_asm_elementwise("mov.u64 $0, %globaltimer;", "=l", [], tl.int64, False, 1)


@triton.jit
def _cycles() -> tl.tensor:
    return tl.inline_asm_elementwise("mov.u64 $0, %clock64;", "=l", [], tl.int64, False, 1)


@triton.jit
def _tick_after(deadline: tl.tensor) -> tl.tensor:
    now = _now_ns()
    while now <= deadline:
        now = _now_ns()
    return now


@triton.jit
def _clock_mhz() -> tl.tensor:
    """Cycles against time: NVML reports a throttle only after it has spoilt the samples."""
    start = _tick_after(_now_ns())
    start_cycles = _cycles()
    end = _tick_after(start + CLOCK_WINDOW_NS)
    return (1000 * (_cycles() - start_cycles) // (end - start)).to(tl.int32)


@triton.jit(do_not_specialize=["step", "sample"])
def _pace(state: tl.tensor, began_ns: tl.tensor, step: tl.tensor, sample: tl.tensor) -> None:
    """All steps around a sample are one kernel, as each kernel costs a start-up compile."""
    now = _now_ns()
    if step == HOLD:
        deadline = now + HOLD_LIMIT_NS
        while (tl.load(state + RELEASED, volatile=True) == 0) & (now <= deadline):
            now = _now_ns()
        tl.store(state + GAVE_UP, (now > deadline).to(tl.int32))
    elif step == BEFORE:
        tl.store(state + CLOCKS + 2 * sample, _clock_mhz())
        tl.store(began_ns, _now_ns())
    else:
        tl.store(state + CLOCKS + 2 * sample + 1, _clock_mhz())
        # Resting as long as the sample took halves the duty, which keeps below the power cap.
        if step == AFTER_AND_REST:
            _tick_after(now + tl.minimum(now - tl.load(began_ns), REST_LIMIT_NS))


def pacing_call(state: Any, began_ns: Any, step: Any = HOLD, sample: int = 0) -> KernelCall:
    return KernelCall(_pace, (1,), (state, began_ns, step.value, sample), {"num_warps": 1})


def _in_turn(first: Launch, second: Launch) -> Launch:
    return lambda: (first(), second())


def _load(launches: Sequence[Launch], seconds: float) -> float:
    """Runs the work back to back for about `seconds`, and returns the mean time of a launch."""
    endless = itertools.cycle(launches)
    start, spent, launched, burst = time.monotonic(), 0.0, 0, 1
    while spent < seconds:
        for launch in itertools.islice(endless, burst):
            launch()
        torch.cuda.synchronize()
        launched, spent = launched + burst, time.monotonic() - start
        burst = 1 + int(min(launched * (seconds - spent) / spent, 8 * launched))
    return spent / launched


def _settle(launches: Sequence[Launch]) -> None:
    deadline = time.monotonic() + SETTLING_LIMIT_S
    steady, mean_s = 0, 0.0
    while steady < SETTLED_ROUNDS and time.monotonic() < deadline:
        previous_s, mean_s = mean_s, _load(launches, SETTLING_ROUND_S)
        steady = steady + 1 if abs(mean_s - previous_s) <= SETTLED_CHANGE * mean_s else 0


class Timer:
    """Each launch must have run once before: loading a kernel waits for the held stream, and a
    launch that waits gives disturbed samples."""

    def __init__(self) -> None:
        l2_bytes = torch.cuda.get_device_properties(0).L2_cache_size
        self._eviction = torch.ones(EVICTION_L2_SIZES * l2_bytes // 4, device="cuda")
        self._state = torch.zeros(CLOCKS.value + 2 * BATCH, dtype=torch.int32, pin_memory=True)
        self._began_ns = torch.zeros(1, dtype=torch.int64, device="cuda")
        self._events = [
            [torch.cuda.Event(enable_timing=True) for _ in range(2)] for _ in range(BATCH)
        ]
        self._last_busy_s: float | None = None

    def step(self, step: Any = HOLD, sample: int = 0) -> KernelCall:
        """The timer's own kernel, which a Builder can compile ahead."""
        return pacing_call(self._state, self._began_ns, step, sample)

    def sample(
        self, launches: Sequence[Launch], sustained: bool = False, restore: Launch = lambda: None
    ) -> list[Sample]:
        """One sample of each, in that order. `restore` runs before each launch, untimed."""
        batches = (launches[first : first + BATCH] for first in range(0, len(launches), BATCH))
        return [
            sample for batch in batches for sample in self._sample_batch(batch, sustained, restore)
        ]

    def _warm_up(self, launches: Sequence[Launch], sustained: bool) -> None:
        if self._last_busy_s is None:
            self.step(BEFORE)()
            self._eviction.sum()
        elif time.monotonic() - self._last_busy_s <= IDLE_S:
            return
        if sustained:
            _settle(launches)
        else:
            _load(launches, RESTED_WARM_UP_S)

    def _queue(self, launches: Sequence[Launch], sustained: bool, restore: Launch) -> None:
        self.step(HOLD)()
        for index, launch in enumerate(launches):
            start, stop = self._events[index]
            restore()
            self.step(BEFORE, index)()
            # Reading, not writing, leaves no dirty lines for the sample to write back.
            self._eviction.sum()
            start.record()
            launch()
            stop.record()
            self.step(AFTER if sustained else AFTER_AND_REST, index)()

    def _sample_batch(
        self, launches: Sequence[Launch], sustained: bool, restore: Launch
    ) -> list[Sample]:
        self._warm_up([_in_turn(restore, launch) for launch in launches], sustained)
        self._state.zero_()
        try:
            self._queue(launches, sustained, restore)
        finally:
            self._state[RELEASED.value] = 1
            torch.cuda.synchronize()
        self._last_busy_s = time.monotonic()
        state = self._state.tolist()
        samples = []
        for index, (start, stop) in enumerate(self._events[: len(launches)]):
            clock_mhz = min(state[CLOCKS.value + 2 * index :][:2])
            gave_up = bool(state[GAVE_UP.value])
            samples.append(Sample(1000 * start.elapsed_time(stop), clock_mhz, gave_up))
        return samples
