"""The adapters inside the engines' real layer code, with a made-up GPU and kernels in torch."""

import binding  # noqa: F401
import pytest
from engine_processes import environment, run
from triton_runner import RELEASES_FOLDER

torch = pytest.importorskip("torch")
from stand_in_product import Product  # noqa: E402

LEFT_TO_TRITON = "other_activation", "float32_bias"


def release_environment(tmp_path, release, **variables):
    if not (RELEASES_FOLDER / release).is_dir():
        pytest.skip(f"no {release}")
    variables = Product(tmp_path).variables | variables
    return environment(tmp_path, RELEASES_FOLDER / release, GPUTUNE_WAIT="900", **variables)


@pytest.mark.parametrize("release", ["vllm-0.35.0", "vllm-0.24.0", "sglang-1.0.1"])
def test_an_engines_layers_run_our_kernel_or_our_configs(tmp_path, release):
    engine, env = release.partition("-")[0], release_environment(tmp_path, release)
    result = run(f"{engine}_layers.py", "--mock-gpu", env=env, timeout=1000)

    for name, case in result["cases"].items():
        assert case["error"] < case["tolerance"], name
        assert set(case["kernels"]) == {"triton" if name in LEFT_TO_TRITON else "gputune"}, name
    assert result["last_triton_config"] == {"BLOCK_SIZE_M": 18}
    # All layers were found before the first step, and a step met none that looked different.
    assert sum(kind["layers"] for kind in result["kinds"]) == len(result["cases"])
    assert all(kind["tuned"] == [1, 2, 4, 8, 16, 32, 48] for kind in result["kinds"])
    lines = [line for line in result["log"].splitlines() if "gputune: " in line]
    if engine == "sglang":
        assert result["leaves_int4"]
        assert "as our kernel has no use_int4_w4a16" in lines.pop()
    assert sum("tuned at" in line for line in lines) == len(result["kinds"])
    assert not [line for line in lines if "WARNING" in line]
    if engine == "vllm":
        assert result["selections"].pop("plain") == "TRITON GputuneExperts"
        assert set(result["selections"].values()) == {"FLASHINFER_CUTLASS FlashInferExperts"}
        assert sum("left to vLLM's FlashInferExperts: " in line for line in lines) == 4


def assert_all_ours(result):
    for name, case in result["cases"].items():
        assert case["error"] < case["tolerance"], name
        assert set(case["kernels"]) == {"gputune"}, name
    assert all(set(kind["kernels"].values()) == {"gputune"} for kind in result["kinds"])


def test_vllms_four_bit_checkpoints_run_our_kernel_or_stay_whole(tmp_path):
    env = release_environment(tmp_path, "vllm-0.35.0")
    result = run("vllm_four_bit_layers.py", "--mock-gpu", env=env, timeout=1000)

    assert_all_ours(result)
    assert all(kind["tuned"] == [1, 2, 4, 8, 16, 32, 48] for kind in result["kinds"])
    gpt_oss = result["kinds"][0]["shape"]
    assert (gpt_oss["hidden"], gpt_oss["intermediate"]) == (192, 192)
    assert not result["declined"].pop("nothing")
    assert all(result["declined"].values()), result["declined"]
    lines = [line for line in result["log"].splitlines() if "gputune: " in line]
    assert sum("are left to vLLM's" in line for line in lines) == len(result["declined"])
    assert sum("WARNING" in line for line in lines) == 2  # the planted failures


@pytest.mark.parametrize("fault", ["no daemon", "--winners-do-not-load", "--winners-do-not-launch"])
def test_packed_layers_take_our_default_configs_when_something_fails(tmp_path, fault):
    daemon = {"STANDIN_DAEMON": str(tmp_path / "missing")} if fault == "no daemon" else {}
    env = release_environment(tmp_path, "vllm-0.35.0", **daemon)
    result = run("vllm_four_bit_layers.py", "--mock-gpu", "gpt_oss", fault, env=env)

    assert_all_ours(result)
    assert [kind["tuned"] for kind in result["kinds"]] == [[]]
    assert ("without the daemon" if daemon else "take our default configs") in result["log"]


def test_an_older_vllm_keeps_its_four_bit_layers(tmp_path):
    env = release_environment(tmp_path, "vllm-0.24.0")
    result = run("vllm_four_bit_layers.py", "--mock-gpu", "--older", env=env)
    assert result["declined"] == {"release": True}
    assert "4-bit weights need vLLM 0.35" in result["log"]


@pytest.fixture
def transformers(tmp_path, monkeypatch):
    module = pytest.importorskip("transformers")
    import mock_gpu

    import gputune.engines.transformers  # noqa: F401
    from gputune.engines import layers, log

    places = {"GPUTUNE_STATE_DIR": tmp_path / "state", "GPUTUNE_SOCKET": tmp_path / "none"}
    for name, value in (Product(tmp_path).variables | places | {"GPUTUNE_WAIT": 0}).items():
        monkeypatch.setenv(name, str(value))
    mock_gpu.install(monkeypatch.setattr)
    monkeypatch.setattr(mock_gpu, "ran", [])
    monkeypatch.setattr(log, "_said", set())
    yield module
    layers.KINDS.clear()


def tiny_model(transformers, name, **changes):
    sizes = {"vocab_size": 64, "hidden_size": 64, "intermediate_size": 32, "head_dim": 16}
    counts = {"num_hidden_layers": 1, "num_attention_heads": 4, "num_key_value_heads": 4}
    experts = {"num_local_experts": 4, "num_experts_per_tok": 2, "initializer_range": 0.2}
    config = transformers.AutoConfig.for_model(name, **sizes | counts | experts | changes)
    torch.manual_seed(0)
    return transformers.AutoModelForCausalLM.from_config(
        config, dtype=torch.bfloat16, experts_implementation="gputune"
    )


@pytest.mark.parametrize(
    ("name", "changes", "ours"),
    [
        ("qwen3_moe", {"moe_intermediate_size": 32}, True),
        ("mixtral", {"hidden_act": "gelu_pytorch_tanh"}, True),
        ("mixtral", {"hidden_act": "relu"}, False),
        ("gpt_oss", {"intermediate_size": 64}, False),  # square, so only is_transposed tells
    ],
)
@torch.no_grad()
def test_transformers_gives_the_same_logits(transformers, name, changes, ours):
    import mock_gpu

    model, prompt = tiny_model(transformers, name, **changes), torch.randint(64, (2, 9))
    logits = model(prompt).logits.float()
    assert bool(mock_gpu.ran) == ours
    model.set_experts_implementation("eager")
    wanted = model(prompt).logits.float()
    assert (logits - wanted).norm() < 0.02 * wanted.norm()


def test_transformers_can_still_train(transformers):
    model, prompt = tiny_model(transformers, "mixtral"), torch.randint(64, (2, 9))
    model(prompt, labels=prompt).loss.backward()
    assert model.model.layers[0].mlp.experts.down_proj.grad.any()


@torch.no_grad()
def test_transformers_keeps_its_fp4_experts(transformers, monkeypatch):
    import moe_cases
    from transformers.integrations.finegrained_fp8 import ALL_FP8_EXPERTS_FUNCTIONS, FP8Experts

    case = moe_cases.Case(quant="fp8_block128")
    config = transformers.MixtralConfig(
        hidden_size=case.hidden, intermediate_size=case.intermediate, expert_dtype="fp4"
    )
    module, theirs = FP8Experts(config, block_size=(128, 128)), torch.zeros(1)
    module.is_transposed, module.is_concatenated = False, True
    assert module.down_proj.dtype == torch.int8
    monkeypatch.setitem(ALL_FP8_EXPERTS_FUNCTIONS._global_mapping, "grouped_mm", lambda *_: theirs)
    assert ALL_FP8_EXPERTS_FUNCTIONS["gputune"](module, *case.inputs(5, "cpu")) is theirs


@torch.no_grad()
def test_transformers_fp8_experts_take_their_block_scales(transformers):
    import moe_cases
    from transformers.integrations.finegrained_fp8 import ALL_FP8_EXPERTS_FUNCTIONS, FP8Experts

    case = moe_cases.Case(quant="fp8_block128")
    config = transformers.MixtralConfig(
        hidden_size=case.hidden, intermediate_size=case.intermediate
    )
    module = FP8Experts(config, block_size=(128, 128))
    module.is_transposed, module.is_concatenated = False, True
    moe_cases.randomise(module)
    operands = case.inputs(5, "cpu")
    scales = module.gate_up_proj_scale_inv, module.down_proj_scale_inv
    wanted = moe_cases.expected(case, *operands, module.gate_up_proj, module.down_proj, scales)
    output = ALL_FP8_EXPERTS_FUNCTIONS["gputune"](module, *operands)
    assert (output.float() - wanted).norm() < 0.01 * wanted.norm()
