"""The runner's side of the protocol (docs/authors/runners.md). Needs neither torch nor Triton."""

import functools
import json
import os
import sys
import traceback
from collections.abc import Callable, Sequence
from typing import Any, Literal, NamedTuple, Protocol

PROTOCOL = 1
MESSAGE_LIMIT = 900
JSON_NOUNS: dict[type, str] = {dict: "an object", list: "an array", str: "a string"}

Fields = dict[str, Any]
Why = Literal["invalid", "compile", "wrong", "memory", "error"]


class Failure(Exception):
    """Becomes the reply to the open request."""

    def __init__(self, why: Why, message: str) -> None:
        super().__init__(message)
        self.why = why


class Sample(NamedTuple):
    time_us: float
    clock_mhz: float
    disturbed: bool


class Backend(Protocol):
    def hello(self) -> Fields: ...
    def compile(self, arch: str, shape: Fields, config: Fields) -> None: ...
    def prepare(self, shape: Fields, sustained: bool) -> Fields: ...
    def check(self, config: Fields) -> None: ...
    def measure(self, configs: Sequence[Fields]) -> Sequence[Sample]: ...
    def is_poisoned(self) -> bool:
        """Asked after an unexpected exception: must this process be replaced?"""


def describe(error: BaseException) -> str:
    """One line of bounded length. Compilers put the cause last, so the middle is cut."""
    text = " ".join(str(error).split())
    if not isinstance(error, Failure):
        text = f"{type(error).__name__}: {text}"
    half = MESSAGE_LIMIT // 2
    return text if len(text) <= MESSAGE_LIMIT else f"{text[:half]} ... {text[-half:]}"


def _field(request: Fields, name: str, kind: type) -> Any:
    if not isinstance(request.get(name), kind):
        raise Failure("error", f'the request needs "{name}", {JSON_NOUNS[kind]}')
    return request[name]


def _measure(backend: Backend, configs: list[Fields]) -> Fields:
    if not configs or not all(isinstance(config, dict) for config in configs):
        raise Failure("error", '"configs" must hold one or more objects')
    samples = backend.measure(configs)
    return {
        "time_us": [sample.time_us for sample in samples],
        "clock_mhz": [sample.clock_mhz for sample in samples],
        "disturbed": [index for index, sample in enumerate(samples) if sample.disturbed],
    }


def _perform(backend: Backend, request: Fields) -> Fields:
    verb = _field(request, "do", str)
    if verb == "hello":
        if request.get("protocol") != PROTOCOL:
            raise Failure("error", f"this runner speaks protocol {PROTOCOL} only")
        return backend.hello()
    if verb == "prepare":
        return backend.prepare(_field(request, "shape", dict), request.get("regime") == "sustained")
    if verb == "measure":
        return _measure(backend, _field(request, "configs", list))
    if verb == "check":
        backend.check(_field(request, "config", dict))
    elif verb == "compile":
        shape, config = _field(request, "shape", dict), _field(request, "config", dict)
        backend.compile(_field(request, "arch", str), shape, config)
    else:
        raise Failure(
            "error", f"unknown request {verb!r}; expected hello, compile, prepare, check or measure"
        )
    return {}


def _parse(line: bytes) -> Fields:
    try:
        request = json.loads(line)
    except ValueError:
        request = None
    if not isinstance(request, dict):
        raise Failure("error", "expected one JSON object on each line")
    return request


def _answer(start: Callable[[], Backend], line: bytes) -> Fields:
    backend = None
    try:
        request = _parse(line)
        backend = start()
        return {"ok": True, **_perform(backend, request)}
    except Failure as failure:
        return {"ok": False, "why": failure.why, "message": describe(failure)}
    except Exception as error:
        traceback.print_exc()
        full = isinstance(error, MemoryError) or "out of memory" in str(error)
        reply = {"ok": False, "why": "memory" if full else "error", "message": describe(error)}
        return reply | ({"restart": True} if backend and backend.is_poisoned() else {})


def serve(
    start: Callable[[], Backend], start_ahead: Callable[[], Backend | None] = lambda: None
) -> None:
    """Answers requests until the input ends. If `start` fails, that is the reply to each.
    `start_ahead` runs before the first is read, and what it returns takes the place of `start`."""
    replies = os.fdopen(os.dup(1), "w")
    # Libraries and compilers print, and on stdout that would pass for a reply.
    os.dup2(2, 1)
    sys.stdout = sys.stderr
    started = start_ahead()
    backend = functools.cache(lambda: started or start())
    for line in sys.stdin.buffer:
        print(json.dumps(_answer(backend, line)), file=replies, flush=True)
