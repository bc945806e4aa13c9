"""attention's plans and torch op against PyTorch: layouts, hard logits, graphs and refusals."""

import binding  # noqa: F401
import pytest
from attention_cases import PORTABLE_CONFIGS, attention_shape

torch = pytest.importorskip("torch")
from attention_reference import matches_reference, random_operands  # noqa: E402

import gputune  # noqa: E402
from gputune.ops import attention, attention_table, use  # noqa: E402
from gputune.ops.flash import arguments_for  # noqa: E402
from gputune.ops.runtime import make_plan  # noqa: E402

SHAPES = {
    "64": attention_shape(3, 6, 700, 64, 1, "bf16", kv_heads=2),
    "128": attention_shape(3, 6, 700, 128, 1, "fp16", kv_heads=2),
}


@pytest.fixture(scope="module", params=SHAPES)
def shape(request):
    return SHAPES[request.param]


@pytest.fixture(scope="module", params=["default", "mma"])
def run(request, shape, cache):
    """Launches a causal plan for `shape`, into NaNs unless it is given an output."""
    config = PORTABLE_CONFIGS[shape["head_dim"]].get(request.param)
    plan = make_plan("attention", shape, config, torch.device("cuda", 0), cache)

    def launch(query, key, value, out=None, scale=None):
        out = torch.full_like(query, torch.nan) if out is None else out
        arguments = arguments_for(query, key, value, out, scale)
        plan.launch(arguments, 0, 0, torch.cuda.current_stream().cuda_stream)
        return out

    torch.manual_seed(0)
    return launch


def test_one_plan_serves_smaller_sizes_and_any_kv_seq(run, shape):
    for batch, seq, kv_seq in (3, 700, 700), (1, 1, 999), (2, 193, 2000), (3, 300, 70), (3, 1, 1):
        operands = random_operands(shape | dict(batch=batch, seq=seq, kv_seq=kv_seq))
        assert matches_reference(run(*operands), *operands, causal=True)


@pytest.mark.parametrize("seq", [1, 333])
def test_views_are_read_and_written_without_touching_their_surroundings(run, shape, seq):
    """The heads of query, key, value and output share rows, as in a fused projection."""
    operands = random_operands(shape | dict(seq=seq, kv_seq=401))
    arena = operands[0].new_full((3, 512, 17, shape["head_dim"]), torch.nan).transpose(1, 2)
    views = arena[:, :6, :seq], arena[:, 6:8, :401], arena[:, 8:10, :401]
    for view, operand in zip(views, operands, strict=True):
        view.copy_(operand)
    out = run(*views, out=arena[:, 10:16, :seq])
    assert matches_reference(out, *operands, causal=True)
    assert arena.isfinite().sum() == sum(tensor.numel() for tensor in (*operands, out))


def test_keys_may_be_broadcast_and_the_output_may_be_the_query(run, shape):
    query, key, value = random_operands(shape)
    key, value = key[:1].expand_as(key), value[:, :1].expand_as(value)
    copy = query.clone()
    assert matches_reference(run(copy, key, value, out=copy), query, key, value, causal=True)


KEY_LOGITS = {
    "rising": lambda place: 40 * place,
    "creeping": lambda place: place / 32,  # outgrows the bias only now and then
    "falling": lambda place: -40 * place,
    "all_far_below_zero": lambda place: 0 * place - 2000,
    "one_late_spike": lambda place: 20000.0 * (place == 555),
}


@pytest.mark.parametrize("pattern", KEY_LOGITS)
def test_large_logits(run, shape, pattern):
    """Small integers make the logits exact in fp32, so the usual tolerance holds."""
    query, key, value = random_operands(shape)
    query, key = query.round(), key.round()
    query[..., 0] = 8
    key[..., 0] = KEY_LOGITS[pattern](torch.arange(700.0, device="cuda"))
    out = run(query, key, value, scale=0.125)
    assert matches_reference(out, query, key, value, causal=True, scale=0.125)


def test_a_nan_reaches_exactly_the_rows_that_see_it(run, shape):
    query, key, value = random_operands(shape)
    for place in range(296, 304):
        spoiled = key.clone()
        spoiled[:, :, place, 3] = torch.nan
        out = run(query, spoiled, value)
        assert out[:, :, :place].isfinite().all() and out[:, :, place:].isnan().all()


def test_a_graph_repeats_bit_for_bit_and_follows_its_inputs(run, shape):
    operands, graph = random_operands(shape), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        out = run(*operands)
    for _ in range(20):
        operands[1].normal_()
        graph.replay()
        assert torch.equal(out, run(*operands))
    assert matches_reference(out, *operands, causal=True)


def test_refusals_name_the_cause(run, shape):
    query, key, value = random_operands(shape)
    ragged = query.new_empty(3, 6, 700, shape["head_dim"] + 4)[..., :-4]
    for cause, launch in {
        "seq is 701: this plan takes 0 to 700": lambda: run(*random_operands(shape | {"seq": 701})),
        "kv_seq is 0": lambda: run(query, key[:, :, :0], value),
        "scale must be": lambda: run(query, key, value, scale=-1),
        "multiples of 8": lambda: run(ragged, key, value),
        "key must be a device address aligned": lambda: run(query, key[..., 1:], value),
        "rows overlap": lambda: run(query, key, value, out=query[:1].expand_as(query)),
    }.items():
        with pytest.raises(ValueError, match=cause):
            launch()


@pytest.mark.parametrize("causal", [False, True])
def test_the_torch_op_takes_any_layout_and_keeps_the_querys(cache, tmp_path, monkeypatch, causal):
    monkeypatch.setenv("GPUTUNE_CACHE_DIR", str(cache))
    use(gputune.Client(tmp_path / "socket"))
    query, key, value = random_operands(SHAPES["128"] | {"kv_seq": 900})
    query = query.transpose(1, 2).contiguous().transpose(1, 2)
    value = value.mT.contiguous().mT
    out = attention(query, key, value, causal=causal, scale=0.3)
    assert matches_reference(out, query, key, value, causal, 0.3)
    assert out.stride() == query.stride()
    assert not attention(query, key[:, :, :0], value[:, :, :0]).any()
    assert attention_table(query, key, causal=causal).lookup(700) is None
