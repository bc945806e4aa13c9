"""experts_implementation="gputune" in real transformers, on models with random weights."""

import pytest

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")
import gputune.engines.transformers  # noqa: E402

SIZES = {
    "vocab_size": 512,
    "hidden_size": 512,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "initializer_range": 0.05,
}
MODELS = {
    "qwen3_moe": {"num_experts": 16, "num_experts_per_tok": 4, "moe_intermediate_size": 256},
    "mixtral": {"num_local_experts": 8, "num_experts_per_tok": 2, "intermediate_size": 384},
}


@pytest.fixture(autouse=True)
def own_state(monkeypatch, tmp_path):
    monkeypatch.setenv("GPUTUNE_STATE_DIR", str(tmp_path))
    monkeypatch.setenv("GPUTUNE_SOCKET", str(tmp_path / "none"))
    monkeypatch.setenv("GPUTUNE_WAIT", "0")


@pytest.mark.parametrize("name", MODELS)
@torch.no_grad()
def test_it_generates_the_same_text(name):
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(name, **SIZES | MODELS[name])
    # In fp16 the logits' rounding is too fine to swap two tokens of a random model.
    model = transformers.AutoModelForCausalLM.from_config(
        config, dtype=torch.float16, experts_implementation="gputune"
    ).cuda()
    prompt = torch.randint(3, SIZES["vocab_size"], (2, 40), device="cuda")

    def generate():
        options = {"max_new_tokens": 12, "min_new_tokens": 12, "do_sample": False}
        return model.generate(prompt, attention_mask=torch.ones_like(prompt), **options)

    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        ours = generate()
    assert "moe_multiply" in {event.name() for event in profile.profiler.kineto_results.events()}
    assert all(set(kind["kernels"].values()) == {"gputune"} for kind in gputune.engines.summary())
    model.set_experts_implementation("grouped_mm")
    assert ours.tolist() == generate().tolist()
