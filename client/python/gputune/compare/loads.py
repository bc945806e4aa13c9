"""What is asked of an engine, and how its answers become figures. Knows no particular engine."""

import math
import random
import time
from collections.abc import Iterator
from statistics import fmean
from typing import Protocol

TOP_TOKENS = 20  # the most log-probabilities that vLLM gives by default
# Requests and prompt tokens: the sizes at which a layer takes its different paths.
PROBES = ((1, 8), (1, 200), (32, 16), (4, 1000))

Prompts = list[list[int]]
Logprobs = dict[int, float]


class ServingEngine(Protocol):
    """Decodes greedily, and never stops before `tokens`."""

    kv_tokens: int | None
    vocabulary: int

    def stream(self, prompts: Prompts, tokens: int) -> Iterator[tuple[int, int]]:
        """Submits all prompts at once. Yields a prompt's index and how many tokens it has now."""

    def logprobs(self, prompts: Prompts, tokens: int) -> list[list[tuple[int, Logprobs]]]:
        """For each prompt and step, the chosen token and the TOP_TOKENS likeliest."""

    def stop(self) -> None: ...


def random_prompts(engine: ServingEngine, requests: int, length: int, seed: str) -> Prompts:
    """The same in every run, but new for each seed, so that no prefix cache hits."""
    draw = random.Random(f"{requests} {length} {seed}")
    ordinary = range(engine.vocabulary // 2)  # special tokens are mostly at the end
    return [draw.choices(ordinary, k=length) for _ in range(requests)]


def measure(
    engine: ServingEngine, requests: int, prompt: int, output: int, repeat: int
) -> dict[str, float]:
    prompts = random_prompts(engine, requests, prompt, f"{output} {repeat}")
    first: dict[int, tuple[float, int]] = {}
    last: dict[int, tuple[float, int]] = {}
    began = time.perf_counter()
    for index, count in engine.stream(prompts, output):
        if count > 0:
            last[index] = time.perf_counter() - began, count
            first.setdefault(index, last[index])
    if short := requests - sum(count == output for _, count in last.values()):
        raise RuntimeError(f"{short} of {requests} requests did not get their {output} tokens")
    # An engine may deliver several tokens at once, and then there is no time between them.
    gaps = [(last[i][0] - at) / (output - had) for i, (at, had) in first.items() if had < output]
    return {
        "seconds": max(at for at, _ in last.values()),
        "first_token_s": fmean(at for at, _ in first.values()),
    } | ({"per_token_s": fmean(gaps)} if gaps else {})


def finite(top: Logprobs) -> Logprobs:
    return {token: logprob for token, logprob in top.items() if math.isfinite(logprob)}


def probe(engine: ServingEngine, longest: int) -> dict[str, object]:
    """Two steps of each probe: one of the prompt, and one of decoding."""
    answers = [
        [{"token": token, "top": finite(top)} for token, top in steps]
        for requests, length in PROBES
        for steps in engine.logprobs(
            random_prompts(engine, requests, min(length, longest), "probe"), 2
        )
    ]
    return {"answers": answers}
