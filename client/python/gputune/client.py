"""Lookups, tuning on first run and calls to the daemon."""

import contextlib
import ctypes
import json
import math
import os
import threading
import time
import weakref
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NoReturn

from gputune import _libgputune as c
from gputune._text import Fields, c_integer, c_text, fields_text
from gputune.errors import InvalidError, RefusedError

Value = int | bool | str

WAIT_SLICE_S = 0.25  # Python handles Ctrl-C only between calls into C
RESTART_S = 5  # as gputune_wait allows, which a slice is too short for
PACKED_AT = c.RawConfig.packed.offset
MAX_DECODED = 256  # for each table


def _milliseconds(seconds: float) -> int:
    return math.ceil(min(max(seconds, 0) * 1000, 2**31 - 1))


class Config(dict[str, Value]):
    """A winner's values, by name, read-only. It is a dict because `**config` then runs in C."""

    def __init__(self, raw: c.RawConfig) -> None:
        self._raw = raw
        self._key = bytes(raw.packed)[: raw.size]
        values: dict[str, Value] = {}
        item = c.RawValue()
        while c.library().gputune_value_at(raw, len(values), item) == c.OK:
            number = bool(item.integer) if item.kind == c.BOOLEAN else item.integer
            values[item.name.decode()] = item.string.decode() if item.kind == c.STRING else number
        super().__init__(values)

    @property
    def bucket(self) -> int:
        """The tuned value that matched."""
        return int(self._raw.bucket)

    @property
    def generation(self) -> int:
        return int(self._raw.generation)

    @property
    def key(self) -> bytes:
        """Equal for equal values, and hashable. For caches."""
        return self._key

    def _refuse(self, *_: object, **__: object) -> NoReturn:
        raise TypeError("a Config is read-only; change a copy, such as dict(config)")

    __setitem__ = __delitem__ = __ior__ = _refuse
    clear = pop = popitem = setdefault = update = _refuse

    def __reduce__(self) -> tuple[Any, ...]:
        return Config, (self._raw,)

    def __repr__(self) -> str:
        return f"Config({super().__repr__()}, bucket={self.bucket})"


class _Handle:
    """Closes with its last reference, so no thread can be left with a dangling pointer."""

    def __init__(self, socket: bytes | None, flags: int) -> None:
        self.pointer = ctypes.c_void_p()
        c.check(c.library().gputune_open(socket, flags, self.pointer))
        weakref.finalize(self, c.library().gputune_close, self.pointer).atexit = False


class Job:
    """What Table.tune asked for. `id` is 0 if everything was tuned already."""

    def __init__(self, handle: _Handle, job_id: int) -> None:
        self._handle = handle
        self.id = job_id

    def wait(self, timeout: float | None = None) -> None:
        """Raises JobFailedError, or TimedOutError with what the job is waiting for."""
        deadline = math.inf if timeout is None else time.monotonic() + timeout
        job, heard_at = c.RawJob(self.id), time.monotonic()
        while True:
            left = deadline - time.monotonic()
            slice_ms = _milliseconds(min(left, WAIT_SLICE_S))
            code = c.library().gputune_wait(self._handle.pointer, job, slice_ms)
            if code != c.NO_DAEMON:
                heard_at = time.monotonic()
            restarting = code == c.NO_DAEMON and time.monotonic() - heard_at < RESTART_S
            if left <= WAIT_SLICE_S or not (code == c.TIMEOUT or restarting):
                return c.check(code, job.message)


class Table:
    """The winners of one op that differ only in the bucket axis. Made by Client.bind."""

    def __init__(self, handle: _Handle, pointer: ctypes.c_void_p) -> None:
        self._handle = handle
        self._pointer = pointer
        self._lookup = c.library().gputune_lookup
        self._decoded: dict[bytes, Config] = {}

    def lookup(self, value: int = 1) -> Config | None:
        """None is a miss: use your fallback. Never blocks."""
        raw = c.RawConfig()
        if self._lookup(self._pointer, c_integer(value), raw) != c.OK:
            return None
        # Decoding costs ten lookups, so each answer is decoded once.
        answer = bytes(raw)[: PACKED_AT + raw.size]
        config = self._decoded.get(answer)
        if config is None:
            if len(self._decoded) >= MAX_DECODED:
                self._decoded.clear()
            config = self._decoded[answer] = Config(raw)
        return config

    def explain(self, value: int = 1) -> str:
        """Why the lookup misses, or "" if it hits."""
        why = ctypes.create_string_buffer(1024)
        c.library().gputune_explain(self._pointer, c_integer(value), why, len(why))
        return why.value.decode(errors="replace")

    def tune(self, values: Iterable[int] = ()) -> Job:
        """Asks for those of these bucket values that are not tuned; by default the op's sweep."""
        numbers = [c_integer(value) for value in values]
        array, job = (ctypes.c_int64 * len(numbers))(*numbers), c.RawJob()
        c.check(c.library().gputune_tune(self._pointer, array, len(array), job), job.message)
        return Job(self._handle, job.id)


class Client:
    """A handle on a daemon's winners. Needs no running daemon. Threads may share it."""

    def __init__(
        self,
        socket: str | os.PathLike[str] | None = None,
        *,
        tune_misses: bool = False,
        tune_distant: bool = False,
    ) -> None:
        path = None if socket is None else os.fsencode(socket)
        if path is not None and (not path or b"\0" in path):
            raise InvalidError(f"{socket!r} is not a path; give the daemon's socket, or None")
        flags = c.TUNE_MISSES * tune_misses | c.TUNE_DISTANT * tune_distant
        self._handle: _Handle | None = _Handle(path, flags)
        self._freezes = 0
        self._freezing = threading.Lock()
        self.socket = os.fsdecode(c.library().gputune_socket(self._handle.pointer))
        self.cache_dir = os.fsdecode(c.library().gputune_cache_dir(self._handle.pointer))

    def __enter__(self) -> "Client":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Its tables and jobs keep working, and the last of them releases the C handle."""
        self._handle = None

    def _open_handle(self) -> _Handle:
        if (handle := self._handle) is None:
            raise InvalidError("this gputune.Client is closed")
        return handle

    def bind(self, op: str, shape: Fields = "", target: str | None = None) -> Table:
        """`shape` has all axes but the bucket axis. `target` is a GPU's name or UUID."""
        handle, table, text = self._open_handle(), ctypes.c_void_p(), fields_text(shape)
        arguments = c_text(op), c_text(text), c_text(target or "")
        c.check(c.library().gputune_bind(handle.pointer, *arguments, table))
        return Table(handle, table)

    @property
    def generation(self) -> int:
        """Rises whenever a winner changes; 0 without a snapshot."""
        handle = self._open_handle()
        return int(c.library().gputune_generation(handle.pointer))

    @contextlib.contextmanager
    def frozen(self) -> Iterator[None]:
        """Holds all tables at the present generation. Blocks may nest."""
        handle = self._open_handle()
        with self._freezing:
            self._freezes += 1
            if self._freezes == 1:
                c.library().gputune_freeze(handle.pointer)
        try:
            yield
        finally:
            with self._freezing:
                self._freezes -= 1
                if self._freezes == 0:
                    c.library().gputune_thaw(handle.pointer)

    def call(
        self, method: str, params: Mapping[str, object] | None = None, timeout: float = 30
    ) -> Any:
        """The result of any method of the socket."""
        handle, reply = self._open_handle(), ctypes.c_char_p()
        text = json.dumps(dict(params or {}), allow_nan=False).encode()
        code = c.library().gputune_call(
            handle.pointer, c_text(method), text, _milliseconds(timeout), reply
        )
        answer = reply.value
        c.library().gputune_free(reply)
        if answer is None:
            return c.check(code)
        result = json.loads(answer)
        if code == c.REFUSED:
            error = RefusedError(result["message"])
            error.code = result["code"]
            raise error
        return result
