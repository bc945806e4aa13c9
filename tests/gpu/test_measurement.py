"""The duel on real noise, and the runner over many configs. Use -s to see the figures."""

import itertools
import json
import re
import statistics
import subprocess
from collections import Counter
from pathlib import Path

import pytest
from cuda_runner import BUILD, Runner, compile_all, moe_config, moe_shape, tiles

pytestmark = pytest.mark.usefixtures("idle_gpu")

SHAPE = moe_shape(64, 8, 2, 4096, 1024)
SMALL_SHAPE = moe_shape(16, 4, 2, 256, 256)
DUELS = 200
MIB = 2**20

# Two programs each: more in all than the 128 that the runner keeps loaded.
TILES = list(itertools.product([16, 32, 48, 64, 96, 128], [32, 64, 128], [64, 128], [1, 2]))


def duel(runner, regime, sides, count):
    """How many duels ended in which way, and all their samples."""
    ends, samples = Counter(), []
    pipes = dict(stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
    command = [BUILD / "tests/bin/duel-judge", str(count), regime]
    with subprocess.Popen(command, **pipes) as judge:
        for word, *order in map(str.split, judge.stdout):
            if word == "measure":
                reply = runner.must("measure", configs=[sides[int(side)] for side in order])
                samples += reply["time_us"]
                print(json.dumps(reply), file=judge.stdin, flush=True)
            else:
                ends[word] += 1
    assert judge.returncode == 0
    return ends, samples


@pytest.mark.parametrize("regime", ["rested", "sustained"])
def test_a_config_never_replaces_itself(gpu, cache, regime):
    slow = moe_config(tiles("mma", 128, 64, 64))
    with Runner(cache) as runner:
        runner.hello()
        config = runner.must("prepare", shape=SHAPE, regime=regime)["default"]
        runner.must("check", config=config)
        runner.must("check", config=slow)
        ends, samples = duel(runner, regime, [config, config], DUELS)
        control, _ = duel(runner, regime, [slow, config], 1)
    mean = statistics.mean(samples)
    variation = statistics.stdev(samples) / mean
    print(f"\n{gpu['target']}, {regime}: {dict(ends)}, {mean:.1f} us, variation {variation:.2%}")
    assert ends == {"lost": DUELS}
    assert control == {"won": 1}


def test_a_heavy_shape_gets_a_verdict(gpu, cache):
    """Its kernels lower the clock in every sample."""
    with Runner(cache) as runner:
        runner.hello()
        shape = moe_shape(1024, 8, 2, 4096, 7168)
        config = runner.must("prepare", shape=shape, regime="rested")["default"]
        runner.must("check", config=config)
        ends, _ = duel(runner, "rested", [config, config], 5)
    assert ends == {"lost": 5}


def memory_in_use(runner):
    """Bytes of the runner's on the host, and of anybody's on the GPUs."""
    status = Path(f"/proc/{runner.process.pid}/status").read_text()
    query = ["nvidia-smi", "--query-gpu=memory.used", "--format=csv,noheader,nounits"]
    device_mib = subprocess.run(query, capture_output=True, check=True, timeout=60).stdout.split()
    return int(re.search(r"RssAnon:\s*(\d+)", status)[1]) * 1024, sum(map(int, device_mib)) * MIB


def configs_of_pass(number):
    """New configs for each pass, whose programs have all been unloaded since the last."""
    return [moe_config(tiles("solo", *tile, smem_kb=227 - number)) for tile in TILES]


def test_the_runners_memory_does_not_grow_with_the_configs(gpu, cache):
    if not gpu["arch"].startswith("sm_90"):
        pytest.skip("these configs need Hopper")
    compile_all(cache, gpu["arch"], [(SMALL_SHAPE, config) for config in configs_of_pass(0)])
    used = []
    with Runner(cache) as runner:
        runner.hello()
        runner.must("prepare", shape=SMALL_SHAPE, regime="rested")
        for number in range(8):
            for config in configs_of_pass(number):
                runner.must("check", config=config)
                runner.must("measure", configs=[config])
            if number in (1, 7):
                used.append(memory_in_use(runner))
    print(f"\nMiB on host and GPU: {[[round(n / MIB, 1) for n in pair] for pair in used]}")
    for before, after in zip(*used, strict=True):
        assert after - before <= 4 * MIB
