"""Shapes and configs of gemm_add, for tests and the benchmark."""

DTYPES = ("bf16", "fp16", "int8")

# batch, m, n, k: the products that Intel's Triton benchmarks track.
BENCHMARK_SIZES = [
    *((1, size, size, size) for size in (1024, 2048, 4096, 8192)),
    (1, 1, 13824, 5120),
    (1, 4, 12288, 4096),
    (1, 512, 8192, 8192),
    (1, 512, 32768, 8192),
    (1, 512, 8192, 32768),
    (1, 1024, 8192, 16384),
    (1, 1024, 8192, 28672),
    (1, 3072, 3072, 4096),
    (1, 4096, 8192, 16384),
    (1, 8192, 1024, 16384),
    (1, 8192, 4096, 16384),
    (1, 16384, 8192, 1024),
    (1, 16384, 8192, 4096),
    (1, 16384, 1024, 8192),
    (1, 16384, 4096, 8192),
    (4, 32768, 4096, 128),
    (4, 32768, 128, 4096),
    (32, 4096, 128, 4096),
    (4096, 8, 16384, 128),
    (4096, 8, 128, 16384),
]


def gemm_shape(batch, m, n, k, dtype="bf16"):
    return dict(batch=batch, m=m, n=n, k=k, dtype=dtype)


def gemm_config(kernel, block_m, block_n, slabs=1, cluster=(1, 1), **others):
    return {
        "kernel": kernel,
        "block_m": block_m,
        "block_n": block_n,
        "block_k_bytes": 128 * slabs,
        "cluster_m": cluster[0],
        "cluster_n": cluster[1],
        "stages": 32,
        "group": 8,
        "split_k": 1,
        "prefetch": 0,
        "evict_first": "none",
        "persistent": True,
        "heuristic": 1,
    } | others


def cublaslt_config(heuristic):
    return gemm_config("cublaslt", 128, 128, heuristic=heuristic)


# Between them, these take every compile-time branch of both kernels.
HOPPER_CONFIGS = {
    "large": gemm_config("wgmma", 128, 256, 1, (2, 1), prefetch=3, evict_first="both"),
    "odd_pieces": gemm_config("wgmma", 128, 224, 1, (2, 2), group=3, prefetch=32),
    "two_layers": gemm_config("wgmma", 256, 160, 1, (1, 2), group=1, stages=2),
    "three_warpgroups": gemm_config("wgmma", 192, 192, 1, (2, 1), prefetch=1),
    "one_warpgroup": gemm_config("wgmma", 64, 256, evict_first="c", persistent=False),
    "split": gemm_config("wgmma", 128, 128, 2, (1, 4), split_k=3, prefetch=3),
    "skinny": gemm_config("skinny", 16, 128, 2, stages=3),
    "skinny_split": gemm_config("skinny", 32, 256, split_k=8),
    "skinny_cluster": gemm_config("skinny", 64, 64, 4, (2, 1), group=2),
}
PORTABLE_CONFIGS = {
    "mma": gemm_config("mma", 128, 128, group=3),
    "mma_wide": gemm_config("mma", 64, 256, stages=2),
    "mma_split": gemm_config("mma", 16, 64, 2, split_k=4, stages=3),
}
