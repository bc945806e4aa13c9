"""Tuned kernel configs for inference processes, over libgputune. See docs/applications/python.md.

Only `gputune.ops` imports torch. Tools for kernel authors are modules of their own, so that
importing this package stays cheap.
"""

from gputune.client import Client, Config, Job, Table
from gputune.errors import (
    Error,
    InvalidError,
    JobFailedError,
    LibraryNotFoundError,
    NoDaemonError,
    RefusedError,
    TimedOutError,
)
from gputune.plans import Plan, kernel_hash

__all__ = [
    "Client",
    "Config",
    "Error",
    "InvalidError",
    "Job",
    "JobFailedError",
    "LibraryNotFoundError",
    "NoDaemonError",
    "Plan",
    "RefusedError",
    "Table",
    "TimedOutError",
    "kernel_hash",
]
