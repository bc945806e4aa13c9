"""All ranks of an expert-parallel group on one GPU, in torch tensors, and a PyTorch reference."""

from ctypes import POINTER, Structure, c_int64, c_void_p, pointer
from types import SimpleNamespace

import binding  # noqa: F401
import torch
from ep_cases import BITS
from plans import is_close, random_routing

from gputune.ops.runtime import make_plan
from gputune.plans import Arguments

SIGNAL_BYTES = 1024
SHARED = [
    "signals",
    "rows",
    "scales",
    "expert_ids",
    "expert_weights",
    "origins",
    "results",
    "returns",
]
OWN = ["input", "scales", "expert_ids", "expert_weights", "slots", "received", "output", "status"]


class Peer(Structure):
    _fields_ = [(name, c_void_p) for name in SHARED]


class Table(Structure):
    _fields_ = [
        *((name, c_int64) for name in ("max_tokens", "scale_bytes", "timeout_ms")),
        ("peers", Peer * 8),
    ]


FIELDS = [("group", POINTER(Table)), ("rank", c_int64), ("tokens", c_int64)]
FIELDS += [(name, c_void_p) for name in OWN]


class DispatchArguments(Arguments):
    function = "gputune_ep_dispatch"
    _fields_ = FIELDS


class CombineArguments(Arguments):
    function = "gputune_ep_combine"
    _fields_ = FIELDS


def addresses(tensors, names):
    return [None if (t := getattr(tensors, name)) is None else t.data_ptr() for name in names]


def poisoned(dtype, *sizes):
    flat = torch.empty(sizes, dtype=dtype, device="cuda")
    flat.view(torch.uint8).fill_(255)
    return flat


def same_bits(a, b):
    return torch.equal(a.view(torch.uint8), b.view(torch.uint8))


class Group:
    def __init__(self, shape, cache, scale_bytes=0, timeout_ms=0):
        self.shape, self.cache, self.size = shape, cache, shape["ep_size"]
        self.row_bytes = shape["hidden"] * BITS[shape["dtype"]] // 8
        self.local_experts = shape["experts"] // self.size
        self.table = Table(shape["tokens"], scale_bytes, timeout_ms)
        self.peers = [self._shared_arrays() for _ in range(self.size)]
        for rank, peer in enumerate(self.peers):
            self.table.peers[rank] = Peer(*addresses(peer, SHARED))
        self.draw([shape["tokens"]] * self.size)

    def _shared_arrays(self):
        capacity, hidden, topk = self.size * self.shape["tokens"], *self._axes("hidden", "topk")
        return SimpleNamespace(
            signals=torch.zeros(SIGNAL_BYTES, dtype=torch.uint8, device="cuda"),
            rows=poisoned(torch.bfloat16, capacity, self.row_bytes // 2),
            scales=poisoned(torch.uint8, capacity, self.table.scale_bytes),
            expert_ids=poisoned(torch.int32, capacity, topk),
            expert_weights=poisoned(torch.float32, capacity, topk),
            origins=poisoned(torch.int32, capacity, 2),
            results=poisoned(torch.bfloat16, capacity, hidden),
            returns=poisoned(torch.bfloat16, capacity, hidden),
        )

    def _axes(self, *names):
        return (self.shape[name] for name in names)

    def _own_arrays(self, tokens, skew):
        ids, weights = random_routing(max(tokens, 1), *self._axes("experts", "topk"), skew)
        return SimpleNamespace(
            input=torch.randn(tokens, self.row_bytes // 2, dtype=torch.bfloat16, device="cuda"),
            scales=poisoned(torch.uint8, tokens, self.table.scale_bytes).random_(),
            expert_ids=ids[:tokens],
            expert_weights=weights[:tokens],
            slots=poisoned(torch.int32, tokens, self.size),
            received=poisoned(torch.int32, 1),
            output=poisoned(torch.bfloat16, tokens, self.shape["hidden"]),
            status=torch.zeros(1, dtype=torch.int32, device="cuda"),
        )

    def draw(self, token_counts, skew=0.0):
        """Gives every rank new random operands."""
        self.ranks = [self._own_arrays(tokens, skew) for tokens in token_counts]

    def plan(self, op, config=None, **axes):
        shape = self.shape | ({"dtype": "bf16"} if op == "ep_combine" else {}) | axes
        plan = make_plan(op, shape, config, torch.device("cuda", 0), self.cache)
        kind = DispatchArguments if op == "ep_dispatch" else CombineArguments

        def launch(rank=0):
            """That rank, or in loopback all, on the current stream."""
            array = (kind * self.size)()
            for index, own in enumerate(self.ranks):
                array[index] = kind(
                    pointer(self.table), index, len(own.input), *addresses(own, OWN)
                )
            plan.launch(array[rank], 0, 0, torch.cuda.current_stream().cuda_stream)

        launch.config = plan.config
        return launch

    def held_by(self, rank, ids):
        return (ids >= rank * self.local_experts) & (ids < (rank + 1) * self.local_experts)

    def delivery_errors(self):
        """The names of what differs from the routing that PyTorch works out."""
        sent = {
            name: torch.cat([getattr(own, name) for own in self.ranks])
            for name in ("input", "scales", "expert_ids", "expert_weights", "slots")
        }
        origins = [
            (r, token) for r, own in enumerate(self.ranks) for token in range(len(own.input))
        ]
        origins = torch.tensor(origins, dtype=torch.int32, device="cuda").view(-1, 2)
        errors = []
        for rank, peer in enumerate(self.peers):
            held = self.held_by(rank, sent["expert_ids"])
            going = held.any(1)
            expected = {
                "rows": sent["input"],
                "scales": sent["scales"],
                "expert_ids": torch.where(held, sent["expert_ids"] % self.local_experts, -1),
                "expert_weights": torch.where(held, sent["expert_weights"], 0),
                "origins": origins,
            }
            count = int(going.sum())
            right = {
                name: same_bits(getattr(peer, name)[:count], array[going])
                for name, array in expected.items()
                if array.numel()
            }
            slots = torch.where(going, going.cumsum(0) - 1, -1).int()
            right["slots"] = torch.equal(sent["slots"][:, rank], slots)
            right["received"] = int(self.ranks[rank].received) == count
            errors += [f"{name} of rank {rank}" for name in right if not right[name]]
        return errors

    @staticmethod
    def expert(rank, rows):
        return rows * (1 + 0.375 * rank)

    def run_experts(self, rank):
        self.peers[rank].results.copy_(self.expert(rank, self.peers[rank].rows))

    def round_trip_is_right(self, quant="none"):
        return all(is_close(own.output, self._round_trip(own, quant)) for own in self.ranks)

    def _round_trip(self, own, quant):
        total = torch.zeros(own.output.shape, device="cuda")
        for rank in range(self.size):
            result, held = self.expert(rank, own.input), self.held_by(rank, own.expert_ids)
            if quant == "fp8":
                result = result.clamp(-448, 448).to(torch.float8_e4m3fn)
            weight = (
                held.any(1) if own.expert_weights is None else (own.expert_weights * held).sum(1)
            )
            total += weight[:, None] * result.float()
        return total
