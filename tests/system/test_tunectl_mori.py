"""MORI's tables, in and out."""

import binding  # noqa: F401
import pytest
from harness import Gpu
from library_harness import skip_if_sanitized
from tables import load_all, save, standin_program
from tunectl_harness import Tunectl

import gputune

NAME = "gfx942_mi300x_IntraNode_ep2_dispatch.json"
EXPORT = ("export", "--format", "mori", "out")
HEAD = {"version": "1.0", "gpu_arch": "gfx942", "gpu_model": "mi300x", "kernel_type": "IntraNode"}


@pytest.fixture
def ctl(node):
    return Tunectl(node.start())


def rule(tokens, blocks, bandwidth, **more):
    key = {"dtype": "bf16", "num_tokens": tokens, "hidden_dim": 7168}
    launch = {"block_num": blocks, "rdma_block_num": 0, "warp_per_block": 8}
    return key | launch | {"bandwidth_gbps": bandwidth} | more


def table(*rules):
    return HEAD | {"ep_size": 2, "phase": "dispatch", "rules": list(rules)}


def lookup(tokens, *axes, op="mori_dispatch", hidden=7168):
    return ("get", op, f"num_tokens={tokens}", f"hidden_dim={hidden}", "ep_size=2", *axes)


def blocks(ctl, *words, **more):
    return ctl.json(*lookup(*words, **more))["config"]["block_num"]


def test_every_sample_comes_back(ctl, tables_of):
    ctl.run("import", tables_of("mori"))
    for _ in range(2):
        ctl.run(*EXPORT)
        assert load_all(ctl.cwd / "out") == load_all(tables_of("mori"))


def test_every_rule_of_the_current_samples_is_served(ctl, tables_of, node):
    ctl.run("import", tables_of("mori"))
    for content in load_all(tables_of("mori")).values():
        for each in content.get("rules", []):
            axes = ("dtype", "num_tokens", "hidden_dim", "zero_copy", "quant_type", "topk")
            shape = {name: each[name] for name in axes if name in each}
            shape |= {name: content[name] for name in ("kernel_type", "ep_size")}
            target = f"AMD Instinct {content['gpu_model'].upper()}"
            winner = node.call("get", op=f"mori_{content['phase']}", shape=shape, target=target)
            assert winner["match"] == "exact"
            assert winner["config"].items() <= each.items()


def test_lookup_is_exact_but_for_a_clamped_ceiling_on_tokens(ctl):
    rules = [rule(512, 3, 1), rule(64, 2, 1), rule(64, 9, 1, dtype="fp4")]
    ctl.run("import", save(ctl.cwd / NAME, table(*rules)))
    assert [blocks(ctl, tokens) for tokens in (1, 64, 65, 512, 99999)] == [2, 2, 3, 3, 3]
    assert blocks(ctl, 64, "dtype=fp4") == 9
    ctl.error(*lookup(64, "dtype=fp8"), status=3)
    ctl.error(*lookup(64, hidden=4096), status=3)
    assert ctl.json(*lookup(64))["target"] == "AMD Instinct MI300X"


def test_a_rule_without_top_k_holds_for_any(ctl):
    ctl.run("import", save(ctl.cwd / NAME, table(rule(64, 2, 1), rule(64, 3, 1, topk=6))))
    assert [blocks(ctl, 64, f"topk={topk}") for topk in (0, 6, 8)] == [2, 3, 2]
    assert "MORI_EP_LAUNCH_CONFIG_MODE=AUTO" in ctl.text(*EXPORT)


def test_a_lookup_takes_a_rule_without_top_k_until_there_is_its_own(ctl, node):
    skip_if_sanitized()
    ctl.run("import", save(ctl.cwd / NAME, table(rule(64, 2, 1), rule(64, 3, 1, topk=6))))
    client = gputune.Client(node.socket)

    def bind(topk, hidden=7168):
        shape = {"hidden_dim": hidden, "ep_size": 2, "topk": topk}
        return client.bind("mori_dispatch", shape, target="AMD Instinct MI300X")

    tables = [bind(topk) for topk in (0, 6, 8)]
    assert [bound.lookup(64)["block_num"] for bound in tables] == [2, 3, 2]
    assert tables[2].explain(64) == ""
    assert bind(8, hidden=4096).lookup(64) is None
    ctl.run("import", save(ctl.cwd / NAME, table(rule(64, 4, 1, topk=8))))
    assert [bound.lookup(64)["block_num"] for bound in tables] == [2, 3, 4]


def test_the_early_form_holds_both_phases(ctl):
    early = HEAD | {"ep_size": 2, "quant_type": "fp8_direct_cast"}
    early["dispatch_rules"] = [rule(64, 1, 5)]
    early["combine_rules"] = [rule(64, 2, 5), rule(64, 3, 5, zero_copy=True)]
    ctl.run("import", save(ctl.cwd / "renamed.json", early))
    cast = "quant_type=fp8_direct_cast"
    assert blocks(ctl, 64) == 1
    assert blocks(ctl, 64, cast, op="mori_combine") == 2
    assert blocks(ctl, 64, cast, "zero_copy=true", op="mori_combine") == 3
    ctl.run(*EXPORT)
    assert load_all(ctl.cwd / "out") == {"gfx942_mi300x_IntraNode_ep2_fp8cast.json": early}


def test_the_higher_bandwidth_stays(ctl):
    ctl.run("import", save(ctl.cwd / NAME, table(rule(1, 1, 5), rule(2, 1, 5), rule(3, 1, 5))))
    later = table(rule(1, 2, 4.9), rule(2, 2, 5), rule(3, 2, 5.1), rule(4, 2, 0.1))
    assert ctl.json("import", save(ctl.cwd / "b.json", later))["files"][0]["outranked"] == 2
    assert [blocks(ctl, tokens) for tokens in (1, 2, 3, 4)] == [1, 1, 2, 2]


def test_export_merges_by_the_same_rule(ctl):
    ours = [rule(1, 1, 5), rule(2, 1, 5), rule(3, 1, 5), rule(5, 1, 5)]
    theirs = [rule(1, 2, 4), rule(2, 2, 5), rule(3, 2, 6, latency_us=None), rule(4, 2, 1)]
    ctl.run("import", save(ctl.cwd / NAME, table(*ours)))
    save(ctl.cwd / "out" / NAME, table(*theirs) | {"note": "kept"})
    ctl.run(*EXPORT)
    merged = table(ours[0], *theirs[1:], ours[3]) | {"note": "kept"}
    assert load_all(ctl.cwd / "out") == {NAME: merged}


def test_a_file_that_cannot_be_read_is_never_overwritten(ctl):
    ctl.run("import", save(ctl.cwd / NAME, table(rule(1, 1, 5))))
    foreign = [table() | {"version": "2.0"}, table() | {"ep_size": 4}, table({"dtype": "bf16"})]
    for content in [*foreign, "text"]:
        before = save(ctl.cwd / "out" / NAME, content).read_bytes()
        assert "left as it is" in ctl.error(*EXPORT, "--force", status=1)
        assert (ctl.cwd / "out" / NAME).read_bytes() == before


def test_a_file_of_several_requests_goes_in_whole_or_not_at_all(ctl):
    rules = [rule(tokens, 1, 5) for tokens in range(1, 4001)]
    path = save(ctl.cwd / NAME, table(*rules, rule(1, 1, 5, dtype="fp3")), indent=0)
    line = path.read_text().splitlines().index('"dtype": "fp3",')
    assert f"{NAME}: line {line}: dtype=fp3" in ctl.error("import", path)
    assert ctl.json("list") == []
    ctl.run("import", save(path, table(*rules)))
    ctl.run(*EXPORT)
    assert load_all(ctl.cwd / "out") == {NAME: table(*rules)}


def test_winners_of_a_supplied_runner_become_rules(node):
    target = "AMD Instinct MI300X"
    node.set_gpus(Gpu("GPU-0", target), Gpu("GPU-1", target))
    launch = {"block_num": 64, "rdma_block_num": 0, "warp_per_block": 8}
    runner = standin_program(node, "gputune-mori-runner")
    runner.script(target=target, default=launch, best=launch)
    ctl = Tunectl(node.start())
    ctl.run("import", save(ctl.cwd / NAME, table(rule(64, 32, 999), rule(128, 32, 5))))
    ctl.run("tune", *lookup(64)[1:], "--trials", "5", "--wait")
    ctl.run(*EXPORT)
    tuned = {"dtype": "bf16", "num_tokens": 64, "hidden_dim": 7168, "latency_us": 100} | launch
    tuned["bandwidth_gbps"] = 2.32
    assert load_all(ctl.cwd / "out") == {NAME: table(tuned, rule(128, 32, 5))}
