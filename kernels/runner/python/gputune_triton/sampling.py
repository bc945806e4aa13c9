"""Samples of short launches, each the mean of several."""

from collections.abc import Sequence
from statistics import fmean

from gputune_triton.protocol import Fields, Sample

VERDICT_SAMPLES = 16
VERDICT_SAMPLE_US = 500
MAX_LAUNCHES = 12


def config_key(config: Fields) -> str:
    return repr(sorted(config.items()))


def launches_per_sample(samples: int, typical_us: float, strata: int) -> int:
    """A request for many samples is a race or a duel. With single launches of a short kernel,
    jitter would lose too many pairs for a config that is a percent or two faster."""
    wanted = min(MAX_LAUNCHES, VERDICT_SAMPLE_US / typical_us) if samples >= VERDICT_SAMPLES else 1
    return strata * max(1, int(wanted / strata))


def _mean(parts: Sequence[Sample]) -> Sample:
    times, clocks, disturbed = zip(*parts, strict=True)
    return Sample(fmean(times), min(clocks), any(disturbed))


def means_of(count: int, parts: Sequence[Sample]) -> list[Sample]:
    """One for each run of `count`."""
    return [_mean(parts[first : first + count]) for first in range(0, len(parts), count)]
