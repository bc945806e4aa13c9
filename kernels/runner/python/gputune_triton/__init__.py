"""Runners for Triton kernels and torch callables. Only `moe` knows of any engine."""
