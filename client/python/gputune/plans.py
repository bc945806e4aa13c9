"""libgputune-kernels on raw device addresses. Needs no torch."""

import ctypes
import functools
import os
from ctypes import POINTER, c_char_p, c_int, c_size_t, c_void_p
from typing import Any, ClassVar

from gputune._installation import pip_nvrtc
from gputune._loader import Signatures, load
from gputune._text import Fields, c_text, fields_text
from gputune.errors import Error, InvalidError

INVALID = 1

SIGNATURES: Signatures = {
    "gputune_kernels_error": (c_char_p,),
    "gputune_kernels_hash": (c_int, c_char_p, c_char_p, c_size_t),
    "gputune_plan_create": (c_int, c_char_p, c_char_p, c_char_p, c_char_p, POINTER(c_void_p)),
    "gputune_plan_destroy": (None, c_void_p),
    "gputune_plan_workspace": (c_size_t, c_void_p),
    "gputune_plan_config": (c_char_p, c_void_p),
}


class Arguments(ctypes.Structure):
    """An op's gputune_OP_args. A subclass gives the fields, and names the C function."""

    function: ClassVar[str]
    takes_workspace: ClassVar[bool] = True


@functools.cache
def _library() -> ctypes.CDLL:
    for file in pip_nvrtc():
        ctypes.CDLL(str(file))
    advice = "install the CUDA toolkit, or NVRTC with `pip install 'gputune[cuda]'`"
    return load("libgputune-kernels.so.1", SIGNATURES, advice)


@functools.cache
def _launcher(arguments: type[Arguments]) -> Any:
    function = _library()[arguments.function]
    workspace = (c_void_p, c_size_t) if arguments.takes_workspace else ()
    function.argtypes = [c_void_p, POINTER(arguments), *workspace, c_void_p]
    return function


def _check(code: int) -> None:
    if code:
        message = _library().gputune_kernels_error().decode(errors="replace")
        raise (InvalidError if code == INVALID else Error)(message)


def kernel_hash(op: str) -> str:
    """For `kernel=HASH` in a bound shape."""
    text = ctypes.create_string_buffer(64)
    _check(_library().gputune_kernels_hash(c_text(op), text, len(text)))
    return text.value.decode()


class Plan:
    """A built-in op with its shape and config fixed, in this thread's current CUDA context.

    Graphs that captured it outlive Python's references, so only `close` unloads its kernels.
    """

    def __init__(
        self,
        op: str,
        shape: Fields,
        config: Fields | None = None,
        cache_dir: str | os.PathLike[str] | None = None,
    ) -> None:
        self._pointer = c_void_p()
        texts = map(c_text, (op, fields_text(shape), fields_text(config or "")))
        folder = None if cache_dir is None else os.fsencode(cache_dir)
        _check(_library().gputune_plan_create(*texts, folder, self._pointer))
        self.workspace_bytes: int = _library().gputune_plan_workspace(self._pointer)
        self.config: str = _library().gputune_plan_config(self._pointer).decode()

    def launch(self, arguments: Arguments, workspace: int, size: int, stream: int) -> None:
        more = (workspace, size, stream) if arguments.takes_workspace else (stream,)
        _check(_launcher(type(arguments))(self._pointer, arguments, *more))

    def close(self) -> None:
        """Its launches and graphs must be finished with."""
        pointer, self._pointer = self._pointer, c_void_p()
        _library().gputune_plan_destroy(pointer)
