"""Steps in where Triton's Autotuner would benchmark. Launches that hit its cache run no code of
ours, as `Autotuner.run` is not wrapped."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from triton.runtime.autotuner import Autotuner

from gputune.autotune.kernel import Launch

# Takes the launch and the configs that survive its pruning. None leaves the choice to Triton.
Chooser = Callable[[Launch, list[Any]], Any]

_prune_configs, _check_disk_cache = Autotuner.prune_configs, Autotuner.check_disk_cache


@dataclass
class _Choice:
    config: Any
    cache_results: bool  # the autotuner's own setting


def intercept(choose: Chooser) -> None:
    """The choice enters the cache by the way that Triton has for results kept on disk."""

    def prune_configs(tuner: Any, kwargs: dict[str, Any]) -> Any:
        pruned = _prune_configs(tuner, kwargs)
        # `warmup` prunes too, but it has no real tensors and caches no choice.
        if kwargs.get("warmup") is not False:
            return pruned
        launch = Launch.of(tuner, kwargs)
        config = choose(launch, list(pruned))
        if config is None:
            return pruned
        launch.reset(config)
        tuner.gputune_choice = _Choice(config, tuner.cache_results)
        tuner.cache_results = True
        # From 3.8, a list of one takes another way, on which nothing would restore that setting.
        return [config, config]

    def check_disk_cache(tuner: Any, key: Any, configs: Any, benchmark: Any) -> Any:
        choice = vars(tuner).pop("gputune_choice", None)
        if choice is None:
            return _check_disk_cache(tuner, key, configs, benchmark)
        tuner.cache[key], tuner.cache_results = choice.config, choice.cache_results
        tuner.configs_timings = {}
        return True

    Autotuner.prune_configs, Autotuner.check_disk_cache = prune_configs, check_disk_cache
