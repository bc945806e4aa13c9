"""Names attention's shapes and configs for tests and benchmarks."""


def attention_shape(batch, heads, seq, head_dim, causal, dtype="fp16", kv_seq=0, kv_heads=0):
    return dict(
        batch=batch,
        heads=heads,
        seq=seq,
        head_dim=head_dim,
        causal=causal,
        dtype=dtype,
        kv_seq=kv_seq,
        kv_heads=kv_heads,
    )


def wgmma(block_m, block_n, stages, **changes):
    return (
        dict(
            kernel="wgmma",
            block_m=block_m,
            block_n=block_n,
            stages=stages,
            query_stages=2,
            cluster=1,
            overlap=True,
            pingpong=True,
            query_registers=False,
            order="tapered",
        )
        | changes
    )


def mma(block_m, block_n, stages, **changes):
    plain = dict(kernel="mma", query_stages=1, overlap=False, pingpong=False)
    return wgmma(block_m, block_n, stages, **plain | changes)


# By head_dim. Between them, these take every compile-time branch of both kernels, and every order.
HOPPER_CONFIGS = {
    64: {
        "one": wgmma(64, 256, 3, overlap=False, pingpong=False, order="heads"),
        "two": wgmma(128, 176, 4, query_registers=True, cluster=2, order="longest"),
        "three": wgmma(192, 128, 8, query_stages=3),
        "four": wgmma(256, 64, 7, query_stages=4, pingpong=False, order="paired"),
        "four_in_turn": wgmma(256, 32, 3, overlap=False, cluster=2),
    },
    128: {
        "one": wgmma(64, 48, 3, pingpong=False, cluster=2, order="paired"),
        "two": wgmma(128, 128, 5, query_registers=True, cluster=2),
        "two_deep": wgmma(128, 128, 4, query_stages=3, order="paired"),
        "three": wgmma(192, 64, 8, order="longest"),
        "three_in_turn": wgmma(192, 128, 4, overlap=False, order="heads"),
    },
}
PORTABLE_CONFIGS = {
    64: {"mma": mma(128, 128, 2), "mma_small": mma(64, 48, 4, order="heads")},
    128: {"mma": mma(128, 64, 2, order="longest"), "mma_small": mma(64, 32, 3, order="paired")},
}
