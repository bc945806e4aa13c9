"""Tunes fused_moe in bf16, then times it against other MoE layers on the same operands."""

import moe_bench
from moe_bench import MODELS, Peer, cases_of

# isort: split
from flashinfer_peer import flashinfer_products
from moe_peers import torch_grouped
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


def main():
    parser = moe_bench.parser_for(__doc__)
    parser.add_argument("--held-out", action="store_true", help="other models, skewed routing")
    options = parser.parse_args()
    cases = moe_bench.chosen(options, HELD_OUT if options.held_out else MAIN)
    has_vllm, has_flashinfer = map(moe_bench.is_installed, ("vllm", "flashinfer"))
    configs = moe_bench.winners(options, "vllm_moe", [case.shape for case in cases if has_vllm])
    vllm_configs = dict(zip((case.name for case in cases), configs, strict=False))

    def make_peers(case, layer, watch):
        peers = {"torch_grouped": Peer(torch_grouped(layer))}
        if has_vllm:
            peers["vllm_shipped"] = Peer(vllm_layer(layer))
        if vllm_configs.get(case.name):
            peers["vllm_tuned"] = Peer(vllm_layer(layer, vllm_configs[case.name]))
        if has_flashinfer:
            peers["flashinfer_cute"] = Peer(*flashinfer_products(layer, watch))
        return peers

    results = moe_bench.measure(options, cases, make_peers)
    moe_bench.summarise(
        "256 experts or more", [r for r in results if r.case.shape["experts"] >= 256]
    )
    moe_bench.summarise("All", results)
    moe_bench.save("fused_moe_held_out" if options.held_out else "fused_moe", results)


if __name__ == "__main__":
    main()
