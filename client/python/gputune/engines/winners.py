"""A kind of layer's winners, read into plain choices; and the duels' verdicts, stored."""

import hashlib
import time
from collections.abc import Iterator, Mapping, Sequence

from gputune.client import Table
from gputune.engines import gpu
from gputune.engines.daemon import Daemon
from gputune.engines.duel import Verdict
from gputune.engines.layers import Choice, Kind, Values, shape_text
from gputune.plans import kernel_hash

VERDICTS = "moe_backend"
MOST_TUNED_TOKENS = 16384  # larger steps take that size's configs


def sizes_up_to(most_tokens: int) -> list[int]:
    top = min(most_tokens, MOST_TUNED_TOKENS)
    return [1 << power for power in range((top - 1).bit_length())] + [top]


def table(daemon: Daemon, kind: Kind, ours: bool) -> Table | None:
    target = gpu.name(kind.device)
    if ours and not kind.refusal:
        shape = {**kind.shape, "kernel": kernel_hash("fused_moe")}
        return daemon.client.bind("fused_moe", shape, target)
    if not ours and kind.triton_shape:
        return daemon.client.bind(f"{kind.engine.name}_moe", kind.triton_shape, target)
    return None


def near(table: Table | None, tokens: int) -> Values | None:
    """A lookup gives a winner however far away it is, and a far one loses to the default."""
    config = table.lookup(tokens) if table else None
    return dict(config) if config and tokens / 2 < config.bucket < tokens * 2 else None


def _tuned_sizes(table: Table | None, top: int) -> Iterator[int]:
    tokens = 1
    while table and (config := table.lookup(tokens)) and tokens <= config.bucket < top:
        yield config.bucket
        tokens = config.bucket + 1


def defaults(kind: Kind, sizes: Sequence[int]) -> list[Choice]:
    """Until a duel has run, our kernel is used on Hopper only."""
    return [Choice(size, not kind.refusal and gpu.is_hopper(kind.device)) for size in sizes]


def read(daemon: Daemon, kind: Kind, sizes: Sequence[int]) -> list[Choice]:
    """From one generation, and also at the sizes between these that an operator has tuned."""
    ours, triton = table(daemon, kind, ours=True), table(daemon, kind, ours=False)
    with daemon.client.frozen():
        every = sorted({*sizes, *_tuned_sizes(ours, sizes[-1])})
        return [
            choice._replace(
                our_config=near(ours, choice.tokens), triton_config=near(triton, choice.tokens)
            )
            for choice in defaults(kind, every)
        ]


class Verdicts:
    """The winners of `moe_backend` for one kind of layer."""

    def __init__(self, daemon: Daemon, kind: Kind) -> None:
        self._daemon, self._kind = daemon, kind
        self._shape = {**kind.shape, "engine": kind.engine.name}
        self._target = gpu.name(kind.device)
        self._table = daemon.client.bind(VERDICTS, self._shape, self._target)

    def _contenders(self, choice: Choice) -> str:
        """Changes with either side's code or config."""
        code = kernel_hash("fused_moe"), self._kind.engine.release
        text = repr((code, choice.our_config, choice.triton_config))
        return "h" + hashlib.sha256(text.encode()).hexdigest()[:12]

    def _stored(self, choice: Choice) -> Mapping[str, object]:
        config = self._table.lookup(choice.tokens)
        return config if config and config.bucket == choice.tokens else {}

    def _key(self, choice: Choice) -> dict[str, object]:
        shape = {**self._shape, "tokens": choice.tokens}
        return {"op": VERDICTS, "target": self._target, "shape": shape}

    def apply(self, choice: Choice) -> Choice:
        """A verdict between other contenders is stale, and is served until its next duel."""
        stored = self._stored(choice)
        return choice._replace(ours=stored.get("backend") == "gputune") if stored else choice

    def is_due(self, choice: Choice) -> bool:
        stored = self._stored(choice)
        if stored.get("contenders") == self._contenders(choice):
            return False
        return not stored or self._daemon.call("get", **self._key(choice))["origin"] != "pinned"

    def store(self, choice: Choice, verdict: Verdict) -> None:
        backend = "gputune" if verdict.ours else "triton"
        row = {
            **self._key(choice),
            "config": {"backend": backend, "contenders": self._contenders(choice)},
            "source": f"duel {shape_text(self._shape)}",
            "rank": time.time(),
            "provenance": {
                "time_us": verdict.our_us if verdict.ours else verdict.triton_us,
                "gputune_us": verdict.our_us,
                "triton_us": verdict.triton_us,
                "pairs": verdict.pairs,
                "engine": self._kind.engine.release,
            },
        }
        self._daemon.call("import", rows=[row], merge="higher")
