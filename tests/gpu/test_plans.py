"""libgputune-kernels against PyTorch, on the caller's stream and in CUDA graphs."""

import pytest
from cuda_runner import PORTABLE_CONFIGS, moe_config, moe_shape, tiles

torch = pytest.importorskip("torch")
from plans import Plan, is_close, random_layer, random_routing, reference  # noqa: E402


def poisoned(layer):
    return torch.full_like(layer.x, float("nan"))


@pytest.mark.parametrize("config", [None, PORTABLE_CONFIGS["mma"]], ids=["default", "mma"])
@pytest.mark.parametrize("dtype", ["bf16", "fp16"])
def test_one_plan_serves_every_smaller_token_count(cache, config, dtype):
    shape = moe_shape(2000, 16, 4, 1024, 640, dtype)
    plan = Plan(shape, config, cache)
    for tokens in (2000, 1, 65, 0, 777):
        layer = random_layer(shape | {"tokens": tokens}, skew=1.5)
        assert is_close(plan(layer, poisoned(layer)), reference(layer))


@pytest.mark.parametrize("tokens", [5, 3000])
@pytest.mark.parametrize("topk", [2, 6])
def test_results_repeat_bit_for_bit(cache, tokens, topk):
    shape = moe_shape(tokens, 32, topk, 1024, 512)
    plan, layer = Plan(shape, None, cache), random_layer(shape, skew=1)
    outputs = [plan(layer, poisoned(layer)) for _ in range(100)]
    assert is_close(outputs[0], reference(layer))
    assert all(torch.equal(outputs[0], output) for output in outputs)


@pytest.mark.parametrize("tokens", [4, 600])
def test_a_graph_follows_routing_that_changes_between_replays(cache, tokens):
    shape = moe_shape(tokens, 16, 2, 512, 384)
    plan, layer = Plan(shape, None, cache), random_layer(shape)
    out, graph = poisoned(layer), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        plan(layer, out)
    for skew in (0, 3, 0.5):
        ids, weights = random_routing(tokens, 16, 2, skew)
        layer.ids.copy_(ids)
        layer.weights.copy_(weights)
        out.fill_(float("nan"))
        graph.replay()
        assert is_close(out, reference(layer))


@pytest.mark.parametrize("tokens", [9, 500])
def test_ids_outside_the_experts_add_nothing_and_the_output_may_be_the_input(cache, tokens):
    shape = moe_shape(tokens, 8, 2, 256, 128)
    layer = random_layer(shape)
    layer.ids[::2, 0] = -1
    layer.ids[::3, 1] = 8
    expected = reference(layer)
    plan = Plan(shape, None, cache)
    assert is_close(plan(layer, layer.x), expected)
    layer.ids.fill_(-1)
    assert not plan(layer, poisoned(layer)).any()


def test_refusals_name_the_cause(cache):
    shape = moe_shape(4, 8, 2, 256, 128)
    with pytest.raises(ValueError, match="up product: two stages"):
        Plan(shape, moe_config(tiles("mma", 128, 256, 256)), cache)
    with pytest.raises(ValueError, match="hidden must be a multiple of 8"):
        Plan(shape | {"hidden": 100}, None, cache)
    plan, layer = Plan(shape, None, cache), random_layer(shape | {"tokens": 5})
    with pytest.raises(ValueError, match="5 tokens: this plan takes 0 to 4"):
        plan(layer, poisoned(layer))
    plan.workspace = plan.workspace[:-1]
    with pytest.raises(ValueError, match="this plan needs"):
        plan(layer, poisoned(layer))


def test_operands_must_be_those_of_the_plans_shape(cache):
    plain = moe_shape(4, 8, 2, 256, 128)
    biased = plain | {"bias": 1}
    for shape, layer, cause in [
        (plain, random_layer(biased), "no use for gate_up_bias"),
        (biased, random_layer(plain), "gate_up_bias must be a device address"),
    ]:
        with pytest.raises(ValueError, match=cause):
            Plan(shape, None, cache)(layer, poisoned(layer))
    arguments = layer.experts().arguments(layer.x, layer.ids, layer.weights, layer.x)
    arguments.size += 8
    with pytest.raises(ValueError, match="the arguments' size"):
        Plan(plain, None, cache).plan.launch(arguments, 16, 1 << 30, 0)
