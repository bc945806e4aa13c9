"""The runner's layer, routing and choice of config, on the processor."""

import dataclasses
import inspect
import itertools
import json
import multiprocessing
import os
import random
import shutil
from concurrent.futures import ProcessPoolExecutor
from unittest import mock

import pytest

torch = pytest.importorskip("torch")
triton = pytest.importorskip("triton")

from triton_runner import (  # noqa: E402
    DROPS_A_STEP,
    RELEASES,
    SKIPS_A_ROW,
    TOY_ENGINE,
    TOY_MODULE,
    engine_of,
    tile,
)

from gputune_triton.builder import AbsentDriver  # noqa: E402
from gputune_triton.device import Device  # noqa: E402
from gputune_triton.engines import ENGINES  # noqa: E402
from gputune_triton.moe import pair, space  # noqa: E402
from gputune_triton.moe.backend import work  # noqa: E402
from gputune_triton.moe.layer import fake_calls  # noqa: E402
from gputune_triton.moe.problem import MoeProblem  # noqa: E402
from gputune_triton.moe.release import Release  # noqa: E402
from gputune_triton.moe.routing import Routings, timed_routings  # noqa: E402
from gputune_triton.moe.session import Case, launches_per_sample, routing_numbers  # noqa: E402
from gputune_triton.moe.shape import Shape  # noqa: E402
from gputune_triton.protocol import Failure  # noqa: E402

SHAPE = Shape(tokens=20, experts=8, topk=2, hidden=128, intermediate=96, dtype="fp16")


def load(source, capability=90, **options):
    engine = ENGINES[engine_of(source)]
    return Release(engine, engine.package_under(source), Device(capability, "Toy GPU"), **options)


def verdict(source, tokens, config, shape=SHAPE):
    try:
        Case(load(source, 80), MoeProblem(shape, "cpu"), tokens).check(config)
    except Failure as failure:
        return failure.why
    return "right"


@pytest.fixture(scope="module")
def interpret():
    """Triton chooses its interpreter on import, so checks run in a process of their own."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        with mock.patch.dict(os.environ, TRITON_INTERPRET="1"):
            pool.submit(int).result(60)
        yield lambda *arguments: pool.submit(verdict, *arguments).result(120)


@pytest.fixture
def compiler(tmp_path, monkeypatch):
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))
    monkeypatch.setenv("TRITON_DISABLE_LINE_INFO", "1")
    monkeypatch.setattr(triton.runtime.driver, "_active", AbsentDriver(Device(90)))


@pytest.mark.parametrize(
    ("group", "expected"), [(1, "right"), (SKIPS_A_ROW, "wrong"), (DROPS_A_STEP, "wrong")]
)
def test_check_tells_right_from_wrong(interpret, group, expected):
    assert interpret(TOY_ENGINE, SHAPE.tokens, tile(group=group)) == expected


@pytest.mark.parametrize("release", RELEASES)
def test_a_release_matches_the_reference(interpret, release):
    for tokens in (1, SHAPE.tokens):
        assert interpret(release, tokens, tile(16, 128, 64)) == "right"
    if load(release).layer_reads_tma:
        assert interpret(release, SHAPE.tokens, tile(16, 64, 32) | {"USE_TMA": True}) == "right"


@pytest.mark.parametrize("release", RELEASES)
@pytest.mark.parametrize(
    "axes",
    [
        {"experts": 2, "global_experts": 8, "topk": 3},
        {"experts": 4, "gated": False},
    ],
    ids=["expert_parallel", "no_gate"],
)
def test_other_layers_match_the_reference(interpret, release, axes):
    shape = dataclasses.replace(SHAPE, **axes)
    for tokens in (1, shape.tokens):
        assert interpret(release, tokens, tile(16, 128, 64), shape) == "right"


@pytest.mark.parametrize("release", RELEASES)
def test_each_product_of_a_pair_gets_its_own_row(interpret, release):
    engine = load(release, without_torch=True)
    if not engine.reads_pairs:
        pytest.skip("this release has no _down tables")
    config = engine.as_pair(tile(16, 64, 64, warps=8), tile(64, 128, 32) | {"USE_TMA": True})
    assert pair.split(config)[1]["BLOCK_SIZE_M"] == 16
    up, _, down, _ = fake_calls(engine, Shape(512, 8, 2, 4096, 256, "fp8_e4m3", 128, 128), config)
    assert [(c.kwargs["BLOCK_SIZE_N"], c.kwargs["num_warps"]) for c in (up, down)] == [
        (64, 8),
        (128, 4),
    ]
    assert [a.block_shape for a in down.args if len(getattr(a, "block_shape", ())) == 2] == [
        [16, 32]
    ]
    if engine.engine.name == "sglang":
        split = dataclasses.replace(SHAPE, experts=2, global_experts=8)
        assert interpret(release, SHAPE.tokens, config, split) == "right"


@pytest.mark.parametrize("release", RELEASES)
def test_alignment_is_skipped_where_the_engine_skips_it(release):
    engine, few = load(release), Shape(4, 128, 8, 256, 128)
    assert engine.skips_alignment(few) == (engine.engine.name == "vllm")
    assert not engine.skips_alignment(few.with_tokens(5))
    assert not engine.skips_alignment(Shape(1, 64, 8, 256, 128, global_experts=128))


@pytest.mark.parametrize("release", RELEASES)
def test_with_expert_parallelism_an_expert_gets_its_share_of_the_whole(release):
    shape = Shape(256, 16, 8, 16, 16, global_experts=128)
    routings = Routings(load(release), shape, timed_routings(shape, "cpu")[0])
    rows = []
    for index in range(len(routings)):
        ids, slots, tile_experts, padded = routings.assignment(index, 16)
        [places] = (slots[: int(padded)] < shape.slots).nonzero(as_tuple=True)
        assert ids.flatten()[slots[places]].tolist() == tile_experts[places // 16].tolist()
        rows.append(int((tile_experts[places // 16] >= 0).sum()))
        assert rows[-1] == (ids >= 0).sum()
    assert sum(rows) / len(rows) / shape.experts == pytest.approx(256 * 8 / 128, rel=0.05)
    assert work(Device(90), shape)["flops"] == 2 * 3 * 16 * 16 * 256


@pytest.mark.parametrize("release", RELEASES)
def test_workers_compile_what_is_timed_and_that_is_what_the_engine_runs(compiler, release):
    shape, config = Shape(8, 16, 2, 256, 128), tile(group=8)
    case = Case(load(release), MoeProblem(shape, "cpu"), shape.tokens)
    timed = case.calls(config, case.timed, 5)
    ahead = fake_calls(load(release, without_torch=True), shape, config)
    assert [call.identity() for call in timed] == [call.identity() for call in ahead]
    ours = timed[0].compile()
    assert ours.hash == ahead[0].compile().hash
    engines = fake_calls(load(release, specialise=True), shape, config)[0].compile()
    assert ours.hash != engines.hash and ours.asm["cubin"] == engines.asm["cubin"]


@pytest.mark.parametrize(("room", "places"), [(0.9, 1), (1, 2), (50, 3)])
def test_timed_launches_take_copies_of_the_weights_in_turn_if_there_is_room(room, places):
    weight_bytes = 2 * 3 * SHAPE.experts * SHAPE.hidden * SHAPE.intermediate
    case = Case(load(TOY_ENGINE), MoeProblem(SHAPE, "cpu", int(room * weight_bytes)), SHAPE.tokens)
    original = case.layer.operands.gate_up.values
    weights = [
        argument
        for index in range(6)
        for argument in case.calls(tile(), case.timed, index)[0].args
        if getattr(argument, "shape", None) == original.shape
    ]
    assert len(weights) == 6 and all(torch.equal(copy, original) for copy in weights)
    assert len({copy.data_ptr() for copy in weights}) == places


@pytest.mark.parametrize("release", RELEASES)
def test_the_estimate_of_shared_memory_refuses_nothing_that_fits(compiler, release):
    for axes, block_m in itertools.product([("bf16",), ("fp8_e4m3", 128, 128)], (16, 64)):
        shape, config = Shape(64, 8, 2, 512, 512, *axes), tile(block_m, 64, 64, stages=4)
        used = fake_calls(load(release), shape, config)[0].compile().metadata.shared
        assert used / 2 <= space.least_shared_bytes(Device(90), shape, config) <= used


@pytest.mark.parametrize("seed", range(20))
def test_alignment_puts_each_slot_once_in_a_tile_of_its_expert(seed):
    draw = random.Random(seed)
    experts, block_m = draw.choice([1, 3, 8, 130]), draw.choice([16, 64])
    shape = Shape(draw.choice([1, 7, 200]), experts, draw.randint(1, min(experts, 8)), 16, 16)
    routings = Routings(load(TOY_ENGINE), shape, timed_routings(shape, "cpu")[0])
    ids, slots, tile_experts, padded = routings.assignment(seed, block_m)
    assert all(len(set(choices)) == shape.topk for choices in ids.tolist())
    assert all(tensor.data_ptr() % 16 == 0 for tensor in (ids, slots, tile_experts, padded))
    assert padded == sum(-(-count // block_m) * block_m for count in ids.flatten().bincount())
    [places] = (slots < shape.slots).nonzero(as_tuple=True)
    assert places.max() < padded <= len(slots)
    assert sorted(slots[places].tolist()) == list(range(shape.slots))
    assert ids.flatten()[slots[places]].tolist() == tile_experts[places // block_m].tolist()


def test_routing_varies_between_pairs_and_not_within_one():
    a, b = tile(16), tile(32)
    assert routing_numbers([a, b, b, a, b, a], 7) == [7, 7, 8, 8, 9, 9]
    routings, strata = timed_routings(Shape(256, 8, 2, 16, 16), "cpu")
    assert len(routings.unique(dim=0)) == len(routings) >= 30 and strata == 1


@pytest.mark.parametrize("tokens, experts, topk", [(2, 8, 2), (8, 8, 2), (16, 128, 8)])
def test_every_sample_chooses_as_many_experts_as_traffic_does(tokens, experts, topk):
    routings, strata = timed_routings(Shape(tokens, experts, topk, 16, 16), "cpu")
    chosen = [len(routing.unique()) for routing in routings]
    [sample] = {tuple(sorted((2 * chosen)[first:][:strata])) for first in range(len(chosen))}
    assert len(set(sample)) > 1
    expected = experts * (1 - (1 - topk / experts) ** tokens)
    assert sum(sample) / strata == pytest.approx(expected, rel=0.08)


def test_the_default_is_the_users_table_or_the_shipped_one_or_the_heuristic(tmp_path, monkeypatch):
    def write_table(folder, config):
        folder.mkdir()
        rows = {"16": config | {"SPLIT_K": 1}, "64": tile(256)}
        (folder / "E=8,N=96,device_name=Toy_GPU.json").write_text(json.dumps(rows))

    source = shutil.copytree(TOY_ENGINE, tmp_path / "engine")
    release = load(source)
    assert release.installed_config(SHAPE) == tile()
    write_table((source / TOY_MODULE).with_name("configs"), tile(32))
    assert release.installed_config(SHAPE) == tile(32)
    write_table(tmp_path / "own", tile(64))
    monkeypatch.setenv("VLLM_TUNED_CONFIG_FOLDER", str(tmp_path / "own"))
    assert release.config_with_tables(SHAPE, None) == tile(32)
    assert release.installed_config(SHAPE) == tile(64)
    assert release.heuristic_config(SHAPE) == tile()
    next((tmp_path / "own").iterdir()).write_text("{")
    with pytest.raises(Failure, match="VLLM_TUNED_CONFIG_FOLDER=.*own: JSONDecodeError.*Repair"):
        release.installed_config(SHAPE)


@pytest.mark.parametrize(
    ("old", "new", "same"),
    [
        ("    tile = ", "    # A comment.\n    tile = ", True),
        ("16 if M <= 64", "16 if M <= 32", True),
        ("tl.float32", "tl.float16", False),
        ("expert_ids.size(0)", "expert_ids.size(0) + 1", False),
    ],
)
def test_the_hash_follows_the_kernel_and_its_launcher(tmp_path, old, new, same):
    source = shutil.copytree(TOY_ENGINE, tmp_path / "engine")
    text = (source / TOY_MODULE).read_text()
    assert old in text
    (source / TOY_MODULE).write_text(text.replace(old, new))
    assert (load(source).kernel_hash == load(TOY_ENGINE).kernel_hash) == same


def test_short_layers_are_averaged_for_a_verdict_and_every_sample_covers_the_strata():
    assert [launches_per_sample(20, us, 1) for us in (20, 250, 5000)] == [12, 2, 1]
    assert [launches_per_sample(20, us, 4) for us in (20, 55, 5000)] == [12, 8, 4]
    assert [launches_per_sample(4, 20, strata) for strata in (1, 4)] == [1, 4]


@pytest.mark.parametrize("source", RELEASES)
def test_a_table_for_the_second_product_is_noticed(source, tmp_path, monkeypatch):
    release = load(source)
    folder = tmp_path
    if release.engine.name == "sglang":
        folder = tmp_path / f"configs/triton_{triton.__version__.replace('.', '_')}"
        folder.mkdir(parents=True)
    monkeypatch.setenv(release.engine.tables_variable, str(tmp_path))
    for name, config in {
        "N=96,device_name=Toy_GPU": tile(),
        "N=32,device_name=Toy_GPU": tile(),
        "N=32,device_name=Toy_GPU_down": tile(16, 128),
    }.items():
        (folder / f"E=8,{name}.json").write_text(json.dumps({"1": config}))
    reads_them = (
        "down_moe" in inspect.signature(release.config_function("get_moe_configs")).parameters
    )
    assert not release.has_down_table(SHAPE)
    assert release.has_down_table(Shape(20, 8, 2, 128, 32)) == reads_them
    if release.reads_pairs:
        # vLLM passes over a _down row that does not ask for TMA.
        width = 128 if release.engine.name == "sglang" else 64
        assert release.installed_pair(Shape(20, 8, 2, 128, 32))["down_BLOCK_SIZE_N"] == width


def test_the_floor_is_the_slower_of_arithmetic_and_memory():
    card = Device(90, "card", peak_flops=1e15, peak_bytes=4e12)
    mixtral = Shape(tokens=1, experts=8, topk=2, hidden=4096, intermediate=1792)
    two_experts_and_a_token = 2 * 3 * 4096 * 1792 * 2 + 4 * 4096
    assert work(card, mixtral)["floor_us"] == pytest.approx(two_experts_and_a_token / 4e6)
    assert work(card, mixtral.with_tokens(4096))["floor_us"] == pytest.approx(360.78, abs=0.01)
    fp8 = Shape(4096, 8, 2, 4096, 1792, "fp8_e4m3")
    assert work(card, fp8)["floor_us"] == pytest.approx(180.39, abs=0.01)
    assert "floor_us" not in work(Device(89), mixtral)
