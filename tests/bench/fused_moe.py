"""Tunes fused_moe in bf16, then times it against other MoE layers on the same operands."""

import moe_bench
from moe_bench import MODELS, Peer, cases_of

# isort: split
from flashinfer_peer import flashinfer_products
from gpu_timing import Stopwatch
from moe_peers import torch_grouped
from plans import random_layer
from vllm_layers import vllm_layer

MAIN = [case for name, sizes in MODELS.items() for case in cases_of(name, sizes)]
HELD_OUT = [
    *cases_of("gpt_oss_20b_tp1", (32, 4, 2880, 2880)),
    *cases_of("llama4_scout_tp8", (16, 1, 5120, 1024)),
    *cases_of("kimi_k2_tp16", (384, 8, 7168, 128)),
    *cases_of("mixtral_tp8_skewed", MODELS["mixtral_tp8"], skew=1.2),
    *cases_of("qwen3_30b_tp1_skewed", MODELS["qwen3_30b_tp1"], skew=1.2),
    *cases_of("qwen3_next_tp1_skewed", MODELS["qwen3_next_tp1"], skew=1.2),
]
HELD_OUT = [case._replace(held_out=True) for case in HELD_OUT]
HAS_VLLM, HAS_FLASHINFER = map(moe_bench.is_installed, ("vllm", "flashinfer"))


def make_peers(case, layer, watch):
    peers = {"torch_grouped": Peer(torch_grouped(layer))}
    if HAS_VLLM:
        peers["vllm_shipped"] = Peer(vllm_layer(layer))
    if case.vllm_config:
        peers["vllm_tuned"] = Peer(vllm_layer(layer, case.vllm_config))
    if HAS_FLASHINFER:
        peers["flashinfer_cute"] = Peer(*flashinfer_products(layer, watch))
    return peers


def warm_up(case):
    """FlashInfer's kernels depend on the top-k alone, so a small layer compiles them."""
    small = case.shape | {"tokens": 64, "experts": 16, "hidden": 1024, "intermediate": 512}
    make_peers(case, random_layer(small), Stopwatch())


def main():
    parser = moe_bench.parser_for(__doc__)
    parser.add_argument(
        "--held-out", action="store_true", help="also other models and skewed routing, untuned"
    )
    options = parser.parse_args()
    cases = moe_bench.chosen(options, MAIN + HELD_OUT * options.held_out)
    for name, installed in ("vLLM", HAS_VLLM), ("FlashInfer", HAS_FLASHINFER):
        if not installed:
            print(f"{name} is left out: it is not installed")
    results = moe_bench.measure(
        options, cases, make_peers, lambda case: HAS_VLLM and case.shape, warm_up
    )
    for held_out, title, table in (False, "Main", ""), (True, "Held out", "_held_out"):
        own = [result for result in results if result.case.held_out == held_out]
        many = [result for result in own if result.case.shape["experts"] >= 256]
        moe_bench.summarise(title, own)
        moe_bench.summarise(f"{title}, with 256 experts or more", many)
        moe_bench.save(f"fused_moe{table}", own)


if __name__ == "__main__":
    main()
