"""gputune.h for ctypes."""

import ctypes
import functools
from ctypes import POINTER, c_char_p, c_int, c_int64, c_size_t, c_uint, c_uint64, c_void_p

from gputune import errors
from gputune._loader import Signatures, load

OK, MISS, INVALID, NO_MEMORY, NO_DAEMON, TIMEOUT, REFUSED, PROTOCOL, DENIED, FAILED = range(10)
INTEGER, BOOLEAN, STRING = range(3)
TUNE_MISSES, TUNE_DISTANT = 1, 2


class RawConfig(ctypes.Structure):
    _fields_ = [
        ("bucket", c_int64),
        ("generation", c_uint64),
        ("size", ctypes.c_uint32),
        ("reserved", ctypes.c_uint32 * 3),
        ("packed", ctypes.c_ubyte * 2528),
    ]


class RawValue(ctypes.Structure):
    _fields_ = [("name", c_char_p), ("string", c_char_p), ("integer", c_int64), ("kind", c_int)]


class RawJob(ctypes.Structure):
    _fields_ = [("id", c_int64), ("reserved", c_int64 * 3), ("message", ctypes.c_char * 992)]


SIGNATURES: Signatures = {
    "gputune_open": (c_int, c_char_p, c_uint, POINTER(c_void_p)),
    "gputune_close": (None, c_void_p),
    "gputune_socket": (c_char_p, c_void_p),
    "gputune_cache_dir": (c_char_p, c_void_p),
    "gputune_bind": (c_int, c_void_p, c_char_p, c_char_p, c_char_p, POINTER(c_void_p)),
    "gputune_lookup": (c_int, c_void_p, c_int64, POINTER(RawConfig)),
    "gputune_explain": (c_int, c_void_p, c_int64, c_char_p, c_size_t),
    "gputune_freeze": (c_int, c_void_p),
    "gputune_thaw": (c_int, c_void_p),
    "gputune_generation": (c_uint64, c_void_p),
    "gputune_value_at": (c_int, POINTER(RawConfig), c_int, POINTER(RawValue)),
    "gputune_tune": (c_int, c_void_p, POINTER(c_int64), c_size_t, POINTER(RawJob)),
    "gputune_wait": (c_int, c_void_p, POINTER(RawJob), c_int),
    "gputune_call": (c_int, c_void_p, c_char_p, c_char_p, c_int, POINTER(c_char_p)),
    "gputune_free": (None, c_char_p),
    "gputune_strerror": (c_char_p, c_int),
}

EXCEPTIONS: dict[int, type[errors.Error]] = {
    INVALID: errors.InvalidError,
    NO_DAEMON: errors.NoDaemonError,
    DENIED: errors.NoDaemonError,
    TIMEOUT: errors.TimedOutError,
    REFUSED: errors.RefusedError,
    FAILED: errors.JobFailedError,
}


@functools.cache
def library() -> ctypes.CDLL:
    return load(
        "libgputune.so.0", SIGNATURES, "install it with `pip install .` in gputune's source"
    )


def check(code: int, message: bytes = b"") -> None:
    if code != OK:
        text = message or library().gputune_strerror(code)
        raise EXCEPTIONS.get(code, errors.Error)(text.decode(errors="replace"))
