"""One recorded launch, as a definition for the runner of Python ops."""

import functools
from collections.abc import Sequence
from typing import Any

import torch

from gputune.author.definition import Definition
from gputune.author.problem import RTOL
from gputune.autotune.arguments import decode, make_tensors
from gputune.autotune.folder import Folder
from gputune.autotune.kernel import Launch
from gputune.autotune.space import Space
from gputune_triton.calls import KernelCall
from gputune_triton.protocol import Failure, Fields

# The reference is one more config. Where two round an intermediate value differently, a few of
# millions of results differ by more than their own precision.
OUTLIERS = 1e-3


class Replay:
    def __init__(
        self, tuner: Any, space: Space, folder: Folder, shape: Fields, device: str
    ) -> None:
        record = folder.launch(shape)
        if record is None:
            raise Failure("error", "no launch with this key was captured")
        self._tuner, self._space, self._record = tuner, space, record
        self._data, self._device = functools.partial(folder.data, shape), device
        self._fakes = make_tensors(record | {"contents": []}, [], "meta")
        self.listed = [fields for fields in space.listed if space.key(fields) in record["pruned"]]

    @functools.cached_property
    def tensors(self) -> list[Any]:
        """Made on first use, as compiling ahead must leave the GPU alone."""
        torch.manual_seed(0)
        return make_tensors(self._record, self._data(), self._device)

    def launch(self, fields: Fields, tensors: Sequence[Any]) -> Launch:
        named = [(name, decode(value, tensors)) for name, value in self._record["values"].items()]
        count = self._record["positional"]
        grid = self._record["grids"][self._space.key(fields, options=False)]
        args = tuple(value for _, value in named[:count])
        return Launch(self._tuner, tuple(grid), args, dict(named[count:]))

    def refusal(self, fields: Fields) -> str | None:
        config, pruned = self._space.config(fields), "the kernel's prune_configs_by drops it"
        if config is None:
            return "it cannot be made from the kernel's configs"
        if self._space.is_listed(fields):
            return None if fields in self.listed else pruned
        if self._space.key(fields, options=False) not in self._record["grids"]:
            return "its grid was not recorded"
        return None if self.launch(fields, self.tensors).admits(config) else pruned

    def dry_run(self, fields: Fields) -> list[KernelCall]:
        """For compiling ahead. A config's hook may write to tensors, so these have no memory."""
        launch, config = self.launch(fields, self._fakes), self._space.config(fields)
        try:
            if config.pre_hook:
                config.pre_hook(launch.named(config))
            return [launch.call(config)]
        except Exception as error:
            print(f"not compiled ahead: {error!r}")
            return []

    def _run(self, *tensors: Any, **fields: Any) -> None:
        self.launch(fields, tensors).run(self._space.config(fields))

    def _least_rtol(self) -> float:
        """An fp32 result is only as exact as what it was made of, or as `tl.dot`'s TF32."""
        coarse = any(RTOL.get(tensor.dtype, 0) >= RTOL[torch.bfloat16] for tensor in self.tensors)
        return RTOL[torch.bfloat16 if coarse else torch.float16]

    def _restored(self) -> list[int]:
        """`restore_value` names outputs, and also inputs that some configs use as scratch space."""
        values = (self._record["values"].get(name) for name in self._tuner.restore_value)
        return [v["tensor"] for v in values if isinstance(v, dict) and "tensor" in v]

    def definition(self, default: Fields) -> Definition:
        """The runner restores all that a launch changes, which takes in `restore_value`."""
        self.launch(default, self.tensors).reset(self._space.config(default))
        return Definition(
            lambda: self.tensors,
            self._run,
            least_rtol=self._least_rtol(),
            outliers=OUTLIERS,
            scratch=self._restored(),
        )
