"""Talks to gputune-cuda-runner, and names fused_moe's configs for tests and benchmarks."""

import fcntl
import hashlib
import json
import os
import struct
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).parents[2]
BUILD = Path(os.environ.get("GPUTUNE_BUILD", ROOT / "build")).resolve()
PROGRAM = BUILD / "bin/gputune-cuda-runner"
HGMMA_OPCODE = 0x9F0


class Runner:
    def __init__(self, cache, wrapper=(), folder=None, program=PROGRAM):
        self.process = subprocess.Popen(
            [*wrapper, program],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            cwd=folder,
            env={**os.environ, "GPUTUNE_CACHE_DIR": str(cache)},
        )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        try:
            self.process.communicate(timeout=60)
        finally:
            self.process.kill()

    def ask(self, do, **fields):
        self.process.stdin.write(json.dumps({"do": do, **fields}) + "\n")
        self.process.stdin.flush()
        return json.loads(self.process.stdout.readline())

    def must(self, do, **fields):
        reply = self.ask(do, **fields)
        assert reply["ok"], f"{do} {fields}: {reply['why']}: {reply['message']}"
        return reply

    def hello(self, op="fused_moe"):
        return self.must("hello", protocol=1, op=op)


def compile_all(cache, arch, pairs, op="fused_moe"):
    """Compiles (shape, config) pairs on all cores, and returns their replies."""

    locks = Path(f"{cache}-locks")
    locks.mkdir(exist_ok=True)

    def compile_one(pair):
        # Tests in other processes often want the same kernel, and then find it in the cache.
        with open(locks / hashlib.sha256(repr(pair).encode()).hexdigest(), "w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            with Runner(cache) as runner:
                return runner.ask("compile", op=op, arch=arch, shape=pair[0], config=pair[1])

    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        return list(pool.map(compile_one, pairs))


def failures(runner, shape, configs):
    runner.must("prepare", shape=shape)
    replies = {name: runner.ask("check", config=config) for name, config in configs.items()}
    return {name: reply["message"] for name, reply in replies.items() if not reply["ok"]}


def opcodes(cubin):
    """The low twelve bits of each 16-byte instruction in a cubin's code sections."""
    data = cubin.read_bytes()
    (table,) = struct.unpack_from("<Q", data, 0x28)
    (count,) = struct.unpack_from("<H", data, 0x3C)
    for index in range(count):
        _, _, flags, _, start, size = struct.unpack_from("<IIQQQQ", data, table + 64 * index)
        if flags & 4:
            yield from (low & 0xFFF for (low,) in struct.iter_unpack("<H14x", data[start:][:size]))


def moe_shape(tokens, experts, topk, hidden, intermediate, dtype="bf16", **axes):
    return dict(
        tokens=tokens,
        experts=experts,
        topk=topk,
        hidden=hidden,
        intermediate=intermediate,
        dtype=dtype,
        **axes,
    )


def tiles(kernel, block_m, block_n, block_k, cluster=1, smem_kb=227, balance=False, tma=False):
    return dict(
        kernel=kernel,
        block_m=block_m,
        block_n=block_n,
        block_k=block_k,
        cluster=cluster,
        smem_kb=smem_kb,
        balance=balance,
        tma_tokens=tma,
    )


def moe_config(up, down=None, overlap=True, adds=True):
    config = {f"up_{name}": value for name, value in up.items()}
    config |= {f"down_{name}": value for name, value in (down or up).items()}
    return config | {"overlap": overlap, "down_adds": adds}


def as_text(fields):
    return " ".join(f"{name}={str(value).lower()}" for name, value in fields.items())


# Between them, these take every compile-time branch of both kernels.
HOPPER_CONFIGS = {
    "solo_half_tile": moe_config(tiles("solo", 16, 32, 256, balance=True)),
    "solo": moe_config(tiles("solo", 48, 64, 128, smem_kb=112), overlap=False, adds=False),
    "solo_cluster": moe_config(tiles("solo", 96, 128, 64, cluster=2, balance=True)),
    "team": moe_config(tiles("team", 256, 128, 64)),
    "team_cluster": moe_config(tiles("team", 176, 256, 64, cluster=2), overlap=False),
    "pingpong": moe_config(tiles("pingpong", 32, 64, 64, balance=True)),
    "pingpong_cluster": moe_config(tiles("pingpong", 192, 128, 64, cluster=2)),
    "solo_tma": moe_config(tiles("solo", 16, 32, 512, tma=True), overlap=False),
    "team_tma": moe_config(tiles("team", 144, 256, 64, cluster=2, tma=True)),
    "pingpong_tma": moe_config(tiles("pingpong", 96, 128, 128, tma=True), adds=False),
    "on_chip": moe_config(tiles("on_chip", 16, 256, 64), overlap=False),
    "mixed": moe_config(tiles("mma", 32, 128, 64), tiles("solo", 16, 32, 64, cluster=2)),
}
GEMV_CONFIGS = {
    "gemv": moe_config(
        tiles("gemv", 16, 128, 256), tiles("gemv", 16, 256, 128), overlap=False, adds=False
    ),
    "gemv_one_launch": moe_config(
        tiles("gemv", 16, 64, 128), tiles("gemv", 16, 128, 128), adds=False
    ),
    "gemv_shallow": moe_config(tiles("gemv", 16, 32, 64), overlap=False, adds=False),
}
# The first four quantise in a gated layer's epilogue, and the fourth and fifth in an ungated one's.
FP8_CONFIGS = {
    "team_short": moe_config(tiles("team", 16, 256, 128, balance=True)),
    "team": moe_config(tiles("team", 160, 256, 64), tiles("team", 144, 256, 64, tma=True)),
    "team_cluster": moe_config(tiles("team", 48, 256, 64, cluster=2, tma=True), overlap=False),
    "split": moe_config(tiles("split", 128, 256, 64), tiles("split", 128, 256, 64, 2, tma=True)),
    "team_one_layer": moe_config(tiles("team", 144, 128, 64), adds=False),
    "solo_pingpong": moe_config(tiles("solo", 16, 32, 256), tiles("pingpong", 32, 128, 128)),
} | GEMV_CONFIGS
FOUR_BIT_CONFIGS = {
    "team_resident": moe_config(tiles("team", 16, 256, 128, smem_kb=112, balance=True)),
    "team_resident_tall": moe_config(
        tiles("team", 48, 256, 128, smem_kb=112), tiles("team", 32, 256, 128, smem_kb=112, tma=True)
    ),
    # The producer's warps take turns on rings of fewer stages than warps, and at every depth.
    "turns_two_stages": moe_config(
        tiles("team", 16, 256, 256, smem_kb=112), tiles("team", 32, 256, 64, smem_kb=72), adds=False
    ),
    "turns_three_stages": moe_config(
        tiles("pingpong", 32, 64, 512, smem_kb=163), tiles("team", 16, 256, 128, smem_kb=72), False
    ),
    "team": moe_config(tiles("team", 144, 256, 64), tiles("team", 128, 256, 128, tma=True)),
    "solo": moe_config(tiles("solo", 32, 64, 256, smem_kb=112, tma=True), overlap=False),
    "pingpong": moe_config(
        tiles("team", 192, 128, 128), tiles("pingpong", 48, 128, 64), adds=False
    ),
} | GEMV_CONFIGS
PORTABLE_CONFIGS = GEMV_CONFIGS | {
    "mma_small": moe_config(tiles("mma", 16, 64, 128, smem_kb=72, balance=True)),
    "mma": moe_config(tiles("mma", 128, 128, 64, smem_kb=112), overlap=False),
    "mma_wide": moe_config(tiles("mma", 48, 256, 64)),
}
