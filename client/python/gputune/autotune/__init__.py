"""Captures, replays and serves `@triton.autotune` kernels. See docs/engines/autotune.md."""
