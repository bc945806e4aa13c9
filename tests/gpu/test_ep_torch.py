"""ep_dispatch and ep_combine as an application launches them, against PyTorch."""

import pytest
from ep_cases import ep_config, ep_shape

torch = pytest.importorskip("torch")
from ep_group import Group, same_bits  # noqa: E402


def round_trip(group, dispatch, combine):
    dispatch()
    for rank in range(group.size):
        group.run_experts(rank)
    combine()


@pytest.mark.parametrize("dtype, scale_bytes", [("bf16", 0), ("fp8_e4m3", 36), ("fp4", 132)])
def test_one_plan_delivers_any_token_counts_and_writes_no_further(cache, dtype, scale_bytes):
    group = Group(ep_shape(1500, 1056, 24, 3, 4, dtype=dtype), cache, scale_bytes)
    dispatch = group.plan("ep_dispatch")
    for counts in ([0] * 4, [1, 0, 0, 0], [33, 64, 0, 5], [1500, 1, 1025, 1500]):
        group.draw(counts, skew=1)
        dispatch()
        assert group.delivery_errors() == []
        for own, peer in zip(group.ranks, group.peers, strict=True):
            assert (peer.rows[int(own.received) :].view(torch.uint8) == 255).all()


@pytest.mark.parametrize("quant", ["none", "fp8"])
@pytest.mark.parametrize("weighted", [True, False])
def test_round_trip_with_stray_ids_and_values_beyond_fp8(cache, quant, weighted):
    group = Group(ep_shape(300, 520, 16, 2, 8), cache)
    for own in group.ranks:
        own.expert_ids[::2, 0], own.expert_ids[::3, 1], own.expert_ids[1] = -1, 16, 5
        own.input[::5] *= 300
        own.input[1::5] /= 200
    group.plan("ep_dispatch")()
    assert group.delivery_errors() == []
    for rank, own in enumerate(group.ranks):
        group.run_experts(rank)
        own.expert_weights = own.expert_weights if weighted else None
    group.plan("ep_combine", quant=quant)()
    assert group.round_trip_is_right(quant)


def test_every_combine_config_gives_the_same_bits(cache):
    group = Group(ep_shape(200, 2048, 64, 8, 8), cache)
    round_trip(group, group.plan("ep_dispatch"), group.plan("ep_combine"))
    first = group.ranks[3].output.clone()
    for config in ep_config(5, 3, 1, "push"), ep_config(64, 16, 2, "pull"):
        group.ranks[3].output.zero_()
        group.plan("ep_combine", config)()
        assert same_bits(group.ranks[3].output, first)


@pytest.mark.parametrize("transfer", ["pull", "push"])
def test_a_graph_follows_routing_that_changes_between_replays(cache, transfer):
    group = Group(ep_shape(100, 512, 32, 4, 4), cache)
    plans = group.plan("ep_dispatch"), group.plan("ep_combine", ep_config(64, 4, 2, transfer))
    graph, captured = torch.cuda.CUDAGraph(), group.ranks
    with torch.cuda.graph(graph):
        round_trip(group, *plans)
    for skew in (0, 3, 0.5):
        group.draw([100] * 4, skew)
        for old, new in zip(captured, group.ranks, strict=True):
            for name, tensor in vars(old).items():
                tensor.copy_(getattr(new, name))
        group.ranks = captured
        graph.replay()
        assert group.delivery_errors() == []
        assert group.round_trip_is_right()


def test_ranks_that_drift_apart_and_use_different_configs(cache):
    """Each rank queues many round trips on its own stream, with pauses of its own."""
    group = Group(ep_shape(60, 1024, 16, 4, 2, "p2p"), cache, timeout_ms=3000)
    dispatches = [group.plan("ep_dispatch", ep_config(*c)) for c in ((1, 1, 1), (16, 4, 2))]
    combines = [
        group.plan("ep_combine", ep_config(*c)) for c in ((8, 4, 2, "push"), (1, 2, 1, "pull"))
    ]
    streams, rounds = [torch.cuda.Stream() for _ in range(2)], []
    for index in range(12):
        group.draw([60 - index, 5 * index], skew=index % 3)
        rounds.append(group.ranks)
    # Loading a kernel or allocating may wait for the GPU, so both are done before a rank waits.
    for rank, stream in enumerate(streams):
        with torch.cuda.stream(stream):
            torch.cuda._sleep(1)
            group.run_experts(rank)
    torch.cuda.synchronize()
    for index, group.ranks in enumerate(rounds):
        for rank, stream in enumerate(streams):
            with torch.cuda.stream(stream):
                torch.cuda._sleep(2_000_000 * (index % 4 == rank))
                dispatches[(rank + index) % 2](rank)
                torch.cuda._sleep(2_000_000 * (index % 4 == 2 + rank))
                group.run_experts(rank)
                combines[(rank + index // 3) % 2](rank)
    torch.cuda.synchronize()
    for group.ranks in rounds:
        assert [int(own.status) for own in group.ranks] == [0, 0]
        assert group.round_trip_is_right()


def test_a_missing_rank_is_named_and_zeroed_signals_mend_the_group(cache):
    group = Group(ep_shape(8, 64, 8, 2, 4), cache, timeout_ms=20)
    group.plan("ep_dispatch", topology="p2p")(1)
    group.plan("ep_combine", topology="p2p")(1)
    assert (int(group.ranks[1].status), int(group.ranks[1].received)) == (0b1101, 0)
    assert all((peer.origins == -1).all() for peer in group.peers)
    for peer in group.peers:
        peer.signals.zero_()
    round_trip(group, group.plan("ep_dispatch"), group.plan("ep_combine"))
    assert group.round_trip_is_right()


def test_barrier_numbers_may_wrap(cache):
    group = Group(ep_shape(8, 64, 8, 2, 4), cache, timeout_ms=1000)
    plans = group.plan("ep_dispatch"), group.plan("ep_combine")
    round_trip(group, *plans)
    for peer in group.peers:
        words = peer.signals.view(torch.int32)
        words[:4], words[72] = -3, -3  # ep_signals' `reached` and `barriers`
    group.draw([8] * 4)
    round_trip(group, *plans)
    assert group.round_trip_is_right()
    assert int(group.peers[0].signals.view(torch.int32)[72]) == 1


def test_refusals_name_the_cause(cache):
    group = Group(ep_shape(4, 64, 8, 2, 2), cache)
    dispatch = group.plan("ep_dispatch")
    with pytest.raises(ValueError, match="4 tokens: this plan takes 0 to 3"):
        group.plan("ep_dispatch", tokens=3)()
    group.draw([4, 5])
    with pytest.raises(ValueError, match="the group up to 4"):
        group.plan("ep_dispatch", tokens=8)()
    group.draw([4, 4])
    with pytest.raises(ValueError, match="ranks 0 to 1 of one group"):
        dispatch(1)
    group.ranks[1].expert_ids = None
    with pytest.raises(ValueError, match="expert_ids must be a device address"):
        dispatch()
    group.table.peers[1].rows += 8
    with pytest.raises(ValueError, match=r"peers\[1\].rows must be .* aligned to 16"):
        dispatch()
    group.table.scale_bytes = 6
    with pytest.raises(ValueError, match="scale_bytes must be a multiple of 4"):
        dispatch()
