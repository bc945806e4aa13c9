"""vLLM's engine, with the defaults of `vllm serve` but without its HTTP server."""

import itertools
from collections.abc import Iterator
from typing import Any

import vllm
from vllm.engine.arg_utils import EngineArgs
from vllm.inputs import tokens_input
from vllm.model_executor.model_loader import DummyModelLoader, register_model_loader
from vllm.sampling_params import RequestOutputKind, SamplingParams
from vllm.usage.usage_lib import UsageContext
from vllm.utils.argparse_utils import FlexibleArgumentParser
from vllm.v1.engine.llm_engine import LLMEngine

from gputune.compare.loads import TOP_TOKENS, Logprobs, Prompts
from gputune.compare.setup import Setup
from gputune.compare.weights import randomise

VERSION: str = vllm.__version__


class RandomLoader(DummyModelLoader):  # type: ignore[misc]
    def load_weights(self, model: Any, model_config: Any) -> None:
        super().load_weights(model, model_config)
        randomise(model)


register_model_loader("dummy")(RandomLoader)


class WorkerExtension:
    """Naming it makes each of vLLM's workers import this module, and so get the loader."""


class VllmEngine:
    def __init__(self, setup: Setup) -> None:
        flags = ["--model", str(setup.folder), "--tensor-parallel-size", str(setup.gpus)]
        flags += ["--disable-log-stats"]
        if not setup.has_weights:
            flags += ["--load-format", "dummy"]
        if not setup.has_tokenizer:
            flags += ["--skip-tokenizer-init"]
        parser = EngineArgs.add_cli_args(FlexibleArgumentParser(prog="vllm"))
        arguments = EngineArgs.from_cli_args(parser.parse_args(flags + setup.flags))
        setup.check_gpus(
            arguments.tensor_parallel_size
            * arguments.pipeline_parallel_size
            * arguments.data_parallel_size
        )
        self.random_weights: bool = arguments.load_format == "dummy"
        if self.random_weights:
            arguments.worker_extension_cls = f"{__name__}.{WorkerExtension.__name__}"
        self.engine = LLMEngine.from_engine_args(arguments, UsageContext.OPENAI_API_SERVER)
        self.kv_tokens: int | None = self.engine.vllm_config.cache_config.kv_cache_size_tokens
        self.vocabulary: int = self.engine.model_config.get_vocab_size()
        self.batches = itertools.count()

    def run(self, prompts: Prompts, tokens: int, **options: Any) -> Iterator[tuple[int, Any]]:
        batch = next(self.batches)
        for index, prompt in enumerate(prompts):
            sampling = SamplingParams(
                temperature=0, max_tokens=tokens, ignore_eos=True, detokenize=False, **options
            )
            self.engine.add_request(f"{batch}.{index}", tokens_input(prompt), sampling)
        while self.engine.has_unfinished_requests():
            for reply in self.engine.step():
                yield int(reply.request_id.partition(".")[2]), reply.outputs[0]

    def stream(self, prompts: Prompts, tokens: int) -> Iterator[tuple[int, int]]:
        counts = [0] * len(prompts)
        for index, output in self.run(prompts, tokens, output_kind=RequestOutputKind.DELTA):
            counts[index] += len(output.token_ids)
            yield index, counts[index]

    def logprobs(self, prompts: Prompts, tokens: int) -> list[list[tuple[int, Logprobs]]]:
        final = RequestOutputKind.FINAL_ONLY
        outputs = dict(self.run(prompts, tokens, output_kind=final, logprobs=TOP_TOKENS))
        return [
            [
                (chosen, {token: entry.logprob for token, entry in top.items()})
                for chosen, top in zip(output.token_ids, output.logprobs, strict=True)
            ]
            for _, output in sorted(outputs.items())
        ]

    def stop(self) -> None:
        self.engine.engine_core.shutdown()


start = VllmEngine
