"""As much of SGLang as gputune.compare uses. See standin_engine.py."""

import argparse
from types import SimpleNamespace as Fields

from standin_engine import Model, module


def prepare_server_args(flags):
    parser = argparse.ArgumentParser(prog="sglang serve")
    for flag in "model-path", "load-format":
        parser.add_argument(f"--{flag}")
    for kind in "tp", "pp", "dp":
        parser.add_argument(f"--{kind}-size", type=int, default=1)
    parser.add_argument("--skip-tokenizer-init", action="store_true")
    return parser.parse_args(flags)


class Engine:
    def __init__(self, server_args):
        self.model = Model(server_args)
        self.tokenizer_manager = Fields(model_config=Fields(vocab_size=5000))

    def get_server_info(self):
        return {"max_total_num_tokens": self.model.kv_tokens}

    def generate(self, input_ids, sampling_params, stream=False, **_):
        steps = self.model.steps(input_ids, sampling_params["max_new_tokens"])
        if stream:
            return (
                {"index": index, "meta_info": {"completion_tokens": step + 1}}
                for step in steps
                for index in range(len(input_ids))
            )
        count = len(list(steps))
        return [{"meta_info": self.logprobs(prompt, count)} for prompt in input_ids]

    def logprobs(self, prompt, count):
        top = [(value, token, None) for token, value in self.model.top(prompt).items()]
        return {"output_token_logprobs": [top[0]] * count, "output_top_logprobs": [top] * count}

    def shutdown(self):
        pass


module("sglang.srt.entrypoints.engine", Engine=Engine)
module("sglang.srt.managers.scheduler", run_scheduler_process=None)
module("sglang.srt.model_loader", loader=None)
module("sglang.srt.plugins", load_plugins=lambda: None)
module("sglang.srt.server_args", prepare_server_args=prepare_server_args)
module("sglang.version", __version__="0.0.1")
