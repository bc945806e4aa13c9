"""tunectl's rules for a model against the engines' own functions, lifted out of their sources."""

import ast
import json
import math
from types import SimpleNamespace
from unittest.mock import MagicMock

import pytest
from samples import find_sample, sample
from tables import save
from triton_runner import RELEASES_FOLDER
from tunectl_harness import Tunectl

SIZES = (1, 2, 4, 8, 16)
FP8 = {"quant_method": "fp8", "weight_block_size": [128, 128]}
GATE, COUNT = "shared_experts_fusion_disable_reason", "num_fusable_shared_experts"


@pytest.fixture
def ctl(node):
    return Tunectl(node.start())


def package(engine, release):
    return next(RELEASES_FOLDER.glob(f"{release}/{engine}"), None) or pytest.skip(f"no {release}")


def lift(nodes, **names):
    """The definitions, run with `names` for all that they would import."""
    header = ast.parse("from __future__ import annotations").body
    exec(compile(ast.Module(header + nodes, []), "engine", "exec"), names)
    return names


def function(path, name, **names):
    nodes = [n for n in ast.parse(path.read_text()).body if getattr(n, "name", "") == name]
    return lift(nodes, math=math, **names)[name]


def own_models():
    """Sizes around the engines' conditions, under the architectures that they tell apart."""
    names = ["DeepseekV3", "DeepseekV32", "DeepseekV4", "GlmMoeDsa", "Glm4Moe", "Glm4MoeLite"]
    for name in [*names, "MiniMaxM3Sparse", "MiniCPM5", "Qwen3Moe"]:
        for experts, width in [(256, 1536), (384, 1280)]:
            yield {
                "architectures": [f"{name}ForCausalLM"],
                "n_routed_experts": experts,
                "n_shared_experts": 1,
                "num_experts_per_tok": 8,
                "hidden_size": 4096,
                "moe_intermediate_size": width,
                "quantization_config": FP8,
            }


@pytest.fixture
def models(ctl):
    """Each config that --model accepts, with its unsplit layer as vLLM runs it."""
    paths = [save(ctl.cwd / f"{i}/config.json", own) for i, own in enumerate(own_models())]
    if find_sample("models"):
        paths += [p for p in sample("models").glob("*/config.json") if accepted(ctl, p, "vllm_moe")]
    return [(path, shapes(ctl, path, "vllm_moe")[0]) for path in paths]


def words(path, op):
    return ("tune", op, "--model", path, "tokens=1", "--dry-run")


def accepted(ctl, path, op):
    with ctl.spawn(*words(path, op)) as process:
        process.communicate()
    return process.returncode == 0


def shapes(ctl, path, op, *more):
    return ctl.json(*words(path, op), *more)["shapes"]


def test_blocks_are_refined_as_the_engines_do(ctl, models):
    vllm = package("vllm", "vllm-0.35.0") / "model_executor/layers/fused_moe/oracle/fp8.py"
    sglang = package("sglang", "sglang-1.0.1") / "srt/layers/quantization/fp8.py"
    in_vllm = function(vllm, "refine_fp8_moe_block_shape")
    in_sglang = function(sglang, "_tp_refined_moe_block_sizes")
    refined = 0
    for path, whole in [(path, whole) for path, whole in models if whole["block_n"]]:
        block = [whole["block_n"], whole["block_k"]]
        expected = {"vllm_moe": [], "sglang_moe": []}
        for tp in SIZES:
            width = whole["intermediate"] // tp
            split = {"intermediate_size_per_partition": width}
            layer = SimpleNamespace(**split, tp_size=tp, hidden_dim=whole["hidden"])
            both = in_sglang(
                **split,
                weight_block_size=block,
                moe_tp_size=tp,
                hidden_size=whole["hidden"],
                runner_backend=MagicMock(),
                activation="silu",
            )
            for op, finer in [
                ("vllm_moe", in_vllm(layer, block)),
                ("sglang_moe", both and both[0]),
            ]:
                refined += bool(finer)
                if finer or width % block[0] == 0:
                    expected[op].append([width, *(finer or block)])
        for op, layers in expected.items():
            got = shapes(ctl, path, op, "--tp", ",".join(map(str, SIZES)))
            assert [[s["intermediate"], s["block_n"], s["block_k"]] for s in got] == layers, path
    assert refined > 0


def sglang_classes(parallel):
    """The model classes that fuse, with their two hooks alone, on a Hopper with default flags."""
    off = MagicMock(**{f"is_{name}.return_value": False for name in ("deepep", "mori", "gluon")})
    moe = SimpleNamespace(enforce_shared_experts_fusion=False)
    torch = SimpleNamespace(cuda=SimpleNamespace(get_device_capability=lambda _: (9, 0)))
    names = {"_is_cuda": True, "_is_hip": False, "_is_musa": False, "_device_sm": 90}
    names |= {"torch": torch, "get_parallel": lambda: parallel}
    names |= {"get_exec": lambda: SimpleNamespace(moe=moe)}
    names |= dict.fromkeys(["get_moe_a2a_backend", "get_moe_runner_backend"], lambda: off)
    switches = ["is_sbo_enabled", "is_tbo_enabled", "is_deepep_class_backend"]
    switches += ["is_wint4afp8_or_wint4a16_config", "uses_per_rank_fused_shared_slots"]
    names |= dict.fromkeys(switches, lambda *_: False)
    folder = package("sglang", "sglang-1.0.1") / "srt/models"
    nodes = []
    files = ["deepseek_v2", "deepseek_v4", "glm4_moe", "glm4_moe_lite", "minimax_m3", "minicpm5"]
    for file in files:
        for node in ast.parse((folder / f"{file}.py").read_text()).body:
            if isinstance(node, ast.ClassDef) and node.name.endswith("ForCausalLM"):
                known = {earlier.name for earlier in nodes}
                node.bases = [base for base in node.bases if ast.unparse(base) in known]
                hooks = [n for n in node.body if getattr(n, "name", "") in (GATE, COUNT)]
                own = "fused_shared_experts_architecture ="
                hooks += [
                    n for n in node.body if isinstance(n, ast.Assign) and own in ast.unparse(n)
                ]
                node.body = hooks or ast.parse("pass").body
                node.decorator_list = []
                nodes.append(node)
    return lift(nodes, **names)


def test_shared_experts_are_fused_as_sglang_does(ctl, models):
    parallel = SimpleNamespace()
    classes = sglang_classes(parallel)
    outcomes = set()
    for path, whole in models:
        config = SimpleNamespace(**json.loads(path.read_text()))
        model = classes.get(config.architectures[0])
        expected = []
        for parallel.moe_ep_size in (1, 2):
            fuses = model and not getattr(model, GATE)(config, None)
            fused = getattr(model, COUNT)(config) if fuses else 0
            expected.append(
                (whole["experts"] // parallel.moe_ep_size + fused, whole["topk"] + fused)
            )
            outcomes.add(fused)
        got = shapes(ctl, path, "sglang_moe", "--ep", "1,2")
        assert [(shape["experts"], shape["topk"]) for shape in got] == expected, path
    assert outcomes == {0, 1}


def test_published_models_get_fused_moe_or_a_reason(ctl):
    for path in sample("models").glob("*/config.json"):
        name = path.parent.name
        if name.endswith(("MiniMax-M3", "Kimi-K3")):
            assert "use the activation" in ctl.error(*words(path, "fused_moe"))
        else:
            (shape,) = shapes(ctl, path, "fused_moe")
            assert (shape["quant"] == "nvfp4") == ("NVFP4" in name), name
