"""`tune` from where people start: a model alone, or the engine's complaint about a missing file."""

import json
import re
import sys

import pytest
from harness import Gpu
from tables import MIXTRAL, save
from tunectl_harness import Tunectl

NAME = "E=8,N=1792,device_name=NVIDIA_H200.json"
BLOCKS = "E=8,N=1792,device_name=NVIDIA_H200,dtype=fp8_w8a8,block_shape=[128, 128].json"
FP8 = {"quantization_config": {"quant_method": "fp8", "weight_block_size": [128, 128]}}
MAMBA = {"mamba_d_head": 64, "mamba_d_state": 128}
DRY_RUN = ("--model", "model", "--dry-run")
VLLM_LINE = (
    "(Worker_TP0 pid=71) WARNING 01-02 [fused_moe.py:1350] Using default MoE config. Performance "
    f"might be sub-optimal! Config file not found at /tables/{NAME}, /lib/vllm/configs/{NAME}"
)
SGLANG_LINE = (
    "[2026-01-02 TP0] Using default MoE kernel config. Performance might be sub-optimal! Config "
    f"file not found at /lib/configs/triton_3_9_0/{BLOCKS}, you can create them with a script"
)


@pytest.fixture
def ctl(node):
    node.set_gpus(Gpu("GPU-0", "NVIDIA H200"))
    ctl = Tunectl(node.start())
    save(ctl.cwd / "model/config.json", MIXTRAL)
    ctl.env |= dict.fromkeys(["GPUTUNE_VLLM_PYTHON", "GPUTUNE_SGLANG_PYTHON"], sys.executable)
    ctl.env["PYTHONPATH"] = str(ctl.cwd / "site")
    ctl.env.pop("GPUTUNE_ENABLE", None)
    return ctl


def install(ctl, engine):
    (ctl.cwd / "site" / engine).mkdir(parents=True)
    (ctl.cwd / "site" / engine / "__init__.py").write_text("raise SystemExit('imported')")


def test_a_dry_run_names_the_files(ctl):
    words = ("tune", "vllm_moe", *DRY_RUN, "--tp", "8")
    assert f"\n  {NAME}\n" in ctl.text(*words)
    a_slice = ("--target", "NVIDIA H100 MIG 3g.40gb")
    assert ctl.json(*words, *a_slice)["files"] == [NAME.replace("H200", "H100")]
    in_sglang = ctl.json("tune", "sglang_moe", *words[2:], *a_slice)["files"]
    assert in_sglang[0] == NAME.replace("H200", "H100_MIG_3g.40gb")
    assert "files" not in ctl.json("tune", "fused_moe", *words[2:])


@pytest.mark.parametrize(
    ("words", "name"),
    [
        ([VLLM_LINE], NAME),
        ([SGLANG_LINE], BLOCKS),
        (SGLANG_LINE.split(), BLOCKS),
        (["sglang_moe", BLOCKS.replace(".json", "_down.json")], BLOCKS),
        (["vllm_moe", NAME.removesuffix(".json")], NAME),
        ([NAME.replace("H200", "B200")], NAME.replace("H200", "B200")),
    ],
)
def test_the_engines_line_is_a_request(ctl, words, name):
    result = ctl.json("tune", *words, "tokens=1,2", *DRY_RUN)
    assert result["files"][0] == name
    assert [(shape["hidden"], shape["topk"]) for shape in result["shapes"]] == [(4096, 2)] * 2


def test_vllms_line_about_a_mamba_table_is_a_request(ctl):
    name = "headdim=32,dstate=256,device_name=NVIDIA_H200,cache_dtype=float32.json"
    line = f"Using default Mamba SSU config. Config file not found at /a/{name}, /b/{name}"
    for words in ([line], line.split(), [name], ["vllm_ssu", name, "--model", "model"]):
        result = ctl.json("tune", *words, "effective_batch=8", "--dry-run")
        assert result["files"] == [name]
        assert result["shapes"] == [
            {"effective_batch": 8, "headdim": 32, "dstate": 256, "cache_dtype": "fp32"}
        ]
    elsewhere = name.replace("H200", "B200")
    assert "this node's GPU is NVIDIA H200" in ctl.error("tune", "vllm_ssu", elsewhere)
    assert "goes with vllm_ssu" in ctl.error("tune", "vllm_moe", name)
    dense = "Config file not found at /a/N=512,K=256,device_name=NVIDIA_H200,dtype=fp8_w8a8.json"
    assert "a kernel that gputune does not tune" in ctl.error("tune", dense, *DRY_RUN)


def test_a_down_name_tunes_both_tables(ctl):
    down = NAME.replace(".json", "_down.json")
    assert ctl.json("tune", "sglang_moe", down, *DRY_RUN)["files"] == [NAME, down]


def test_a_name_that_cannot_lead_to_its_file_is_refused(ctl):
    for name, cause in [
        (NAME.replace("H200", "B200"), "this node's GPU is NVIDIA H200"),
        (NAME.replace("1792", "1000"), "no share"),
        (NAME.replace(".json", ",dtype=int4_w4a16.json"), "not int4_w4a16"),
        (NAME.replace(".json", ",dtype=bf16.json"), "never opens"),
    ]:
        assert cause in ctl.error("tune", "vllm_moe", name, "--model", "model")
    assert "--model" in ctl.error("tune", "vllm_moe", NAME)
    assert "leave out --tp" in ctl.error("tune", "vllm_moe", NAME, *DRY_RUN, "--tp", "8")
    assert ctl.json("tune", NAME, "hidden=64", "topk=1", "--dry-run")["files"] == [NAME]


def test_a_model_alone_tunes_what_is_installed(ctl):
    assert "GPUTUNE_VLLM_PYTHON" in ctl.error("tune", *DRY_RUN)
    install(ctl, "sglang")
    done = ctl.run("tune", "tokens=1", *DRY_RUN)
    assert "Would tune 1 shape of sglang_moe" in done.stdout
    for said in ("chose sglang_moe", "left vllm_moe: vLLM is not installed", "GPUTUNE_ENABLE=1"):
        assert said in done.stderr
    install(ctl, "vllm")
    ctl.env["GPUTUNE_ENABLE"] = "1"
    done = ctl.run("--json", "tune", *DRY_RUN)
    assert "chose fused_moe" in done.stderr and len(json.loads(done.stdout)) == 3


def choices(ctl, *words):
    done = ctl.run("--json", "tune", *words, *DRY_RUN)
    return re.findall(r"chose (\w+):", done.stderr), done


@pytest.mark.parametrize(
    ("config", "chosen", "cause"),
    [
        (MIXTRAL | MAMBA, ["vllm_moe", "vllm_ssu"], "SGLang is not installed"),
        (MIXTRAL | MAMBA | {"expert_dtype": "fp4"}, ["vllm_ssu"], "stored in 4 bits"),
        (MAMBA, ["vllm_ssu"], "dense model"),
        ({key: str(size) for key, size in MAMBA.items()}, ["vllm_ssu"], "dense model"),
    ],
)
def test_mamba_layers_are_tuned_whatever_the_experts_are(ctl, config, chosen, cause):
    install(ctl, "vllm")
    save(ctl.cwd / "model/config.json", config)
    ops, done = choices(ctl)
    assert ops == chosen and cause in done.stderr
    assert "headdim=64,dstate=128,device_name=NVIDIA_H200,cache_dtype=float16.json" in done.stdout


def test_4_bit_experts_get_fused_moe_alone_and_only_in_vllm(ctl):
    save(ctl.cwd / "model/config.json", MIXTRAL | {"expert_dtype": "fp4"})
    ctl.env["GPUTUNE_ENABLE"] = "1"
    install(ctl, "sglang")
    assert "only vLLM's plug-in" in ctl.run("tune", *DRY_RUN, status=2).stderr
    install(ctl, "vllm")
    ops, done = choices(ctl)
    assert ops == ["fused_moe"] and done.stderr.count("reads no table") == 2


def test_mamba_layers_that_cannot_be_read_are_named(ctl):
    install(ctl, "vllm")
    save(ctl.cwd / "model/config.json", MIXTRAL | MAMBA | {"mamba_d_state": "n/a"})
    ops, done = choices(ctl)
    assert ops == ["vllm_moe"] and re.search("left vllm_ssu: .*mamba_d_state must", done.stderr)


def test_what_is_left_comes_with_a_command_that_works(ctl):
    install(ctl, "vllm")
    save(ctl.cwd / "model/config.json", MIXTRAL | MAMBA | {"num_attention_heads": 32})
    ops, done = choices(ctl, "tokens=1", "--tp", "2")
    mamba, lora = re.findall(r"'tunectl (tune .*?)'", done.stderr)
    assert ops == ["vllm_moe"]
    assert ctl.json(*mamba.split(), "--dry-run")["shapes"][0]["headdim"] == 64
    shrink, _ = ctl.json(*lora.replace("=N", "=8").split(), "--dry-run")
    assert {shape["hidden"] for shape in shrink["shapes"]} == {4096, 2048}


@pytest.mark.parametrize(
    ("engine", "folder"),
    [
        ("vllm", "model_executor/layers/fused_moe/configs"),
        ("sglang", "srt/layers/moe/moe_runner/triton_utils/configs/triton_3_5_1"),
    ],
)
def test_a_shipped_down_table_makes_it_tune_the_pair(ctl, engine, folder):
    install(ctl, engine)
    save(ctl.cwd / "model/config.json", MIXTRAL | FP8)
    name = BLOCKS if engine == "sglang" else BLOCKS.replace(" ", "")
    down = name.replace(".json", "_down.json")
    save(ctl.cwd / "site" / engine / folder / down, {})
    ops, done = choices(ctl, "--tp", "8")
    assert ops == [f"{engine}_moe_pair"] and json.loads(done.stdout)["files"] == [name, down]
    for other in (["--tp", "4"], ["--tp", "8", "--target", "NVIDIA B200"]):
        ops, done = choices(ctl, *other)
        assert ops == [f"{engine}_moe"] and f"left {engine}_moe_pair" in done.stderr
    # vLLM does not read the file for so narrow a model.
    narrow, _ = choices(ctl, "--tp", "8", "hidden=2048")
    assert narrow == ["vllm_moe" if engine == "vllm" else "sglang_moe_pair"]


def test_a_split_that_one_engine_lacks_leaves_only_that_engine(ctl):
    install(ctl, "vllm")
    install(ctl, "sglang")
    ops, done = choices(ctl, "--tp", "8", "--ep", "2")
    assert ops == ["sglang_moe"] and "left vllm_moe: under expert parallelism" in done.stderr
    assert "nothing is left to tune" in ctl.run("tune", *DRY_RUN, "--tp", "3", status=2).stderr
    assert "left" not in ctl.error("tune", "--model", "missing")
    assert "in place of '-'" in ctl.error("tune", "--model", "-")
