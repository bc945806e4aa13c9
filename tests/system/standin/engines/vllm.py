"""As much of vLLM as gputune.compare uses. See standin_engine.py."""

import argparse
from types import SimpleNamespace as Fields

from standin_engine import Model, module

__version__ = "0.0.1"


class EngineArgs:
    @staticmethod
    def add_cli_args(parser):
        for flag in "model", "load-format", "max-model-len", "hf-token":
            parser.add_argument(f"--{flag}")
        for kind in "tensor", "pipeline", "data":
            parser.add_argument(f"--{kind}-parallel-size", type=int, default=1)
        for flag in "disable-log-stats", "skip-tokenizer-init":
            parser.add_argument(f"--{flag}", action="store_true")
        return parser

    @staticmethod
    def from_cli_args(arguments):
        return arguments


class LLMEngine:
    @classmethod
    def from_engine_args(cls, arguments, usage):
        self = cls()
        self.model = Model(arguments)
        self.vllm_config = Fields(cache_config=Fields(kv_cache_size_tokens=self.model.kv_tokens))
        self.model_config = Fields(get_vocab_size=lambda: 5000)
        self.engine_core = Fields(shutdown=lambda: None)
        self.requests, self.steps = {}, None
        return self

    def add_request(self, name, prompt, sampling):
        self.requests[name], self.sampling = prompt, sampling

    def has_unfinished_requests(self):
        return bool(self.requests)

    def step(self):
        tokens, final_only = self.sampling.max_tokens, self.sampling.output_kind == "final"
        self.steps = self.steps or self.model.steps(list(self.requests.values()), tokens)
        requests, ended = self.requests, next(self.steps, None) is None
        if ended:
            self.requests, self.steps = {}, None
        if ended != final_only:
            return []
        return [self.reply(*request, tokens if ended else 1) for request in requests.items()]

    def reply(self, name, prompt, count):
        top = {token: Fields(logprob=value) for token, value in self.model.top(prompt).items()}
        output = Fields(token_ids=[prompt[0]] * count, logprobs=[top] * count)
        return Fields(request_id=name, outputs=[output])


module("vllm.engine.arg_utils", EngineArgs=EngineArgs)
module("vllm.inputs", tokens_input=list)
module(
    "vllm.model_executor.model_loader",
    DummyModelLoader=object,
    register_model_loader=lambda name: lambda loader: loader,
)
module(
    "vllm.sampling_params",
    RequestOutputKind=Fields(DELTA="delta", FINAL_ONLY="final"),
    SamplingParams=Fields,
)
module("vllm.usage.usage_lib", UsageContext=Fields(OPENAI_API_SERVER="server"))
module("vllm.utils.argparse_utils", FlexibleArgumentParser=argparse.ArgumentParser)
module("vllm.v1.engine.llm_engine", LLMEngine=LLMEngine)
