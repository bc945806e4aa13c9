"""Runs a model folder in real vLLM with seeded random weights, and prints a line of JSON.

vllm_model.py FOLDER [--compile]
"""

import json
import os
import random
import sys
from pathlib import Path

import torch

PROMPT_TOKENS = 1, 7, 300, 1500
NEW_TOKENS = 4
SIZES = {"max_model_len": 2048, "max_num_seqs": 16, "max_num_batched_tokens": 8192}


@torch.no_grad()
def randomise(model):
    """vLLM's own are so small that the experts would add nothing to the logits."""
    torch.manual_seed(0)
    for name, weights in model.named_parameters():
        if "norm" in name:
            weights.fill_(1)
        elif "scale" in name and weights.dim() > 1:
            weights.fill_(0.02)
        elif weights.dtype == torch.float8_e4m3fn:
            weights.copy_(torch.randn(weights.shape, device=weights.device, dtype=torch.bfloat16))
        elif weights.dim() > 1:
            weights.normal_(std=1 if "embed" in name else weights.shape[-1] ** -0.5)


def allow_older_torch():
    """vLLM 0.35 passes an argument that torch 2.11 lacks, and whose absence does no harm."""
    import torch.fx.passes.split_module as fx

    split = fx.split_module
    if "tuple_return" not in split.__code__.co_varnames:
        fx.split_module = lambda *args, tuple_return=None, **named: split(*args, **named)


def main():
    allow_older_torch()
    from vllm import LLM, SamplingParams

    import gputune.engines

    graphs = {"cudagraph_capture_sizes": [1, 2, 4, 8]}
    if "--compile" not in sys.argv:
        graphs |= {"mode": 0, "cudagraph_mode": "FULL_DECODE_ONLY"}
    # 4-bit weights are repacked as they load, so they cannot be drawn afterwards.
    is_packed = "mxfp4" in (Path(sys.argv[1]) / "config.json").read_text()
    if is_packed:
        import gputune.compare.vllm  # which replaces the dummy loader
    llm = LLM(
        sys.argv[1],
        load_format="dummy",
        skip_tokenizer_init=True,
        enable_prefix_caching=False,
        gpu_memory_utilization=(4 << 30) / torch.cuda.get_device_properties(0).total_memory,
        # A fixed cache needs no profile of the free memory, which other tests would upset.
        kv_cache_memory_bytes=1 << 27,
        max_logprobs=-1,
        compilation_config=graphs,
        kernel_config={"enable_jit_warmup": False, "enable_cutedsl_warmup": False},
        **SIZES,
    )
    if not is_packed:
        llm.apply_model(randomise)
    vocabulary = llm.llm_engine.model_config.get_vocab_size()
    draw = random.Random(0)
    prompts = [[draw.randrange(vocabulary) for _ in range(n)] for n in PROMPT_TOKENS * 2]
    # One allowed token keeps both engines on the same text. The log-probabilities are the raw ones.
    sampling = SamplingParams(
        temperature=0, max_tokens=NEW_TOKENS, logprobs=-1, allowed_token_ids=[7], detokenize=False
    )
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        replies = llm.generate([{"prompt_token_ids": p} for p in prompts], sampling, use_tqdm=False)
    result = {
        "kinds": gputune.engines.summary(),
        "kernels": sorted({e.name()[:60] for e in profile.profiler.kineto_results.events()}),
        "logprobs": [
            [step[token].logprob for token in range(vocabulary)]
            for reply in replies
            for step in reply.outputs[0].logprobs
        ],
    }
    print(json.dumps(result), flush=True)
    os._exit(0)  # vLLM's own shutdown takes seconds


if __name__ == "__main__":
    main()
