"""What `tunectl compare` assumes of the engines, and the random weights that it gives them."""

import ast
import re
import types

import pytest
from harness import ROOT
from triton_runner import RELEASES

ADAPTERS = ROOT / "client/python/gputune/compare"
# Beside its imports, an adapter relies on these words in these files.
MEMBERS = {
    "vllm": {
        "v1/engine/llm_engine.py": "from_engine_args add_request has_unfinished_requests",
        "engine/arg_utils.py": "worker_extension_cls --skip-tokenizer-init --disable-log-stats",
        "config/cache.py": "kv_cache_size_tokens",
        "model_executor/model_loader/dummy_loader.py": "load_weights",
    },
    "sglang": {
        "srt/entrypoints/engine.py": "run_scheduler_process_func get_server_info top_logprobs_num",
        "srt/model_loader/loader.py": "initialize_dummy_weights(model)",
        "srt/managers/scheduler.py": '"max_total_num_tokens"',
        "srt/managers/tokenizer_manager.py": '"index" "completion_tokens" "output_top_logprobs"',
    },
}


@pytest.mark.parametrize("release", RELEASES)
def test_the_adapter_uses_only_what_the_release_has(release):
    engine = release.name.partition("-")[0]
    for node in ast.parse((ADAPTERS / f"{engine}.py").read_text()).body:
        if isinstance(node, ast.ImportFrom) and node.module.startswith(engine):
            path = release / node.module.replace(".", "/")
            source = path / "__init__.py" if path.is_dir() else path.with_suffix(".py")
            for name in (alias.name for alias in node.names):
                assert (path / f"{name}.py").exists() or re.search(
                    rf"\b{name}\b", source.read_text()
                )
    for file, words in MEMBERS[engine].items():
        source = (release / engine / file).read_text()
        assert [word for word in words.split() if word not in source] == [], file


@pytest.fixture(scope="module")
def torch():
    return pytest.importorskip("torch")


def random_layer(torch, name, dtype=None, **more):
    from gputune.compare.weights import randomise

    layer = torch.nn.Module()
    layer.gate = torch.nn.Linear(128, 32, bias=False)
    sizes = {"w13_weight": (32, 64, 128), "w2_weight": (32, 128, 32)}
    for key, weights in ({k: torch.empty(s, dtype=dtype) for k, s in sizes.items()} | more).items():
        layer.register_parameter(key, torch.nn.Parameter(weights, requires_grad=False))
    randomise(torch.nn.ModuleDict({name: layer}))
    return layer


def test_fp8_weights_fill_their_range_and_mean_what_the_others_do(torch):
    plain = random_layer(torch, "a")
    layer = random_layer(
        torch, "a", torch.float8_e4m3fn, w13_weight_scale_inv=torch.empty(32, 1, 1)
    )
    values = layer.w13_weight.float()
    assert values.abs().max() > 300
    assert 0.85 < (values * layer.w13_weight_scale_inv).std() / plain.w13_weight.std() < 1.2
    assert torch.equal(plain.w2_weight, random_layer(torch, "a").w2_weight)
    assert not torch.equal(plain.w2_weight, random_layer(torch, "b").w2_weight)


FOUR_BIT = {
    "mxfp4": ("mxfp4", "mxfp4"),
    "modelopt": ("modelopt", "nvfp4"),
    "compressed_nvfp4": ("compressed", "nvfp4"),
    "compressed_int4": ("compressed", "int4_group32"),
    "gptq": ("gptq", "int4_group64"),
    "awq": ("awq", "int4_group64"),
}


def random_four_bit(torch, name, form, rows, columns, **attributes):
    """The values of a matrix called `name`, which a checkpoint has in that form."""
    from four_bit_checkpoints import Matrix

    from gputune.compare.weights import randomise

    (writer, quant), layer = FOUR_BIT[form], torch.nn.Module()
    vars(layer).update(attributes)
    matrix = Matrix.random(quant, rows, columns, torch.bfloat16, writer == "awq")
    tensors = {
        end: torch.zeros(tensor.shape, dtype=tensor.dtype)
        for end, tensor in matrix.written(writer).items()
    }
    for end, tensor in tensors.items():
        layer.register_parameter(f"{name}_{end}", torch.nn.Parameter(tensor, requires_grad=False))
    randomise(layer)
    codes, scales, *_ = tensors.values()
    whole = tensors.get("weight_scale_2", 1 / tensors.get("weight_global_scale", torch.ones(1)))
    zero_points = tensors["qzeros"] if writer == "awq" else None
    source = writer if writer in ("gptq", "awq") else "rows"
    return Matrix.given_to_pack(quant, source, codes, scales, zero_points, whole).values()


@pytest.mark.parametrize("form", FOUR_BIT)
def test_four_bit_weights_mean_what_the_others_do(torch, form):
    values = random_four_bit(torch, "w13", form, 64, 512)
    assert 0.9 < values.std() / (0.6 * 512**-0.5) < 1.2
    assert values.mean().abs() < 0.03 * values.std()
    assert torch.linalg.matrix_rank(values) == 64
    assert torch.equal(values, random_four_bit(torch, "w13", form, 64, 512))


def test_eight_bit_integers_are_not_taken_for_four_bit_ones(torch):
    method = types.SimpleNamespace(num_bits=8)
    values = random_four_bit(torch, "w13", "compressed_int4", 64, 512, quant_method=method)
    assert values.abs().max() < 1e-30


def test_a_wrong_mxfp4_layer_shows_in_the_logits_and_rounding_does_not(torch):
    """Through 24 layers like gpt-oss's, against the limit of `./dev bench serving`."""
    import moe_cases

    layers = []
    for index in range(24):
        biases = {"w13_bias": torch.empty(32, 128), "w2_bias": torch.empty(32, 128)}
        plain = random_layer(torch, f"layer{index}", **biases)
        gate_up = random_four_bit(torch, f"{index}_w13", "mxfp4", 32 * 128, 128).view(32, 128, 128)
        down = random_four_bit(torch, f"{index}_w2", "mxfp4", 32 * 128, 64).view(32, 128, 64)
        layers.append((plain.gate, gate_up, down, (plain.w13_bias, plain.w2_bias)))
    tokens = torch.randn(32, 128, generator=torch.Generator().manual_seed(0))

    @torch.no_grad()
    def last_hidden(rounded=lambda x: x, swapped=False, biased=True):
        def act(h):
            h = h.unflatten(-1, (-1, 2)).flip(-1).flatten(-2) if swapped else h
            return rounded(moe_cases.activate("swiglu_oai", h))

        x = tokens
        for router, gate_up, down, biases in layers:
            normed = rounded(torch.nn.functional.rms_norm(x, [128]))
            logits, ids = rounded(router(normed)).topk(4)
            tensors = normed, ids, logits.softmax(-1), gate_up, down
            biases = biases if biased else (None, None)
            x = rounded(x + moe_cases.layer_output(*tensors, biases, act, False))
        return torch.nn.functional.rms_norm(x, [128])

    exact = last_hidden()
    assert (last_hidden(rounded=lambda x: x.bfloat16().float()) - exact).std() < 0.035
    assert (last_hidden(swapped=True) - exact).std() > 0.2
    assert (last_hidden(biased=False) - exact).std() > 0.2


def test_a_wrong_layer_shows_in_the_logits_and_rounding_does_not(torch):
    """Through 48 layers, against the limit of `./dev bench serving`."""
    layers = [random_layer(torch, f"layer{index}") for index in range(48)]
    tokens = torch.randn(32, 128, generator=torch.Generator().manual_seed(0))
    chosen = set()

    @torch.no_grad()
    def last_hidden(rounded=lambda x: x, swapped=False):
        x = tokens
        for layer in layers:
            normed = rounded(torch.nn.functional.rms_norm(x, [128]))
            logits, ids = rounded(layer.gate(normed)).topk(8)
            chosen.update(ids.flatten().tolist())
            halves = rounded(torch.einsum("th,ekh->tek", normed, layer.w13_weight)).chunk(2, -1)
            gate, up = halves[::-1] if swapped else halves
            weights = torch.zeros(32, 32).scatter(1, ids, logits.softmax(-1))
            active = rounded(torch.nn.functional.silu(gate) * up) * weights[..., None]
            x = rounded(x + torch.einsum("tek,ehk->th", active, layer.w2_weight))
        return torch.nn.functional.rms_norm(x, [128])

    # The head keeps a deviation, so this is also the RMS error of the logits.
    exact = last_hidden()
    assert (last_hidden(rounded=lambda x: x.bfloat16().float()) - exact).std() < 0.025
    assert (last_hidden(swapped=True) - exact).std() > 0.1
    assert len(chosen) == 32
