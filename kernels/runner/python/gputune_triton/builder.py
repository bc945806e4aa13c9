"""Compiles Triton kernels into the cache, without a GPU and in child processes.

Some configs crash the compiler or keep it busy for minutes, and only the child pays for that.
"""

import contextlib
import hashlib
import os
import resource
import signal
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NoReturn

import triton
from triton.backends.compiler import GPUTarget

from gputune_triton.calls import KernelCall
from gputune_triton.device import Device
from gputune_triton.protocol import Failure, describe

# Processor time, so that a busy machine or a stopped worker does not spoil a config.
COMPILE_LIMIT_S = 40
TOO_LARGE = "needs "  # starts the outcome of a kernel that compiled, but does not fit


def use_daemon_cache() -> Path:
    """Makes Triton keep its cache with the daemon's, as every runner process must agree on it."""
    if shared := os.environ.get("GPUTUNE_CACHE_DIR"):
        os.environ["TRITON_CACHE_DIR"] = os.path.join(shared, "triton")
    # Line tables take time to make and change no instruction.
    os.environ.setdefault("TRITON_DISABLE_LINE_INFO", "1")
    os.environ.setdefault("TRITON_STORE_BINARY_ONLY", "1")
    return Path(os.environ.get("TRITON_CACHE_DIR") or Path.home() / ".triton/cache")


def toolchain() -> str:
    import torch

    return f"Triton {triton.__version__}, CUDA {torch.version.cuda}"


class AbsentDriver:
    """Answers what Triton asks of a driver before it compiles."""

    def __init__(self, device: Device) -> None:
        self._target = GPUTarget("cuda", device.capability, 32)

    def get_current_target(self) -> Any:
        return self._target

    def get_current_device(self) -> int:
        return 0

    def get_current_stream(self, device: int) -> int:
        return 0


class TorchBlocker:
    """Triton 3.6 imports torch if it can, only to recognise its tensors, which takes longer than
    compiling. Later releases read `sys.modules` instead, so no placeholder may go there."""

    def find_spec(self, name: str, path: object = None, target: object = None) -> None:
        if name == "torch":
            raise ModuleNotFoundError("torch is not loaded for compiling", name=name)


def _warm_up_compiler(device: Device) -> str:
    """Does once what every child would repeat. Returns the compiler's own hash."""
    from triton.compiler import compiler

    # The function that hashes Triton's libraries has moved between releases.
    key = getattr(triton.runtime.cache, "triton_key", None) or compiler.triton_key
    return str(key() + compiler.make_backend(AbsentDriver(device).get_current_target()).hash())


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def _build_launch_stub(compiled: Any, claims: Path) -> None:
    """Triton 3.6 makes one with a C compiler for each signature, so only the first child to meet a
    signature does this. If it fails, the real launch tries again and reports why."""
    from triton.backends.nvidia import driver

    if not hasattr(driver, "make_launcher"):
        return  # later releases have one launcher for all kernels
    with contextlib.suppress(Exception):
        (claims / f"{_digest(repr(compiled.src.signature))}.stub").touch(exist_ok=False)
        driver.CudaLauncher(compiled.src, compiled.metadata)


class Builder:
    """Each call's outcome is a file that all runners share: empty, or the reason it cannot run."""

    def __init__(self, device: Device) -> None:
        self._device = device
        self._outcomes = use_daemon_cache() / "outcomes"
        self._outcomes.mkdir(parents=True, exist_ok=True)
        self._compiler = _warm_up_compiler(device)
        self._children: dict[Path, int] = {}

    def running(self) -> int:
        """How many children are still compiling."""
        peek = os.WEXITED | os.WNOHANG | os.WNOWAIT
        return sum(not os.waitid(os.P_PID, child, peek) for child in self._children.values())

    def start(self, calls: Iterable[KernelCall], niceness: int = 0) -> list[Path]:
        """Begins to compile those that are new, all at once."""
        outcomes = []
        for call in calls:
            outcome = self._outcomes / _digest(self._compiler + call.identity())
            outcomes.append(outcome)
            if outcome not in self._children and not outcome.exists():
                self._children[outcome] = os.fork() or self._compile_and_exit(
                    call, outcome, niceness
                )
        return outcomes

    def build(self, calls: Iterable[KernelCall]) -> None:
        """Returns once all can be loaded from the cache."""
        problems = [self._finish(outcome) for outcome in dict.fromkeys(self.start(calls))]
        if any(problems):
            raise Failure("compile", next(filter(None, problems)))

    def require(self, calls: Iterable[KernelCall], what: str) -> None:
        """Builds what must compile anywhere, so that a broken toolchain is not held against each
        config in turn. A GPU with too little shared memory is no such fault."""
        problems = [self._finish(outcome) for outcome in dict.fromkeys(self.start(calls))]
        for problem in problems:
            if problem and not problem.startswith(TOO_LARGE):
                raise Failure(
                    "error",
                    f"the toolchain is broken: Triton {triton.__version__} in {sys.executable} "
                    f"cannot compile even {what}: {problem}",
                )

    def _finish(self, outcome: Path) -> str:
        child = self._children.pop(outcome, None)
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) if child else 0
        if status == -signal.SIGPROF:
            return f"compiling took more than {COMPILE_LIMIT_S} s"
        if status < 0:
            return f"the compiler crashed with {signal.Signals(-status).name}"
        if status > 0:
            return self._take_error(outcome, child) or f"the compiler ended with status {status}"
        return outcome.read_text()

    @staticmethod
    def _draft(outcome: Path, child: int | None) -> Path:
        return outcome.with_suffix(f".{child}")

    def _take_error(self, outcome: Path, child: int | None) -> str:
        """An error is not kept for later jobs: its cause, such as a full disk, may pass."""
        draft = self._draft(outcome, child)
        message = draft.read_text() if draft.exists() else ""
        draft.unlink(missing_ok=True)
        return message

    def _compile_and_exit(self, call: KernelCall, outcome: Path, niceness: int) -> NoReturn:
        draft, status = self._draft(outcome, os.getpid()), 1
        try:
            os.nice(niceness)
            draft.write_text(self._compile(call))
            draft.rename(outcome)
            status = 0
        except Exception as error:
            draft.write_text(describe(error))
        finally:
            os._exit(status)

    def _compile(self, call: KernelCall) -> str:
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        signal.setitimer(signal.ITIMER_PROF, COMPILE_LIMIT_S)
        # A failing pass prints the whole module, which would drown the job's log.
        os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
        sys.meta_path.insert(0, TorchBlocker())
        triton.runtime.driver.set_active(AbsentDriver(self._device))
        compiled = call.compile()
        needed, limit = compiled.metadata.shared, self._device.shared_bytes
        if needed > limit:
            return (
                f"{TOO_LARGE}{needed} bytes of shared memory, and {self._device.arch} has {limit}"
            )
        _build_launch_stub(compiled, self._outcomes)
        return ""
