"""`tune` from where people start: a model alone, or the engine's complaint about a missing file."""

import json
import sys

import pytest
from harness import Gpu
from tables import MIXTRAL, save
from tunectl_harness import Tunectl

NAME = "E=8,N=1792,device_name=NVIDIA_H200.json"
BLOCKS = "E=8,N=1792,device_name=NVIDIA_H200,dtype=fp8_w8a8,block_shape=[128, 128].json"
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
