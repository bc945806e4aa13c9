"""Qwen3-30B-A3B in transformers' `generate`, with its default experts and with gputune's.

The model has random weights and, unless --layers says otherwise, 8 of its 48 layers.
"""

import argparse
import os
import statistics
import sys
import tempfile
import time
from pathlib import Path

import torch
import transformers
from gpu_timing import Stopwatch, write_table
from serving import FORMATS, floor_us, tokens_in

sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "client/python"))
import gputune.engines.transformers

MODEL = FORMATS["bf16"].model
LOADS = {
    "one_user": {"requests": 1, "prompt_tokens": 1000, "output_tokens": 32},
    "32_users": {"requests": 32, "prompt_tokens": 128, "output_tokens": 32},
}
DEFAULT = "grouped_mm"  # generate itself changes to batched_mm for decoding
MOST_ERROR = 0.03


def build(layers):
    fields = {name: v for name, v in MODEL.items() if name not in ("torch_dtype", "architectures")}
    config = transformers.AutoConfig.for_model(**fields | {"num_hidden_layers": layers})
    torch.manual_seed(0)
    with torch.device("cuda"):
        return transformers.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16).eval()


def logits_error(model, prompt):
    """The median over the tokens, since rounding sends a few of them to other experts."""
    logits = {}
    for experts in (DEFAULT, "gputune"):
        model.set_experts_implementation(experts)
        logits[experts] = model(prompt, logits_to_keep=32).logits.float()
    errors = (logits["gputune"] - logits[DEFAULT]).norm(dim=-1) / logits[DEFAULT].norm(dim=-1)
    return float(errors.median())


def generate_us(model, experts, prompt, tokens):
    model.set_experts_implementation(experts)
    options = {"max_new_tokens": tokens, "min_new_tokens": tokens, "do_sample": False}
    torch.cuda.synchronize()
    began = time.perf_counter()
    model.generate(prompt, attention_mask=torch.ones_like(prompt), **options)
    torch.cuda.synchronize()
    return 1e6 * (time.perf_counter() - began)


@torch.no_grad()
def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--layers", type=int, default=8)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    model, ceilings, rows, missed = build(options.layers), Stopwatch().ceilings(), [], []
    for name, load in LOADS.items():
        sizes = load["requests"], load["prompt_tokens"]
        prompt = torch.randint(MODEL["vocab_size"], sizes, device="cuda")
        error, times = logits_error(model, prompt), {DEFAULT: [], "gputune": []}
        for _ in range(1 + options.rounds):
            for experts, samples in times.items():
                samples.append(generate_us(model, experts, prompt, load["output_tokens"]))
        stock, ours = (statistics.median(samples[1:]) for samples in times.values())
        rates = " and ".join(f"{1e6 * tokens_in(load) / us:.0f}" for us in (stock, ours))
        print(f"{name}: {rates} tokens a second, {stock / ours:.3f}x; logits {error:.1%} apart")
        floor = floor_us("bf16", load, MODEL | {"num_hidden_layers": options.layers}, ceilings)
        rows.append((f"bf16/{name}", ours, "transformers_default", stock, floor))
        missed += [name] * (ours >= stock or not error <= MOST_ERROR)
    print(*(kind["line"] for kind in gputune.engines.summary()), sep="\n")
    print(f"on {torch.cuda.get_device_name()}; wrote {write_table('generate', rows)}")
    return f"missed: {', '.join(missed)}" if missed else 0


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(prefix="gputune-") as state:
        os.environ |= {"GPUTUNE_STATE_DIR": state, "GPUTUNE_SOCKET": f"{state}/none"}
        sys.exit(main())
