"""Converts Kernel Tuner's and KTT's T1 files into manifests. See docs/authors/cuda.md."""

from gputune.t1.convert import Conversion, convert

__all__ = ["Conversion", "convert"]
