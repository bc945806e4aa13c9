"""An export warns, fills in or refuses wherever the engine could end up slower."""

import json

import pytest
from harness import Gpu
from tables import SWEEP, load_all, save, standin_program, tiles
from tunectl_harness import Tunectl

NAME = "E=8,N=1792,device_name=NVIDIA_H200.json"
DOWN = NAME.replace(".json", "_down.json")
SHIPPED = {
    "vllm": "vllm/model_executor/layers/fused_moe/configs",
    "sglang": "sglang/srt/layers/moe/moe_runner/triton_utils/configs/triton_3_2_0",
}


@pytest.fixture
def runner(node):
    node.set_gpus(Gpu("GPU-0", "NVIDIA H200"))
    op = standin_program(node, "engine-python", preamble='[ "$1" != -S ] || exit 0')
    op.script(target="NVIDIA H200", toolchain="Engine 1, Triton 3.6.0, CUDA 13.0")
    op.script(default=tiles(16), best={"BLOCK_SIZE_M": 16})
    node.env |= dict.fromkeys(["GPUTUNE_VLLM_PYTHON", "GPUTUNE_SGLANG_PYTHON"], "engine-python")
    return op


@pytest.fixture
def ctl(node, runner):
    return Tunectl(node.start())


def tune(ctl, engine, *axes, hidden=4096, op="moe"):
    layer = ("experts=8", "topk=2", f"hidden={hidden}", "intermediate=1792")
    ctl.run("tune", f"{engine}_{op}", *layer, *axes, "--trials", "20", "--wait")


def export(ctl, engine, *words, **options):
    return ctl.run("export", "--format", engine, "out", *words, **options)


def ship(ctl, engine, name, rows):
    save(ctl.cwd / "site" / SHIPPED[engine] / name, rows)
    ctl.env[f"GPUTUNE_{engine.upper()}_SOURCE"] = str(ctl.cwd / "site")


def heights(ctl, name=NAME):
    (rows,) = [rows for path, rows in load_all(ctl.cwd / "out").items() if path.endswith(name)]
    return [(int(tokens), row["BLOCK_SIZE_M"]) for tokens, row in rows.items()]


@pytest.mark.parametrize("engine", ["vllm", "sglang"])
def test_shipped_rows_fill_what_is_not_tuned(ctl, engine):
    ship(ctl, engine, NAME, {str(tokens): tiles(128) for tokens in [8192, 3, *SWEEP]})
    tune(ctl, engine, "tokens=64")
    export(ctl, engine)
    assert heights(ctl) == [(n, 16 if n == 64 else 128) for n in sorted([8192, 3, *SWEEP])]
    tune(ctl, engine)
    assert "tokens=8192 are those that the engine ships" in export(ctl, engine).stderr
    assert heights(ctl) == [(tokens, 16) for tokens in SWEEP] + [(8192, 128)]


def test_what_the_folder_hides_is_named(ctl):
    tune(ctl, "sglang")
    assert "set GPUTUNE_SGLANG_PYTHON" in export(ctl, "sglang").stderr
    for name in (NAME.replace("E=8", "E=4"), NAME.replace("H200", "H20")):
        ship(ctl, "sglang", name, {"1": tiles()})
    (warning,) = json.loads(export(ctl, "sglang", "--json").stdout)["warnings"]
    assert "hides 1 other table that SGLang ships for NVIDIA_H200" in warning
    ship(ctl, "sglang", DOWN, {"1": tiles()})
    assert "ships a _down table" in export(ctl, "sglang").stderr


def test_stale_rows_stay_out_of_a_new_tritons_folder(ctl, runner):
    for engine in ("vllm", "sglang"):
        runner.script(toolchain="Engine 1, Triton 3.6.0, CUDA 13.0")
        tune(ctl, engine)
        runner.script(toolchain="Engine 1, Triton 3.8.0, CUDA 13.0")
        tune(ctl, engine, "tokens=1")
    assert "under Triton 3.6.0" in export(ctl, "sglang", status=1).stderr
    assert load_all(ctl.cwd / "out") == {}
    assert "it has stale rows" in export(ctl, "vllm").stderr
    ctl.run("recheck", "sglang_moe", "--wait")
    done = export(ctl, "sglang")
    assert "triton_3_8_0" in done.stdout and "stale" not in done.stderr


def test_another_models_table_is_not_overwritten(ctl):
    tune(ctl, "vllm")
    export(ctl, "vllm")
    tune(ctl, "vllm", hidden=2048)
    assert "hidden=4096 and not 2048" in export(ctl, "vllm", "hidden=2048", status=1).stderr
    export(ctl, "vllm", "hidden=4096")
    export(ctl, "vllm", "hidden=2048", "--force")


def test_an_import_with_few_rows_is_warned_of(ctl):
    ctl.run("import", save(ctl.cwd / NAME, {str(4**n): tiles() for n in range(7)}))
    assert export(ctl, "vllm").stderr == ""
    ctl.run("import", save(ctl.cwd / NAME, {str(4**n): tiles() for n in range(6)}))
    assert "far-away rows for tokens=3072,4096;" in export(ctl, "vllm").stderr


def test_a_down_table_keeps_its_partners_block_height(ctl):
    folder = ctl.cwd / "triton_3_6_0"
    save(folder / NAME, {"1": tiles(32), "64": tiles(64)})
    save(folder / DOWN, {"1": tiles(32, USE_TMA=True), "64": tiles(64, USE_TMA=True)})
    ctl.run("import", folder)
    tune(ctl, "sglang", "tokens=8,64")
    export(ctl, "sglang")
    assert heights(ctl) == heights(ctl, DOWN) == [(1, 32), (8, 16), (64, 16)]
    assert load_all(ctl.cwd / "out/configs/triton_3_6_0")[DOWN]["1"]["USE_TMA"]


def test_a_tuned_pair_becomes_two_files_over_the_plain_winners(ctl, runner):
    tune(ctl, "sglang")
    own = tiles(BLOCK_SIZE_N=128, USE_TMA=True)
    pair = tiles(32, USE_TMA=False) | {f"down_{k}": v for k, v in own.items() if k[-2:] != "_M"}
    pair["down_GROUP_SIZE_M"] = 1
    runner.script(default=pair, best=pair)
    tune(ctl, "sglang", "tokens=64", op="moe_pair")
    export(ctl, "sglang")
    tables = load_all(ctl.cwd / "out/configs/triton_3_6_0")
    assert (tables[NAME]["64"], tables[DOWN]["64"]) == (tiles(32), own | {"BLOCK_SIZE_M": 32})
    assert heights(ctl) == heights(ctl, DOWN) == [(n, 32 if n == 64 else 16) for n in SWEEP]


@pytest.mark.parametrize("engine", ["vllm", "sglang"])
def test_a_shipped_down_table_is_warned_of_or_carried_over(ctl, runner, engine):
    blocks = "[128,128]" if engine == "vllm" else "[128, 128]"
    name = NAME.replace(".json", f",dtype=fp8_w8a8,block_shape={blocks}.json")
    down = name.replace(".json", "_down.json")
    theirs = tiles(128, BLOCK_SIZE_N=256, USE_TMA=True)
    ship(ctl, engine, name, {str(tokens): tiles(128) for tokens in [*SWEEP, 8192]})
    ship(ctl, engine, down, {str(tokens): theirs for tokens in [*SWEEP, 8192]})
    axes = ("tokens=64", "dtype=fp8", "block_n=128", "block_k=128")
    tune(ctl, engine, *axes)
    assert "ships a _down table" in export(ctl, engine).stderr
    own = {f"down_{k}": v for k, v in tiles(USE_TMA=True).items() if k != "BLOCK_SIZE_M"}
    pair = tiles(32, USE_TMA=False) | own
    runner.script(default=pair, best=pair)
    tune(ctl, engine, *axes, op="moe_pair")
    assert "ships a _down table" not in export(ctl, engine).stderr
    (rows,) = [rows for path, rows in load_all(ctl.cwd / "out").items() if path.endswith(down)]
    assert (rows["1"], rows["8192"], rows["64"]["BLOCK_SIZE_M"]) == (theirs, theirs, 32)


def test_a_down_table_left_in_the_folder_is_warned_of(ctl):
    save(ctl.cwd / "out" / DOWN, {"1": tiles(64)})
    tune(ctl, "vllm")
    assert "must agree on BLOCK_SIZE_M" in export(ctl, "vllm").stderr


def test_a_name_that_the_engine_never_opens(ctl):
    path = save(ctl.cwd / NAME.replace(".json", ",dtype=bf16.json"), {"1": tiles()})
    done = ctl.run("import", path, "hidden=4096", "topk=2")
    assert "never opens" in done.stderr and "no lookup" not in done.stdout
    assert "never opens" in export(ctl, "vllm").stderr


@pytest.mark.parametrize(
    ("engine", "tail", "needed"),
    [
        ("vllm", "H200", True),
        ("vllm", "A100", False),
        ("vllm", "H200,dtype=fp8_w8a8,block_shape=[128,128]", False),
        ("sglang", "H200", False),
        ("sglang", "B200", True),
    ],
)
def test_the_message_says_when_the_engine_needs_its_triton_flag(ctl, engine, tail, needed):
    path = save(ctl.cwd / NAME.replace("H200", tail), {"1": tiles()})
    ctl.run("import", path, "--format", engine)
    flag = "--moe-backend triton" if engine == "vllm" else "--moe-runner-backend triton"
    assert (flag in export(ctl, engine).stdout) == needed


def test_other_kernels_tables_are_skipped_in_one_line(ctl):
    others = {
        "N=512,K=256,device_name=NVIDIA_H200,dtype=fp8_w8a8.json": {"1": tiles()},
        "NVIDIA_H200_FUSED_MOE_LORA_W2_SHRINK.json": {"8": {"a": 1}},
        "lora_shrink,K=64,R=8,S=1,device=NVIDIA_H200.json": {"1": {"BLOCK_N": 16}},
        "provider=x,E=8,N1=4,N2=4,K=4,device_name=NVIDIA_H200.json": {"1": {"a": 1}},
        "conv_sm_90.json": {"width": 4},
        "nvidia_h200.json": [{"config": {}}],
    }
    for name, content in (others | {NAME: {"1": tiles()}}).items():
        save(ctl.cwd / "in" / name, content)
    (line,) = ctl.run("import", "in").stderr.splitlines()
    assert "skipped 6 files of other kernels" in line
    assert "does not tune" in ctl.error("import", ctl.cwd / "in" / next(iter(others)))
