"""python -m gputune.compare ENGINE CONFIG GPUS SCRATCH [ENGINE FLAG...]

Imports the engine and says so. Then it answers one JSON request on each line of standard input:
`start`, then `load` and `probe`, then `stop`. The engine's own output goes to standard error.
"""

import argparse
import importlib
import json
import os
import select
import signal
import sys
import threading
import time
import traceback
from pathlib import Path
from typing import Any, NoReturn, TextIO

from gputune.compare import loads
from gputune.compare.setup import Setup, UsageError, model_folder


def take_streams() -> tuple[TextIO, TextIO]:
    requests, replies = os.fdopen(os.dup(0)), os.fdopen(os.dup(1), "w")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    return requests, replies


def end_with_parent(requests: TextIO) -> None:
    """Even in the middle of a start, and with the workers that hold the GPUs."""
    hangup = select.poll()
    hangup.register(requests, select.POLLRDHUP)
    hangup.poll()
    if os.getpgrp() == os.getpid():
        os.killpg(0, signal.SIGKILL)


def refuse_flags(parser: argparse.ArgumentParser, message: str) -> NoReturn:
    raise UsageError(f"{parser.prog}: {message}")


def serve(requests: TextIO, replies: TextIO) -> None:
    def reply(answer: dict[str, Any]) -> None:
        print(json.dumps(answer, allow_nan=False), file=replies, flush=True)

    name, config, gpus, scratch, *flags = sys.argv[1:]
    adapter = importlib.import_module(f"gputune.compare.{name}")
    # SGLang makes its parser and uses it in one call.
    argparse.ArgumentParser.error = refuse_flags  # type: ignore[assignment,method-assign]
    reply({"version": adapter.VERSION})

    requests.readline()
    setup = Setup(model_folder(Path(config), Path(scratch)), int(gpus), flags)
    began = time.perf_counter()
    engine = adapter.start(setup)
    started = {"start_s": time.perf_counter() - began, "kv_tokens": engine.kv_tokens}
    reply(started | {"random_weights": engine.random_weights})

    actions: dict[str, Any] = {"load": loads.measure, "probe": loads.probe}
    for request in map(json.loads, requests):
        if (action := request.pop("do")) == "stop":
            break
        reply(actions[action](engine, **request))
    engine.stop()
    reply({})


def main() -> NoReturn:
    requests, replies = take_streams()
    threading.Thread(target=end_with_parent, args=[requests], daemon=True).start()
    try:
        serve(requests, replies)
    except Exception as error:
        traceback.print_exc()
        usage = isinstance(error, UsageError)
        message = str(error) if usage else f"{type(error).__name__}: {error}"
        print(json.dumps({"error": message, "usage": usage}), file=replies, flush=True)
    sys.stdout.flush()
    os._exit(0)  # an engine's threads can hold up an ordinary exit


if __name__ == "__main__":
    main()
