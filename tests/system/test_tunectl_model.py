"""--model: from a config.json to the shapes of one GPU."""

import json

import pytest
from harness import Gpu
from tables import MIXTRAL, SWEEP, samples, save
from tunectl_harness import Tunectl

AXES = ("experts", "topk", "hidden", "intermediate", "dtype")
BLOCKS = {"quant_method": "fp8", "weight_block_size": [128, 128]}


@pytest.fixture
def ctl(node):
    return Tunectl(node.start())


def plan(model, *words, op="vllm_moe"):
    return ("tune", op, "--dry-run", "tokens=1", "--model", str(model), *words)


def layers(ctl, *words, **op):
    return [tuple(shape[a] for a in AXES) for shape in ctl.json(*plan(*words, **op))["shapes"]]


def config(ctl, **changes):
    fields = {name: value for name, value in (MIXTRAL | changes).items() if value is not None}
    return save(ctl.cwd / "model/config.json", fields)


def compressed(**weights):
    group = {"weights": {"num_bits": 8, "type": "float", "strategy": "tensor"} | weights}
    group["input_activations"] = {"num_bits": 8, "type": "float"}
    return {"quant_method": "compressed-tensors", "config_groups": {"group_0": group}}


@pytest.mark.parametrize(
    ("name", "op", "expected"),
    [
        ("mistralai--Mixtral-8x7B-v0.1", "fused_moe", (8, 2, 4096, 7168, "bf16")),
        ("Qwen--Qwen3-30B-A3B", "vllm_moe", (128, 8, 2048, 384, "bf16")),
        ("Qwen--Qwen3-30B-A3B-FP8", "sglang_moe", (128, 8, 2048, 384, "fp8_e4m3")),
        ("deepseek-ai--DeepSeek-V3", "vllm_moe", (256, 8, 7168, 1024, "fp8_e4m3")),
        ("deepseek-ai--DeepSeek-V3", "sglang_moe", (257, 9, 7168, 1024, "fp8_e4m3")),
        ("meta-llama--Llama-4-Scout-17B-16E-Instruct", "vllm_moe", (16, 1, 5120, 4096, "bf16")),
        ("Qwen--Qwen3-8B", "vllm_moe", "dense model"),
        ("openai--gpt-oss-20b", "vllm_moe", "stored in 4 bits (mxfp4)"),
    ],
)
def test_published_models(ctl, name, op, expected):
    path = samples("models") / f"{name}_config.json"
    if isinstance(expected, str):
        assert expected in ctl.error(*plan(path, op=op))
    else:
        assert layers(ctl, path, "--tp", "2", op=op) == [expected]


def test_each_split_is_printed_and_swept_or_skipped(ctl):
    config(ctl)
    done = ctl.run("--json", "tune", "vllm_moe", "--model", "model", "--tp", "2,3,8", "--dry-run")
    result = json.loads(done.stdout)
    sizes = [(shape["intermediate"], shape["tokens"]) for shape in result["shapes"]]
    assert sizes == [(size, tokens) for size in (7168, 1792) for tokens in SWEEP]
    assert "tp 8: experts=8 topk=2 hidden=4096 intermediate=1792 dtype=bf16" in done.stderr
    (skipped,) = result["skipped"]
    assert skipped["why"] == "the intermediate size 14336 does not divide by tp 3"
    assert "by tp 3" in ctl.error("tune", "vllm_moe", "--model", "model", "--tp", "3")


def files(ctl, *words, **op):
    names = ctl.json(*plan(*words, "--target", "G", **op))["files"]
    return [name.replace(",device_name=G", "").removesuffix(".json") for name in names]


def test_expert_parallelism_divides_the_experts(ctl):
    path = config(ctl)
    assert files(ctl, path, "--ep", "2,3") == [f"E={count},N=14336" for count in (4, 3, 2)]
    assert files(ctl, path, "--ep", "2,3", op="sglang_moe") == ["E=4,N=14336"]


def test_tp_and_ep_together(ctl):
    path = config(ctl)
    assert files(ctl, path, "--tp-size=8", "--ep-size=2,8", op="sglang_moe") == [
        "E=4,N=3584",
        "E=1,N=14336",
    ]
    assert files(ctl, path, "--tp", "2", "--ep", "2,4") == ["E=4,N=14336", "E=2,N=14336"]
    assert "give --ep 4" in ctl.json(*plan(path, "--tp", "4", "--ep", "2"))["skipped"][0]["why"]


def test_blocks_that_the_share_cuts_are_refined_as_each_engine_does(ctl):
    path = config(ctl, moe_intermediate_size=768, quantization_config=BLOCKS)
    names = "E=8,N={},dtype=fp8_w8a8,block_shape=[{}]".format
    expected = [names(384, "128,128"), names(192, "64,64"), names(96, "32,32")]
    assert files(ctl, path, "--tp", "2,4,8,16") == expected
    assert files(ctl, path, "--tp", "4,16", op="sglang_moe") == [names(192, "64, 128")]
    assert files(ctl, path, "--tp", "4", "dtype=fp8_w8a8") == [names(192, "64,64")]
    assert files(ctl, path, "--tp", "4", "dtype=bfloat16") == ["E=8,N=192"]
    assert "experts are fp8" in ctl.run(*plan(path, "dtype=bfloat16")).stderr
    blocks = compressed(strategy="block", block_structure=[128, 128])
    path = config(ctl, moe_intermediate_size=768, quantization_config=blocks)
    (skipped,) = ctl.json(*plan(path, "--tp", "4"))["skipped"]
    assert "192 does not divide by the block shape [128, 128]" in skipped["why"]


@pytest.mark.parametrize(
    ("architecture", "experts", "words", "expected"),
    [
        ("DeepseekV3ForCausalLM", 256, (), 257),
        ("DeepseekV3ForCausalLM", 256, ("--ep", "2"), 128),
        ("DeepseekV3ForCausalLM", 384, (), 384),
        ("DeepseekV32ForCausalLM", 256, (), 256),
        ("GlmMoeDsaForCausalLM", 256, (), 257),
        ("Glm4MoeLiteForCausalLM", 64, (), 65),
    ],
)
def test_sglang_fuses_a_shared_expert_by_architecture(ctl, architecture, experts, words, expected):
    path = config(ctl, architectures=[architecture], num_local_experts=experts, n_shared_experts=1)
    assert layers(ctl, path, *words, op="sglang_moe")[0][:2] == (expected, 2 + expected % 2)
    assert layers(ctl, path)[0][:2] == (experts, 2)


STATIC = {"quant_method": "fp8", "activation_scheme": "static"}
OWN_AXES = [
    ({}, {}),
    ({"hidden_act": "gelu"}, {"activation": "gelu"}),
    ({"hidden_activation": "gelu_pytorch_tanh"}, {"activation": "gelu_tanh"}),
    ({"model_type": "nemotron_h", "mlp_hidden_act": "relu2"}, {"activation": "relu2"}),
    ({"hidden_act": "silu", "swiglu_limit": 10.0}, {"activation": "silu_clamp"}),
    ({"model_type": "gpt_oss", "swiglu_limit": 7}, {"activation": "swiglu_oai", "bias": 1}),
    ({"architectures": ["Llama4ForConditionalGeneration"]}, {"weight_on_input": 1}),
    ({"quantization_config": {"quant_method": "fp8"}}, {"quant": "fp8_tensor"}),
    ({"quantization_config": STATIC}, {"quant": "fp8_static"}),
    ({"quantization_config": {"quant_algo": "FP8"}}, {"quant": "fp8_static"}),
    ({"quantization_config": compressed(strategy="channel")}, {"quant": "fp8_channel"}),
    (
        {"quantization_config": BLOCKS | {"scale_fmt": "ue8m0"}},
        {"quant": "fp8_block128", "e8m0": 1},
    ),
]


def test_fused_moe_gets_the_models_own_layer(ctl):
    sizes = [
        f"{axis}={value}" for axis, value in zip(AXES, (8, 2, 4096, 14336, "bf16"), strict=True)
    ]
    (plain,) = ctl.json("tune", "fused_moe", "tokens=1", *sizes, "--dry-run")["shapes"]
    for changes, axes in OWN_AXES:
        assert ctl.json(*plan(config(ctl, **changes), op="fused_moe"))["shapes"] == [plain | axes]
    path = config(ctl, quantization_config=BLOCKS, intermediate_size=1536)
    for words, axes in [
        (("--tp", "8"), {"intermediate": 192, "quant": "fp8_block64"}),
        (("--ep", "8"), {"experts": 1, "topk": 2, "global_experts": 8}),
        (("dtype=fp8",), {"dtype": "bf16", "quant": "fp8_block128"}),
        (("dtype=fp16",), {"dtype": "fp16", "quant": "none"}),
    ]:
        assert axes.items() <= ctl.json(*plan(path, *words, op="fused_moe"))["shapes"][0].items()
    assert "activation situ" in ctl.error(*plan(config(ctl, hidden_act="situ"), op="fused_moe"))


def test_a_split_that_does_not_fit_the_gpu_is_skipped(node):
    node.set_gpus(Gpu("GPU-0", total=2**30))
    ctl = Tunectl(node.start())
    result = ctl.json(*plan(config(ctl), "--tp", "1,8"))
    assert [shape["intermediate"] for shape in result["shapes"]] == [1792]
    assert result["skipped"][0]["shape"]["tp"] == 1


UNUSUAL = [
    ({"moe_latent_size": 1024}, (8, 2, 1024, 14336, "bf16"), "moe_latent_size=1024"),
    ({"model_type": "novel"}, (8, 2, 4096, 14336, "bf16"), "taking intermediate_size=14336"),
    ({"num_zero_experts": 4}, (8, 2, 4096, 14336, "bf16"), "num_zero_experts"),
    ({"num_experts_per_tok": None, "moe_topk": [4, 4]}, (8, 4, 4096, 14336, "bf16"), ""),
    ({"text_config": {"hidden_size": 64, "dtype": "float16"}}, (8, 2, 64, 14336, "fp16"), ""),
    ({"expert_hidden_dim": 512}, (8, 2, 4096, 512, "bf16"), ""),
    ({"expert_width": 14336}, (8, 2, 4096, 14336, "bf16"), ""),
    (
        {"quantization_config": BLOCKS | {"fmt": "float8_e4m3fn"}, "torch_dtype": None},
        (8, 2, 4096, 14336, "fp8_e4m3"),
        "",
    ),
    ({"time_step_limit": [0, float("inf")]}, (8, 2, 4096, 14336, "bf16"), ""),
    ({"quantization_config": compressed()}, (8, 2, 4096, 14336, "fp8_e4m3"), "other than Triton"),
]


def test_unusual_configs_are_read_and_assumptions_stated(ctl):
    for changes, expected, note in UNUSUAL:
        path = config(ctl, **changes)
        assert layers(ctl, path) == [expected], changes
        assert note in ctl.run(*plan(path)).stderr, changes


UNCLEAR = [
    ({"num_local_experts": None}, "dense model", "experts=8"),
    ({"enable_moe_block": False}, "enable_moe_block is false", "experts=8"),
    ({"num_local_experts": None, "expert_count": 8}, "expert_count", "experts=8"),
    ({"num_experts_per_tok": None, "moe_picks": 2}, "moe_picks", "topk=2"),
    ({"n_routed_experts": 64}, "n_routed_experts is 64 but num_local_experts is 8", "experts=8"),
    ({"num_experts_per_tok": [2, 4]}, "line 4: num_experts_per_tok", "topk=2"),
    ({"hidden_size": -1}, "hidden_size", "hidden=4096"),
    ({"expert_input_dim": 512}, "expert_input_dim", "hidden=4096"),
    ({"torch_dtype": None}, "torch_dtype", "dtype=bf16"),
    ({"torch_dtype": "float32"}, "torch_dtype is 'float32'", "dtype=bf16"),
    ({"quantization_config": {"quant_method": "hqq"}}, "quant_method is 'hqq'", "dtype=bf16"),
    ({"quantization_config": compressed(strategy="group")}, "strategy", "dtype=bf16"),
    ({"quantization_config": BLOCKS | {"weight_block_size": [1]}}, "block_size", "dtype=bf16"),
    ({"quantization_config": BLOCKS, "expert_dtype": "int8"}, "expert_dtype", "dtype=bf16"),
]


def test_what_is_unclear_is_named_and_an_axis_overrides_it(ctl):
    for changes, cause, override in UNCLEAR:
        path = config(ctl, **changes)
        assert cause in ctl.error(*plan(path)), changes
        assert layers(ctl, path, override) == [(8, 2, 4096, 14336, "bf16")], changes


def test_advice_says_that_sizes_are_not_split(ctl):
    path = config(ctl, expert_input_dim=512)
    assert "on each GPU (divided by tp)" in ctl.error(*plan(path, "--tp", "4"))
    assert "not divided by tp" in ctl.run(*plan(path, "--tp", "4", "intermediate=14336")).stderr


def test_names_in_the_hugging_face_cache(ctl):
    repository = ctl.cwd / "hf/hub/models--acme--Moe-1"
    save(repository / "snapshots/old/config.json", MIXTRAL | {"hidden_size": 64})
    save(repository / "snapshots/new/config.json", MIXTRAL)
    (repository / "refs").mkdir()
    (repository / "refs/main").write_text("new")
    ctl.env = {name: value for name, value in ctl.env.items() if "HUB_CACHE" not in name}
    ctl.env["HF_HOME"] = str(ctl.cwd / "hf")
    for name, hidden in [("acme/Moe-1", 4096), ("acme/Moe-1@old", 64), (repository, 4096)]:
        assert layers(ctl, name)[0][2] == hidden
    assert "Hugging Face cache at" in ctl.error(*plan("acme/Other"))


@pytest.mark.parametrize(("gpu", "warned"), [("NVIDIA B200", True), ("NVIDIA A100", False)])
def test_other_back_ends_are_warned_of(node, gpu, warned):
    node.set_gpus(Gpu("GPU-0", gpu))
    ctl = Tunectl(node.start())
    assert ("other than Triton" in ctl.run(*plan(config(ctl))).stderr) == warned
    assert "Triton" not in ctl.run(*plan(config(ctl), op="fused_moe")).stderr


def test_misuse(ctl):
    path = config(ctl)
    assert "--dry-run" in ctl.error("tune", "vllm_moe", "--model", path, "--target", "G")
    assert "2,4,8" in ctl.error(*plan(path, "--tp", "2,0"))
    assert "--model" in ctl.error("tune", "vllm_moe", "--tp", "2")
    assert "expert layer" in ctl.error(*plan(path, op="cpu_gemm"))
    assert "did you mean 'hidden'" in ctl.error(*plan(path, "hiden=8"))
