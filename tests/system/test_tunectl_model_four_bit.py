"""--model on checkpoints with 4-bit experts."""

import pytest
from tables import MIXTRAL, save
from tunectl_harness import Tunectl

FP8 = {"quant_method": "fp8", "weight_block_size": [128, 128], "scale_fmt": "ue8m0"}
GPTQ = {"quant_method": "gptq", "bits": 4, "group_size": 128, "desc_act": False, "sym": True}
AWQ = {"quant_method": "awq", "bits": 4, "group_size": 64, "zero_point": True, "version": "GEMM"}
MXFP4 = {"quant_method": "mxfp4"}
NVFP4 = {"quant_method": "modelopt", "quant_algo": "NVFP4", "group_size": 16}


@pytest.fixture
def ctl(node):
    return Tunectl(node.start())


def group(*targets, inputs=None, **weights):
    stated = {"num_bits": 4, "type": "int", "strategy": "group", "group_size": 32, "actorder": None}
    return {
        "targets": targets or ["Linear"],
        "weights": stated | weights,
        "input_activations": inputs and {"num_bits": inputs, "dynamic": True},
    }


def fp8_group(*targets):
    return group(*targets, inputs=8, num_bits=8, type="float", strategy="channel")


def nvfp4_group(*targets):
    return group(*targets, inputs=4, type="float", strategy="tensor_group", group_size=16)


def compressed(*groups):
    named = {f"group_{i}": each for i, each in enumerate(groups)}
    return {"quant_method": "compressed-tensors", "config_groups": named}


def mixed(**algorithms):
    layers = {name: {"quant_algo": algorithm} for name, algorithm in algorithms.items()}
    return {"quant_algo": "MIXED_PRECISION", "quantized_layers": layers}


def plan(ctl, quantization, *words, op="fused_moe", **fields):
    config = MIXTRAL | {"quantization_config": quantization} | fields
    path = save(ctl.cwd / "model/config.json", config)
    return ("tune", op, "--dry-run", "tokens=1", "--model", str(path), *words)


def axes(ctl, command, *names):
    return [tuple(shape[name] for name in names) for shape in ctl.json(*command)["shapes"]]


FORMATS = [
    (MXFP4, "mxfp4", 0),
    (FP8 | {"store_dtype": "mxfp4"}, "mxfp4", 0),
    (FP8 | {"expert_dtype": "fp4"}, "mxfp4", 0),
    (FP8 | {"routed_experts_quant_method": "mxfp4"}, "mxfp4", 0),
    (FP8 | {"expert_dtype": "fp4", "moe_quant_algo": "NVFP4"}, "nvfp4", 0),
    (NVFP4, "nvfp4", 0),
    (FP8 | mixed(q_proj="FP8", experts="W4A16_NVFP4"), "nvfp4", 0),
    (mixed(shared_experts="NVFP4", experts="FP8"), "fp8_static", 0),
    (GPTQ, "int4_group128", 0),
    (GPTQ | {"sym": False, "group_size": "32", "checkpoint_format": "gptq_v2"}, "int4_group32", 1),
    (GPTQ | {"dynamic": {"+:.*attn.*": {"bits": 8}, "-:.*gate$": {}}}, "int4_group128", 0),
    (AWQ, "int4_group64", 1),
    (
        {"quant_method": "awq", "w_bit": 4, "q_group_size": 32, "zero_point": False},
        "int4_group32",
        0,
    ),
    (compressed(group()), "int4_group32", 0),
    (compressed(group(group_size=128, symmetric=False, actorder="weight")), "int4_group128", 1),
    (compressed(group(type="float")), "mxfp4", 0),
    (compressed(nvfp4_group()), "nvfp4", 0),
    (compressed(fp8_group(), nvfp4_group("re:.*mlp.experts.*")), "nvfp4", 0),
    (compressed(fp8_group("re:.*self_attn.*", "lm_head"), group()), "int4_group32", 0),
    (compressed(group(), fp8_group("re:.*experts.*")), "fp8_channel", 0),
    (compressed(group("re:.*(self_attn|mlp).*")), "int4_group32", 0),
    (compressed(group("re:^(?!.*attn).*proj")), "int4_group32", 0),
    (compressed(group("re:.*self_attn.*")), "none", 0),
    (compressed(group()) | {"ignore": [r"re:.*mlp\.experts\..*"]}, "none", 0),
    (AWQ | {"modules_to_not_convert": ["mlp.experts"]}, "none", 0),
    (GPTQ | {"dynamic": {"-:.*experts.*": {}}}, "none", 0),
    (
        NVFP4 | {"ignore": ["*.shared_experts.*", "layers.0.mlp.experts*", "mtp*experts*"]},
        "nvfp4",
        0,
    ),
]


def test_the_format_is_that_of_the_experts(ctl):
    for quantization, quant, zero_points in FORMATS:
        found = axes(ctl, plan(ctl, quantization), "dtype", "quant", "zero_points", "e8m0")
        assert found == [("bf16", quant, zero_points, 0)], quantization
    assert axes(ctl, plan(ctl, FP8, expert_dtype="fp4"), "quant", "e8m0") == [("mxfp4", 0)]
    assert axes(ctl, plan(ctl, AWQ, expert_dtype="fp8"), "quant") == [("int4_group64",)]


def test_the_dtype_is_that_of_the_activations(ctl):
    assert axes(ctl, plan(ctl, AWQ, torch_dtype="float16"), "dtype") == [("fp16",)]
    assert axes(ctl, plan(ctl, MXFP4, torch_dtype=None), "dtype") == [("bf16",)]


@pytest.mark.parametrize("quantization", [None, {"quant_method": "modelopt"}])
def test_modelopts_file_beside_the_config(ctl, quantization):
    command = plan(ctl, quantization)
    side = ctl.cwd / "model/hf_quant_config.json"
    for stated, quant in [({}, "nvfp4"), ({"exclude_modules": ["*.experts*"]}, "none")]:
        save(side, {"quantization": {"quant_algo": "NVFP4"} | stated})
        assert axes(ctl, command, "quant") == [(quant,)]
    save(side, {"quantization": {"quant_algo": "NVFP4", "group_size": 32}})
    assert "hf_quant_config.json" in (said := ctl.error(*command)) and "group_size is '32'" in said


def test_what_is_assumed_is_said(ctl):
    for quantization, note in [
        (NVFP4, "fused_moe keeps them in 16"),
        (mixed(experts_0="FP8", experts_1="NVFP4"), "the shapes are those of experts_1"),
        (compressed(group("0.experts"), fp8_group("1.experts")), "the shapes are those of group_0"),
        (compressed(group("re:.*self_attn.*")), "the experts are not quantised"),
        (NVFP4 | {"ignore": ["*.experts.*"]}, "not quantised: ignore has '*.experts.*'"),
    ]:
        assert note in ctl.run(*plan(ctl, quantization)).stderr
    assert "note" not in ctl.run(*plan(ctl, mixed(experts="W4A16_NVFP4"))).stderr


REFUSED = [
    (GPTQ | {"desc_act": True}, "desc_act is 'true'", "activation reordering"),
    (compressed(group(actorder="group")), "actorder is 'group'", "activation reordering"),
    (compressed(group(actorder="dynamic")), "actorder is 'dynamic'", "activation reordering"),
    (GPTQ | {"group_size": -1}, "group_size is '-1'", "32, 64 or 128"),
    (AWQ | {"group_size": 256}, "group_size is '256'", "32, 64 or 128"),
    (compressed(group(group_size=16)), "group_size is '16'", "32, 64 or 128"),
    (compressed(group(type="float", group_size=64)), "group_size is '64'", "groups of 16"),
    (compressed(group(strategy="channel")), "strategy is 'channel'", "by group"),
    (compressed(group(inputs=8)), "input_activations.num_bits is '8'", "16-bit activations"),
    (compressed(group(num_bits=2)), "num_bits is '2'", "does not tune"),
    (GPTQ | {"bits": 8}, "bits is '8'", "must have 4 bits"),
    (GPTQ | {"checkpoint_format": "marlin"}, "checkpoint_format is 'marlin'", "gptq_v2"),
    (AWQ | {"version": "gemv"}, "version is 'gemv'", "gemm"),
    (NVFP4 | {"quant_algo": "NVFP4_AWQ"}, "quant_algo is 'NVFP4_AWQ'", "does not tune"),
    ({"quant_method": "bitsandbytes"}, "quant_method is 'bitsandbytes'", "does not tune"),
    (GPTQ | {"sym": "false"}, "sym must be", "true or false"),
    (GPTQ | {"group_size": None}, "has no group_size", "quant=FORMAT"),
    (
        GPTQ | {"dynamic": {"+:.*mlp.*": {"bits": 8}}},
        "changes bits for '+:.*mlp.*'",
        "quant=FORMAT",
    ),
    (compressed(fp8_group(), group("re:.*mlp.*")), "group_0 and group_1 differ", "quant=FORMAT"),
]


def test_what_the_kernel_lacks_is_refused_by_name(ctl):
    for quantization, field, cause in REFUSED:
        message = ctl.error(*plan(ctl, quantization))
        assert field in message and cause in message, quantization
        command = plan(ctl, quantization, "quant=int4_group64", "dtype=bf16")
        assert axes(ctl, command, "quant", "zero_points") == [("int4_group64", 0)]
    for quantization, hidden, multiple in [(MXFP4, 2080, 64), (GPTQ, 2880, 128)]:
        message = ctl.error(*plan(ctl, quantization, hidden_size=hidden))
        assert f"hidden size {hidden} is not a multiple of {multiple}" in message


def test_a_share_of_whole_groups_is_padded_and_the_hidden_size_is_not(ctl):
    command = plan(ctl, NVFP4, "--tp", "1,2,4,8", hidden_size=2880, intermediate_size=704)
    assert axes(ctl, command, "hidden", "intermediate") == [(2880, n) for n in (704, 384, 192)]
    assert "176 is padded with zero weights to 192" in ctl.run(*command).stderr
    (skipped,) = ctl.json(*command)["skipped"]
    assert "88 does not divide into the groups of 16" in skipped["why"]


def test_only_gpt_oss_is_split_into_uneven_numbers_of_groups(ctl):
    for model_type, sizes in [("gpt_oss", [2880, 1472, 768, 384]), ("mixtral", [2880, 1472])]:
        command = plan(ctl, MXFP4, "--tp", "1,2,4,8", model_type=model_type, intermediate_size=2880)
        assert axes(ctl, command, "intermediate") == [(size,) for size in sizes]


def test_int4_shares_keep_their_groups_whole(ctl):
    for size, shares in [(128, [384]), (64, [384, 192]), (32, [384, 192, 128])]:
        command = plan(ctl, GPTQ | {"group_size": size}, "--tp", "2,4,8", intermediate_size=768)
        assert axes(ctl, command, "intermediate") == [(share,) for share in shares]


def test_axes_override_the_format(ctl):
    for words, expected in [
        (["dtype=fp16", "quant=int4_group64"], ("fp16", "int4_group64", 1)),
        (["quant=mxfp4"], ("bf16", "mxfp4", 0)),
        (["zero_points=0"], ("bf16", "int4_group64", 0)),
        (["dtype=bf16"], ("bf16", "none", 0)),
        (["dtype=fp8"], ("bf16", "fp8_tensor", 0)),
    ]:
        assert axes(ctl, plan(ctl, AWQ, *words), "dtype", "quant", "zero_points") == [expected]


@pytest.mark.parametrize("op", ["vllm_moe", "sglang_moe"])
def test_no_table_is_tuned_and_fused_moe_is_advised_where_it_would_run(ctl, op):
    for quantization in MXFP4, NVFP4, GPTQ, FP8 | {"expert_dtype": "fp4"}:
        message = ctl.error(*plan(ctl, quantization, op=op))
        assert "stored in 4 bits" in message and "reads no table; tune fused_moe" in message
        assert "dtype=" not in message
        forced = ctl.run(*plan(ctl, quantization, "dtype=fp8", op=op))
        assert "will not use the results" in forced.stderr
    message = ctl.error(*plan(ctl, MXFP4, op=op, hidden_act="situ"))
    assert "reads no table" in message and "fused_moe" not in message
