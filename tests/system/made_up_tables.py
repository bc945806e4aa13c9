"""Engines' tables with invented values, in each form of name and content that engines publish."""

import random

from tables import SWEEP, save, tiles

H100, MI300X = "device_name=NVIDIA_H100_80GB_HBM3", "device_name=AMD_Instinct_MI300X"
ROCM_KEYS = {"waves_per_eu": 0, "matrix_instr_nonkdim": 16, "kpack": 2}

# A file's name, to the keys that its rows have besides the usual.
MOE_FILES = {
    "vllm": {
        "E=8,N=1792,device_name=NVIDIA_H200": {},
        "E=1,N=2560,device_name=NVIDIA_A100-SXM4-80GB,dtype=int8_w8a16": {},
        f"E=24,N=640,{H100},dtype=fp8_w8a8": {"SPLIT_K": 1},
        f"E=24,N=640,{H100},dtype=fp8_w8a8,block_shape=[128,128]": {},
        f"E=48,N=896,{MI300X},block_shape=[128,128]": ROCM_KEYS,
        f"E=96,N=320,{MI300X},dtype=int4_w4a16": ROCM_KEYS,
        f"E=96,N=320,{MI300X},dtype=int4_w4a16,backend=flydsl": {"tile_m": 32},
    },
    "sglang": {
        "triton_3_3_1/E=12,N=1280,device_name=NVIDIA_H20-3e": {},
        "triton_3_6_0/E=12,N=1280,device_name=NVIDIA_H20-3e": {},
        f"triton_3_4_0/E=49,N=448,{H100},dtype=fp8_w8a8,per_channel_quant=True": {},
        f"triton_3_4_0/E=65,N=640,{H100},dtype=fp8_w8a8,block_shape=[128, 128]": {},
        f"triton_3_4_0/E=65,N=640,{H100},dtype=fp8_w8a8,block_shape=[128, 128]_down": {
            "USE_TMA": True
        },
        "triton_3_5_1/E=72,N=192,device_name=NVIDIA_B200_down": {"USE_TMA": False},
        "triton_3_5_1/E=96,N=320,device_name=,dtype=int4_w4a16": {},
        f"triton_3_6_0/E=48,N=896,{MI300X}": ROCM_KEYS,
    },
}


def write_moe_tables(folder, engine, chance):
    for name, extra in MOE_FILES[engine].items():
        rows = {
            str(tokens): tiles(16 << chance.randrange(4), num_stages=chance.randint(2, 5), **extra)
            for tokens in SWEEP
        }
        # vLLM's tuning script stamps its tables.
        stamp = {"triton_version": "3.5.0"} if "SPLIT_K" in extra else {}
        save(folder / f"{name}.json", stamp | rows)


def mori_rules(chance, figure, *variants):
    return [
        {"dtype": "bf16", "num_tokens": tokens, "hidden_dim": 5120}
        | variant
        | {"block_num": chance.randint(1, 256), "rdma_block_num": chance.randint(0, 64)}
        | {"warp_per_block": chance.randint(1, 16)}
        | {name: round(chance.uniform(1, 300), 2) for name in ("bandwidth_gbps", figure)}
        for variant in variants
        for tokens in (32, 256, 2048)
    ]


def write_mori_tables(folder, chance):
    head = {"version": "1.0", "gpu_arch": "gfx950", "gpu_model": "mi355x"}
    combine = {"zero_copy": False, "quant_type": "fp8_direct_cast"}
    for kernel, ranks, phase, figure, *variants in [
        ("IntraNode", 8, "dispatch", "latency_us", {"topk": 4}, {"dtype": "fp4", "topk": 8}),
        ("IntraNode", 8, "combine", "latency_us", combine, combine | {"zero_copy": True}),
        ("InterNodeV1LL", 32, "dispatch", "avg_latency_us", {}, {"hidden_dim": 2560}),
    ]:
        table = head | {"kernel_type": kernel, "ep_size": ranks, "phase": phase}
        table["rules"] = mori_rules(chance, figure, *variants)
        save(folder / f"gfx950_mi355x_{kernel}_ep{ranks}_{phase}.json", table, indent=2)

    early = {"version": "1.0", "gpu_arch": "gfx942", "kernel_type": "IntraNode", "ep_size": 2}
    early["quant_type"] = "none"
    early |= {f"{p}_rules": mori_rules(chance, "latency_us", {}) for p in ("dispatch", "combine")}
    save(folder / "gfx942_IntraNode_ep2.json", early, indent=2)


def write_tables(folder, engine):
    chance = random.Random(engine)
    if engine == "mori":
        write_mori_tables(folder, chance)
    else:
        write_moe_tables(folder, engine, chance)
    return folder
