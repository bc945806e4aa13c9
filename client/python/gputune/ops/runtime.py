"""What the torch ops share: the client, plans by bucket and config, and registration."""

import bisect
import functools
import os
import warnings
from collections.abc import Callable, Collection, Mapping
from concurrent.futures import ThreadPoolExecutor

import torch

from gputune._text import Fields, fields_text
from gputune.client import Client
from gputune.errors import InvalidError
from gputune.plans import Arguments, Plan, kernel_hash

DTYPES = {torch.bfloat16: "bf16", torch.float16: "fp16"}

_LIBRARY = torch.library.Library("gputune", "FRAGMENT")
_client: Client | None = None


def client() -> Client:
    """The one that the ops look their configs up in."""
    global _client
    if _client is None:
        _client = Client()
    return _client


def use(chosen: Client) -> None:
    """Makes the ops use another client, such as one with `tune_misses`."""
    global _client
    _client = chosen
    tuned_op.cache_clear()


def make_plan(
    op: str,
    shape: Fields,
    config: Fields | None,
    device: torch.device,
    cache_dir: str | os.PathLike[str] | None = None,
) -> Plan:
    with torch.cuda.device(device):
        if not torch.cuda.is_current_stream_capturing():
            torch.cuda.current_stream().query()  # gives a new thread its context
        return Plan(op, shape, config, cache_dir)


def launch(
    plan: Plan, arguments: Arguments, device: torch.device, workspace: torch.Tensor | None = None
) -> None:
    """On the current stream. torch's allocator keeps streams and graphs off the workspace."""
    if workspace is None:
        workspace = torch.empty(plan.workspace_bytes, dtype=torch.uint8, device=device)
    elif workspace.device != device or not workspace.is_contiguous():
        raise InvalidError(f"the workspace must be contiguous, and on {device}")
    stream = torch.cuda.current_stream(device).cuda_stream
    plan.launch(arguments, workspace.data_ptr(), workspace.nbytes, stream)


class TunedOp:
    """An op on one GPU, with every axis fixed but the bucket axis."""

    def __init__(
        self, op: str, bucket_axis: str, device: torch.device, axes: Mapping[str, object]
    ) -> None:
        self._op, self._bucket_axis, self._device, self._axes = op, bucket_axis, device, axes
        self._cache_dir = client().cache_dir
        self._plans: dict[tuple[int, object], Plan] = {}
        self._held_sizes: list[int] = []
        self._held_plans: list[Plan] = []
        self._last_held: Fields | None = None
        shape = {**axes, "kernel": kernel_hash(op)}
        self.table = client().bind(op, shape, torch.cuda.get_device_name(device))

    def hold(self, configs: Mapping[int, Fields | None], cache_dir: str | None = None) -> None:
        """Loads a plan for each size, and runs those from now on, with no lookups.

        None is the default config. Values above the largest size take its config.
        """
        self._cache_dir = cache_dir or self._cache_dir
        sizes = sorted(configs)
        with ThreadPoolExecutor() as compilers:
            plans = list(compilers.map(lambda size: self._plan_for(size, configs[size]), sizes))
        self._held_sizes, self._held_plans, self._last_held = sizes, plans, configs[sizes[-1]]

    def _plan_for(self, most: int, config: Fields | None) -> Plan:
        key = most, fields_text(config or "")
        return self._plans.get(key) or self._plans.setdefault(key, self._make(most, config))

    def plan(self, value: int) -> Plan:
        """For the present winner, or else the default. It may take more than `value`."""
        if (index := bisect.bisect_left(self._held_sizes, value)) < len(self._held_plans):
            return self._held_plans[index]
        # Powers of two bound both the number of plans and the workspace that goes unused.
        most = 1 << (value - 1).bit_length()
        if self._held_plans:
            return self._plan_for(most, self._last_held)
        config = self.table.lookup(value)
        if config is not None and value <= config.bucket < most:
            most = config.bucket
        key = most, b"" if config is None else config.key
        return self._plans.get(key) or self._plans.setdefault(key, self._make(most, config))

    def _make(self, most: int, config: Fields | None) -> Plan:
        shape = {**self._axes, self._bucket_axis: most}
        try:
            return make_plan(self._op, shape, config, self._device, self._cache_dir)
        except InvalidError as cause:
            if config is None:
                raise
            message = f"{self._op} {shape} runs its default, as the winner is not valid: {cause}"
            warnings.warn(message, RuntimeWarning, stacklevel=2)
            return self._make(most, None)


@functools.cache
def tuned_op(op: str, bucket_axis: str, device: torch.device, **axes: object) -> TunedOp:
    if device.type != "cuda":
        raise InvalidError(f"{op} needs CUDA tensors, and these are on {device}")
    return TunedOp(op, bucket_axis, device, axes)


def register(schema: str, run: Callable[..., object], fake: Callable[..., object]) -> None:
    """Defines torch.ops.gputune.NAME. `fake` checks the tensors and makes the empty output."""
    name = _LIBRARY.define(schema)
    _LIBRARY.impl(name, run, "CompositeExplicitAutograd")
    torch.library.register_fake(f"gputune::{name}", fake, lib=_LIBRARY)


def require(
    name: str, tensor: torch.Tensor, sizes: tuple[int, ...], layout: str, device: torch.device
) -> None:
    if tensor.shape != sizes:
        raise InvalidError(f"{name} must be {layout} = {list(sizes)}, not {list(tensor.shape)}")
    if tensor.device != device:
        raise InvalidError(f"{name} is on {tensor.device}; all tensors must be on {device}")


def require_choice(name: str, value: object, known: Collection[object]) -> None:
    if value not in known:
        raise InvalidError(f"{name} must be one of {', '.join(map(str, known))}, not {value!r}")


def require_dense(
    name: str,
    tensor: torch.Tensor | None,
    sizes: tuple[int, ...],
    dtype: torch.dtype,
    like: torch.Tensor,
) -> None:
    """Engines differ in the axes of length one that they keep, so those do not count."""
    if tensor is None:
        raise InvalidError(f"this layer needs {name}")
    if [n for n in tensor.shape if n != 1] != [n for n in sizes if n != 1] or tensor.dtype != dtype:
        raise InvalidError(
            f"{name} must be {list(sizes)} in {dtype}, not {list(tensor.shape)} in {tensor.dtype}"
        )
    if tensor.device != like.device or not tensor.is_contiguous():
        raise InvalidError(f"{name} must be contiguous, and on {like.device}")
