"""SGLang's engine, with the flags of `sglang serve` but without its HTTP server."""

from collections.abc import Iterator
from typing import Any

from sglang.srt.entrypoints.engine import Engine as OfflineEngine
from sglang.srt.managers.scheduler import run_scheduler_process
from sglang.srt.model_loader import loader
from sglang.srt.plugins import load_plugins
from sglang.srt.server_args import prepare_server_args
from sglang.version import __version__

from gputune.compare.loads import TOP_TOKENS, Logprobs, Prompts
from gputune.compare.setup import Setup
from gputune.compare.weights import randomise

VERSION: str = __version__


def run_scheduler(*arguments: Any, **options: Any) -> Any:
    """Runs in each of SGLang's workers, where the weights are made."""
    dummy = loader.initialize_dummy_weights

    def initialise(model: Any) -> None:
        dummy(model)
        randomise(model)

    loader.initialize_dummy_weights = initialise
    return run_scheduler_process(*arguments, **options)


class RandomWeightsEngine(OfflineEngine):  # type: ignore[misc]
    run_scheduler_process_func = staticmethod(run_scheduler)


def greedy(tokens: int) -> dict[str, object]:
    return {"temperature": 0, "max_new_tokens": tokens, "ignore_eos": True}


class SglangEngine:
    def __init__(self, setup: Setup) -> None:
        flags = ["--model-path", str(setup.folder), "--tp-size", str(setup.gpus)]
        if not setup.has_weights:
            flags += ["--load-format", "dummy"]
        if not setup.has_tokenizer:
            flags += ["--skip-tokenizer-init"]
        load_plugins()
        arguments = prepare_server_args(flags + setup.flags)
        # Releases that have this flag make their replicas out of the tensor-parallel ranks.
        replicas = 1 if getattr(arguments, "enable_dp_attention", False) else arguments.dp_size
        setup.check_gpus(arguments.tp_size * arguments.pp_size * replicas)
        self.random_weights: bool = arguments.load_format == "dummy"
        kind = RandomWeightsEngine if self.random_weights else OfflineEngine
        self.engine = kind(server_args=arguments)
        self.kv_tokens: int | None = self.engine.get_server_info().get("max_total_num_tokens")
        self.vocabulary: int = self.engine.tokenizer_manager.model_config.vocab_size

    def stream(self, prompts: Prompts, tokens: int) -> Iterator[tuple[int, int]]:
        for reply in self.engine.generate(
            input_ids=prompts, sampling_params=greedy(tokens), stream=True
        ):
            yield reply["index"], reply["meta_info"]["completion_tokens"]

    def logprobs(self, prompts: Prompts, tokens: int) -> list[list[tuple[int, Logprobs]]]:
        replies = self.engine.generate(
            input_ids=prompts,
            sampling_params=greedy(tokens),
            return_logprob=True,
            top_logprobs_num=TOP_TOKENS,
        )
        return [
            [
                (chosen[1], {token: logprob for logprob, token, _ in top})
                for chosen, top in zip(
                    reply["meta_info"]["output_token_logprobs"],
                    reply["meta_info"]["output_top_logprobs"],
                    strict=True,
                )
            ]
            for reply in replies
        ]

    def stop(self) -> None:
        self.engine.shutdown()


start = SglangEngine
