"""fused_moe's activations, biases, expert maps and formats: in the runner, from torch, and
beside the engines' own layers."""

import pytest
from cuda_runner import (
    FOUR_BIT_CONFIGS,
    FP8_CONFIGS,
    HOPPER_CONFIGS,
    PORTABLE_CONFIGS,
    Runner,
    compile_all,
    failures,
    moe_config,
    moe_shape,
    tiles,
)

torch = pytest.importorskip("torch")
from plans import is_fp8, matches, quantised, random_layer, reference, relative_error  # noqa: E402
from vllm_layers import vllm_layer  # noqa: E402

from gputune.ops import fused_moe  # noqa: E402

pytestmark = pytest.mark.usefixtures("hopper")

QUANTS = "fp8_block128", "fp8_block64", "fp8_block32", "fp8_tensor", "fp8_static", "fp8_channel"
VARIANTS = {
    "gelu": dict(activation="gelu", dtype="fp16"),
    "gelu_tanh": dict(activation="gelu_tanh", global_experts=140),
    "relu2": dict(activation="relu2", bias=1),
    "silu_clamp": dict(activation="silu_clamp", dtype="fp16", weight_on_input=1),
    "swiglu_oai": dict(activation="swiglu_oai", bias=1),
    **{quant: dict(quant=quant) for quant in QUANTS},
    "fp8_relu2": dict(quant="fp8_block128", activation="relu2", e8m0=1, dtype="fp16"),
    "fp8_swiglu_oai": dict(quant="fp8_block32", activation="swiglu_oai", bias=1, weight_on_input=1),
    "fp8_expert_map": dict(quant="fp8_tensor", activation="gelu", global_experts=140),
    "mxfp4": dict(quant="mxfp4", activation="swiglu_oai", bias=1),
    "mxfp4_fp16": dict(quant="mxfp4", activation="silu_clamp", dtype="fp16", global_experts=140),
    "nvfp4": dict(quant="nvfp4", weight_on_input=1),
    "nvfp4_relu2": dict(quant="nvfp4", activation="relu2"),
    "int4_group32": dict(quant="int4_group32", zero_points=1),
    "int4_group64": dict(quant="int4_group64", activation="gelu_tanh"),
    "int4_group128": dict(quant="int4_group128", zero_points=1, dtype="fp16"),
}
SIZES = (1, 8, 2, 512, 256), (13, 5, 3, 384, 128), (300, 6, 2, 256, 384), (700, 70, 9, 256, 128)
# No whole number of slabs or tiles, and then none of stages or tiles.
UNEVEN_SIZES = (9, 4, 1, 160, 96), (333, 3, 2, 416, 224), (2, 4, 3, 704, 64), (200, 3, 2, 320, 192)
UNITS = {"fp8_block128": 128, "fp8_block64": 64, "int4_group128": 128}
SIXTEEN_BIT_CONFIGS = {
    name: (HOPPER_CONFIGS | PORTABLE_CONFIGS)[name]
    for name in (
        "solo_half_tile",
        "solo_cluster",
        "mma_small",
        "mma_wide",
        "gemv",
        "gemv_one_launch",
        "on_chip",
    )
} | {"on_chip_tall": moe_config(tiles("on_chip", 96, 128, 64), overlap=False, adds=False)}


def shapes_and_configs(cache, name):
    axes = VARIANTS[name]
    packed = "quant" in axes and not is_fp8(axes)
    unit = UNITS.get(axes.get("quant"), 64 if packed else 32)
    sizes = [n for n in SIZES + UNEVEN_SIZES if n[3] % unit == n[4] % unit == 0]
    shapes = [moe_shape(*numbers, **axes) for numbers in sizes]
    configs = FOUR_BIT_CONFIGS if packed else FP8_CONFIGS if is_fp8(axes) else SIXTEEN_BIT_CONFIGS
    compile_all(cache, "sm_90a", [(shapes[0], config) for config in configs.values()])
    return shapes, configs


@pytest.mark.parametrize("name", VARIANTS)
def test_every_kernel_matches_the_reference(cache, name):
    shapes, configs = shapes_and_configs(cache, name)
    with Runner(cache) as runner:
        runner.hello()
        for shape in shapes:
            assert failures(runner, shape, configs) == {}, shape


@pytest.mark.parametrize(
    "name", ["fp8_swiglu_oai", "fp8_expert_map", "fp8_channel", "relu2", "mxfp4", "int4_group32"]
)
def test_memcheck_is_clean(memcheck, cache, name):
    memcheck("fused_moe", *shapes_and_configs(cache, name))


def run(layer):
    return fused_moe(layer.x, layer.ids, layer.weights, layer.gate_up, layer.down, **layer.options)


@pytest.mark.parametrize("name", VARIANTS)
def test_the_torch_op_matches_torch_and_repeats_bit_for_bit(name):
    torch.manual_seed(1)
    for tokens in 1, 400:
        layer = random_layer(moe_shape(tokens, 70, 8, 1024, 512, **VARIANTS[name]), skew=0.5)
        layer.options["limit"] = 1.5
        out = run(layer)
        assert matches(out, layer, reference(layer))
        assert all(torch.equal(out, run(layer)) for _ in range(20))


@pytest.mark.parametrize("axes", [{}, {"quant": "fp8_block128"}], ids=["bf16", "fp8"])
def test_a_sum_in_any_order_is_as_right(cache, axes):
    configs = FP8_CONFIGS if axes else SIXTEEN_BIT_CONFIGS
    with Runner(cache) as runner:
        runner.hello()
        for sizes in SIZES[1], SIZES[3]:
            assert failures(runner, moe_shape(*sizes, any_order=1, **axes), configs) == {}, sizes
    layer = random_layer(moe_shape(400, 70, 8, 1024, 512, any_order=1, **axes))
    assert "down_adds=true" in layer.experts().tuned.plan(400).config
    assert matches(run(layer), layer, reference(layer))


@pytest.mark.parametrize("tokens", [1, 200])
def test_an_engine_may_bring_its_output_workspace_and_scale_into_a_graph(tokens):
    layer = random_layer(moe_shape(tokens, 16, 2, 512, 256, quant="fp8_block128"))
    experts, out, graph = layer.experts(), layer.x.clone(), torch.cuda.CUDAGraph()
    workspace = torch.full((experts.workspace_bytes(tokens),), 255, device="cuda").byte()
    with torch.cuda.graph(graph):
        experts(out, layer.ids, layer.weights, out=out, workspace=workspace, output_scale=2.5)
    layer.ids[::2, 0] = -1
    graph.replay()
    assert matches(out, layer, 2.5 * reference(layer))


@pytest.mark.parametrize("tokens", [1, 300])
@pytest.mark.parametrize("axes", [{}, {"quant": "fp8_tensor"}], ids=["bf16", "fp8"])
def test_layers_in_a_row_each_wait_for_the_one_before(tokens, axes):
    layer = random_layer(moe_shape(tokens, 64, 8, 2048, 768, **axes))
    experts, outputs = layer.experts(), []
    for apart in True, False:
        x = layer.x.clone()
        torch.cuda._sleep(10_000_000)
        for _ in range(4):
            experts(x, layer.ids, layer.weights, out=x, output_scale=2)
            if apart:
                torch.cuda.synchronize()
        outputs.append(x)
    assert outputs[0].any() and torch.equal(*outputs)


def test_vllm_computes_the_same_layers():
    pytest.importorskip("vllm.model_executor")
    torch.manual_seed(2)
    for axes in (
        dict(activation="gelu"),
        dict(activation="gelu_tanh", global_experts=32),
        dict(activation="relu2"),
        dict(activation="swiglu_oai", bias=1),
        dict(weight_on_input=1),
    ):
        layer = random_layer(
            moe_shape(64, 8, 1 if "weight_on_input" in axes else 4, 512, 256, **axes)
        )
        layer.x *= 4  # reaches the clamps
        layer.weights *= torch.rand_like(layer.weights)
        assert relative_error(run(layer), vllm_layer(layer)().float()) < 0.01, axes


def test_clamped_silu_is_that_of_vllm():
    pytest.importorskip("vllm.model_executor")
    import vllm._custom_ops  # noqa: F401

    layer = random_layer(moe_shape(64, 1, 1, 512, 256, activation="silu_clamp"))
    layer.options["limit"], activations = 1.0, layer.x.new_empty(64, 256)
    torch.ops._C.silu_and_mul_with_clamp(activations, layer.x @ layer.gate_up[0].T, 1.0, 1.0, 0.0)
    assert relative_error(run(layer), (activations @ layer.down[0].T).float()) < 0.01


def test_fp8_loses_no_more_than_in_vllm():
    """Both errors are means over 260,000 elements, so chance moves them by under 0.5%."""
    pytest.importorskip("vllm.model_executor")
    torch.manual_seed(3)
    exact = random_layer(moe_shape(256, 8, 2, 1024, 512))
    expected = reference(exact)
    for quant, e8m0 in ("fp8_block128", True), *((quant, False) for quant in QUANTS):
        layer = quantised(exact, quant, e8m0)
        ours, theirs = run(layer), vllm_layer(layer)()
        errors = relative_error(ours, expected), relative_error(theirs, expected)
        print(quant, e8m0, *errors)
        assert errors[0] <= 1.005 * errors[1] < 0.08, quant
        assert relative_error(ours, theirs.float()) < 0.025, quant
