"""vLLM's Mamba and LoRA tables: derived, tuned by a stand-in, exported, imported and served."""

import json
import sys
from types import ModuleType, SimpleNamespace

import pytest
from harness import Gpu
from tables import save, standin_program
from triton_runner import VLLM_RELEASES
from tunectl_harness import Tunectl

GPU = "NVIDIA A100-SXM4-80GB"
SSU_FILE = "headdim=64,dstate=128,device_name=NVIDIA_A100-SXM4-80GB,cache_dtype=float32.json"
SHRINK_FILE = "NVIDIA_A100_SXM4_80GB_SHRINK.json"
EXPAND_FILE = "NVIDIA_A100_SXM4_80GB_EXPAND_TRUE.json"
SSU = {"BLOCK_SIZE_M": 32, "num_warps": 2}
EXPAND = {"block_m": 16, "block_n": 32, "block_k": 16, "num_warps": 2, "num_stages": 2}
SHRINK = EXPAND | {"block_n": 16, "block_k": 64, "split_k": 4, "group_size_m": 8}
MAMBA = {"headdim": 64, "dstate": 128, "cache_dtype": "fp32"}
LORA = {"hidden": 1024, "rank": 16, "slices": 3, "max_loras": 2, "dtype": "bf16"}
FAMILIES = {
    "ssu": (MAMBA, SSU, SSU_FILE),
    "lora_shrink": (LORA, SHRINK, SHRINK_FILE),
    "lora_expand": (LORA, EXPAND, EXPAND_FILE),
}
EXPORT = ("export", "--format", "vllm", "out")
DENSE = {"hidden_size": 2048, "num_attention_heads": 32, "head_dim": 128, "intermediate_size": 6144}


@pytest.fixture
def runner(node):
    node.set_gpus(Gpu("GPU-0", GPU))
    op = standin_program(node, "engine-python", preamble='[ "$1" != -S ] || exit 0')
    op.script(target=GPU)
    node.env["GPUTUNE_VLLM_PYTHON"] = "engine-python"
    return op


@pytest.fixture
def ctl(node, runner):
    return Tunectl(node.start())


def tune(ctl, runner, name, *words):
    shape, config, _ = FAMILIES[name]
    runner.script(default=config, best=config)
    axes = (f"{axis}={value}" for axis, value in shape.items())
    ctl.run("tune", f"vllm_{name}", *axes, *words, "--trials", "1", "--wait")


def derived(ctl, op, config, *words):
    (ctl.cwd / "config.json").write_text(json.dumps(config))
    return ctl.json("tune", op, "--model", "config.json", "--dry-run", *words)


@pytest.mark.parametrize("release", VLLM_RELEASES)
def test_vllms_own_loaders_read_the_tables(ctl, runner, release, monkeypatch):
    monkeypatch.setattr(pytest.importorskip("torch").cuda, "get_device_name", lambda: GPU)
    from test_triton_families import load

    for name in FAMILIES:
        tune(ctl, runner, name)
    files = ctl.json(*EXPORT)["files"]
    assert {file["path"] for file in files} == {SSU_FILE, SHRINK_FILE, EXPAND_FILE}
    for name, (shape, config, _) in FAMILIES.items():
        family = load(release, name, GPU)
        assert family.installed_config(family.parse(family.smallest | shape)) != config
        with family.tables_in(ctl.cwd / "out"):
            assert family.installed_config(family.smallest | shape) == config
        if name == "ssu":
            continue
        # A missing number of slices would be a KeyError in the engine.
        for slices, tokens in (1, 5), (1, 127), (2, 128), (4, 9000):
            other = family.smallest | {"slices": slices, "tokens": tokens}
            default = family.installed_config(other)
            with family.tables_in(ctl.cwd / "out"):
                assert family.installed_config(other) == default


@pytest.mark.parametrize("name", FAMILIES)
def test_an_export_comes_back_through_another_store(ctl, runner, name):
    tune(ctl, runner, name)
    [written] = ctl.json(*EXPORT)["files"]
    [read] = ctl.json("--local", "other", "import", "out")["files"]
    assert read["rows"] == written["rows"]
    ctl.run("--local", "other", "export", "--format", "vllm", "again")
    file = FAMILIES[name][2]
    assert (ctl.cwd / "again" / file).read_text() == (ctl.cwd / "out" / file).read_text()
    shape, config, _ = FAMILIES[name]
    axes = [f"{axis}={value}" for axis, value in shape.items()]
    size = "effective_batch=64" if name == "ssu" else "tokens=64"
    assert ctl.json("--local", "other", "get", f"vllm_{name}", *axes, size)["config"] == config


def test_a_partial_table_is_refused_or_filled_from_the_engines_own(ctl, runner):
    tune(ctl, runner, "ssu", "effective_batch=64")
    assert "effective_batch=8;" in ctl.run(*EXPORT, status=1).stderr
    layers = ctl.cwd / "engine/vllm/model_executor/layers"
    (layers / "fused_moe/configs").mkdir(parents=True)
    shipped = layers / "mamba/ops/configs/selective_state_update" / SSU_FILE
    shipped.parent.mkdir(parents=True)
    rows = {str(1 << power): {"BLOCK_SIZE_M": 4, "num_warps": 1} for power in range(3, 19)}
    shipped.write_text(json.dumps({"triton_version": "3.6.0", **rows}))
    ctl.env["GPUTUNE_VLLM_SOURCE"] = str(ctl.cwd / "engine")
    assert "kept 15" in ctl.run(*EXPORT).stderr
    assert json.loads((ctl.cwd / "out" / SSU_FILE).read_text()) == rows | {"64": SSU}


def test_two_dtypes_do_not_share_a_lora_table(ctl, runner):
    tune(ctl, runner, "lora_expand")
    ctl.run(*EXPORT)
    ctl.run("import", "out", "dtype=fp16")
    assert "dtype=bf16 or dtype=fp16" in ctl.run(*EXPORT, status=1).stderr
    ctl.run(*EXPORT, "dtype=fp16")


@pytest.mark.parametrize(
    ("name", "table", "cause"),
    [
        (SSU_FILE, {"8": {"BLOCK_SIZE_M": 4}}, "line 2: the row needs num_warps"),
        (SSU_FILE, {"many": SSU}, "no value of effective_batch"),
        (SSU_FILE, {}, "no rows"),
        (SHRINK_FILE, {"2": {"1": [SHRINK]}}, "line 3: expected an object"),
        ("GPU_FUSED_MOE_LORA_W2_SHRINK.json", {"2": {}}, "does not tune"),
    ],
)
def test_a_bad_table_is_refused_with_its_cause(ctl, name, table, cause):
    (ctl.cwd / name).write_text(json.dumps(table, indent=1))
    assert cause in ctl.run("import", name, status=2).stderr


@pytest.mark.parametrize(
    ("config", "shape"),
    [
        ({"model_type": "nemotron_h", "mamba_head_dim": 64, "ssm_state_size": 128}, MAMBA),
        (
            {"text_config": {"mamba_d_head": 32, "mamba_d_state": 256}},
            {"headdim": 32, "dstate": 256, "cache_dtype": "fp16"},
        ),
    ],
)
def test_a_model_gives_its_mamba_layers(ctl, config, shape):
    result = derived(ctl, "vllm_ssu", config, "--tp", "1,2")
    assert len(result["shapes"]) == 13 and all(shape.items() <= s.items() for s in result["shapes"])
    assert (result["files"] == [SSU_FILE]) == (shape == MAMBA)


def test_a_model_gives_its_linear_layers(ctl):
    def layers(op, config):
        shapes = derived(ctl, op, config, "--tp", "4", "tokens=1", "rank=32")["shapes"]
        assert {shape["rank"] for shape in shapes} == {32}
        return sorted((shape["slices"], shape["hidden"]) for shape in shapes)

    assert layers("vllm_lora_shrink", DENSE) == [(1, 1024), (1, 1536), (2, 2048), (3, 2048)]
    assert layers("vllm_lora_expand", DENSE) == [(1, 2048), (2, 1536), (3, 1024)]
    assert layers("vllm_lora_expand", DENSE | {"num_experts": 8}) == [(1, 2048), (3, 1024)]
    assert layers("vllm_lora_expand", DENSE | {"moe_num_experts": 8}) == [(1, 2048), (3, 1024)]
    quoted = DENSE | {"intermediate_size": str(DENSE["intermediate_size"])}
    assert layers("vllm_lora_expand", quoted) == layers("vllm_lora_expand", DENSE)
    bad = save(ctl.cwd / "bad.json", DENSE | {"intermediate_size": "n/a"})
    assert "intermediate_size must be" in ctl.error("tune", "vllm_lora_shrink", "--model", bad)
    assert "no Mamba-2 layers" in ctl.error("tune", "vllm_ssu", "--model", "config.json")
    assert "tp 3" in ctl.error("tune", "vllm_lora_shrink", "--model", "config.json", "--tp", "3")


def test_the_plug_in_serves_winners_and_leaves_other_sizes(ctl, runner, node, monkeypatch):
    pytest.importorskip("torch")
    from gputune.engines import gpu, vllm_tables

    tune(ctl, runner, "ssu", "effective_batch=64")
    tune(ctl, runner, "lora_expand", "tokens=16")
    mamba, lora = ModuleType(vllm_tables.MAMBA), ModuleType(vllm_tables.LORA)
    mamba.try_get_optimal_ssm_config = lambda headdim, dstate, batch, nheads, cache_dtype, b: "own"
    lora.get_lora_op_configs = (
        lambda op_type, max_loras, batch, hidden_size, rank, num_slices, add_inputs=None: "own"
    )
    for module in mamba, lora:
        monkeypatch.setitem(sys.modules, module.__name__, module)
    monkeypatch.setenv("GPUTUNE_SOCKET", str(node.socket))
    monkeypatch.setattr(gpu, "name", lambda device: GPU)
    model = SimpleNamespace(modules=lambda: [type("MambaMixer2", (), {})()])
    vllm_tables.start(
        SimpleNamespace(lora_config=SimpleNamespace(lora_dtype="torch.bfloat16")), model, 0
    )
    choose = mamba.try_get_optimal_ssm_config
    assert choose(64, 128, 3, 32, "float32", False) == (32, 2)
    assert (
        choose(64, 128, 9, 32, "float32", False)
        == choose(64, 128, 2, 32, "bfloat16", False)
        == "own"
    )
    choose = lora.get_lora_op_configs
    assert choose("expand", 3, 20, 1024, 16, 3, add_inputs=True) == EXPAND | {"num_ctas": 1}
    assert choose("expand", 3, 20, 1024, 16, 3, add_inputs=False) == "own"
    assert choose("shrink", 3, 20, 1024, 16, 3) == "own"
