"""Runs the scripts in engines/ as processes in which gputune is installed as a plug-in."""

import json
import os
import subprocess
import sys
from pathlib import Path

import tomllib

ROOT = Path(__file__).resolve().parents[2]
SCRIPTS = Path(__file__).parent / "engines"
QUIET = {
    "HF_HUB_OFFLINE": "1",
    "VLLM_NO_USAGE_STATS": "1",
    "VLLM_HOST_IP": "127.0.0.1",
    "GLOO_SOCKET_IFNAME": "lo",
    # These two compile for minutes, or download.
    "VLLM_USE_FLASHINFER_SAMPLER": "0",
    "VLLM_USE_DEEP_GEMM": "0",
}
QWEN3_30B_A3B = {
    "architectures": ["Qwen3MoeForCausalLM"],
    "model_type": "qwen3_moe",
    "torch_dtype": "bfloat16",
    "hidden_act": "silu",
    "hidden_size": 2048,
    "intermediate_size": 6144,
    "moe_intermediate_size": 768,
    "num_experts": 128,
    "num_experts_per_tok": 8,
    "norm_topk_prob": True,
    "num_hidden_layers": 48,
    "num_attention_heads": 32,
    "num_key_value_heads": 4,
    "head_dim": 128,
    "max_position_embeddings": 40960,
    "vocab_size": 151936,
}
GPT_OSS_20B = {
    "architectures": ["GptOssForCausalLM"],
    "model_type": "gpt_oss",
    "attention_bias": True,
    "hidden_act": "silu",
    "hidden_size": 2880,
    "intermediate_size": 2880,
    "num_local_experts": 32,
    "num_experts_per_tok": 4,
    "swiglu_limit": 7.0,
    "num_hidden_layers": 24,
    "num_attention_heads": 64,
    "num_key_value_heads": 8,
    "head_dim": 64,
    "sliding_window": 128,
    "max_position_embeddings": 131072,
    "rope_theta": 150000,
    "rope_scaling": {
        "rope_type": "yarn",
        "factor": 32.0,
        "beta_fast": 32.0,
        "beta_slow": 1.0,
        "original_max_position_embeddings": 4096,
        "truncate": False,
    },
    "tie_word_embeddings": False,
    "vocab_size": 201088,
    "quantization_config": {"quant_method": "mxfp4"},
}
FP8 = {"quant_method": "fp8", "activation_scheme": "dynamic", "weight_block_size": [128, 128]}


def model_folder(folder, model=QWEN3_30B_A3B, **changes):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "config.json").write_text(json.dumps(model | changes))
    return folder


def _install(site):
    """What pip would leave of the project's entry points."""
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    record = site / "gputune-0.dist-info"
    record.mkdir(parents=True, exist_ok=True)
    (record / "METADATA").write_text("Metadata-Version: 2.1\nName: gputune\nVersion: 0\n")
    groups = project["entry-points"].items()
    sections = (f"[{group}]\ngputune = {points['gputune']}\n" for group, points in groups)
    (record / "entry_points.txt").write_text("".join(sections))
    return site


def environment(folder, *paths, **variables):
    """With the plug-in enabled, its state in folder/state, and no daemon of the node's."""
    paths = [
        ROOT / "client/python",
        ROOT / "kernels/runner/python",
        _install(folder / "site"),
        *paths,
    ]
    inherited = filter(None, [os.environ.get("PYTHONPATH")])
    ours = {
        "PYTHONPATH": os.pathsep.join([*map(str, paths), *inherited]),
        "GPUTUNE_ENABLE": "1",
        "GPUTUNE_STATE_DIR": str(folder / "state"),
        "GPUTUNE_SOCKET": str(folder / "none"),
    }
    return os.environ | QUIET | ours | variables


def run(script, *arguments, env, timeout=600):
    """The JSON that it prints, with the rest of its output as `log`."""
    command = [sys.executable, SCRIPTS / script, *arguments]
    done = subprocess.run(command, env=env, capture_output=True, text=True, timeout=timeout)
    lines = done.stdout.splitlines()
    log = "\n".join(line for line in lines if not line.startswith('{"')) + "\n" + done.stderr
    assert done.returncode == 0, log[-8000:]
    print(*(line for line in log.splitlines() if "gputune: " in line), sep="\n")
    return json.loads(next(line for line in lines if line.startswith('{"'))) | {"log": log}
