"""Tunes fused_moe in fp8, then times it against vLLM's whole layers and DeepGEMM's products."""

import sys

import moe_bench
from moe_bench import MODELS, Peer, cases_of

# isort: split
from deep_gemm_peer import deep_gemm_layer, indexed_products, layers_products, why_no_deep_gemm
from plans import random_layer
from vllm_layers import vllm_layer

MAIN = [
    case
    for name in ("qwen3_30b_tp1", "deepseek_v3_tp8", "qwen3_next_tp1", "mixtral_tp8")
    for case in cases_of(name, MODELS[name], quant="fp8_block128")
]
OTHER_FORMATS = {
    "fp8_block64": (128, 8, 4096, 192),  # Qwen3-235B at tp 8
    "fp8_block32": (128, 8, 2048, 96),  # Qwen3-30B at tp 8
    "fp8_tensor": MODELS["mixtral_tp8"],
    "fp8_static": MODELS["mixtral_tp8"],
    "fp8_channel": MODELS["qwen3_30b_tp1"],
}
OTHERS = [
    case
    for quant, sizes in OTHER_FORMATS.items()
    for case in cases_of(quant, sizes, (1, 64, 1024, 4096), quant=quant)
]


def is_main(case):
    return case.shape["quant"] == "fp8_block128"


def vllm_shape(case):
    sizes = {name: value for name, value in case.shape.items() if name != "quant"}
    return is_main(case) and sizes | {"dtype": "fp8_e4m3", "block_n": 128, "block_k": 128}


def make_peers(case, layer, _):
    peers = {"vllm_shipped": Peer(vllm_layer(layer))}
    if case.vllm_config:
        peers["vllm_tuned"] = Peer(vllm_layer(layer, case.vllm_config))
    if is_main(case) and not why_no_deep_gemm():
        peers["deep_gemm_layer"] = Peer(whole := deep_gemm_layer(layer))
        peers["deep_gemm_products"] = Peer(*layers_products(whole))
        peers["deep_gemm_products_indexed"] = Peer(*indexed_products(layer))
    return peers


def warm_up(case):
    """DeepGEMM compiles one set of kernels for a token, and another for many."""
    for tokens in 1, 1024:
        for peer in make_peers(case, random_layer(case.shape | {"tokens": tokens}), None).values():
            peer.launch()


def main():
    options = moe_bench.parser_for(__doc__).parse_args()
    if not moe_bench.is_installed("vllm"):
        sys.exit("skipped: this benchmark needs vLLM")
    cases = moe_bench.chosen(options, MAIN + OTHERS)
    results = moe_bench.measure(options, cases, make_peers, vllm_shape, warm_up)
    if reason := why_no_deep_gemm():
        print(f"DeepGEMM is left out: {reason}")
    for quant in *OTHER_FORMATS, "fp8_block128":
        moe_bench.summarise(quant, [r for r in results if r.case.shape["quant"] == quant])
    moe_bench.save("fused_moe_fp8", results)


if __name__ == "__main__":
    main()
