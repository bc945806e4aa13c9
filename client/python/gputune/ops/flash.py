"""attention."""

from ctypes import Structure, c_float, c_int64, c_void_p

import torch
from torch import Tensor

from gputune.client import Table
from gputune.errors import InvalidError
from gputune.ops.runtime import DTYPES, TunedOp, launch, register, require, tuned_op
from gputune.plans import Arguments


class AttentionStrides(Structure):
    _fields_ = [("batch", c_int64), ("head", c_int64), ("row", c_int64)]


class AttentionArguments(Arguments):
    function = "gputune_attention"
    _fields_ = [
        ("batch", c_int64),
        ("seq", c_int64),
        ("kv_seq", c_int64),
        ("query", c_void_p),
        ("key", c_void_p),
        ("value", c_void_p),
        ("output", c_void_p),
        ("query_strides", AttentionStrides),
        ("key_strides", AttentionStrides),
        ("value_strides", AttentionStrides),
        ("output_strides", AttentionStrides),
        ("scale", c_float),
    ]


def arguments_for(
    query: Tensor, key: Tensor, value: Tensor, output: Tensor, scale: float | None = None
) -> AttentionArguments:
    tensors = query, key, value, output
    return AttentionArguments(
        query.shape[0],
        query.shape[2],
        key.shape[2],
        *(tensor.data_ptr() for tensor in tensors),
        *(tensor.stride()[:3] for tensor in tensors),
        scale or 0,
    )


def _check(query: Tensor, key: Tensor) -> None:
    for name, tensor in (("query", query), ("key", key)):
        if tensor.dim() != 4 or tensor.dtype not in DTYPES:
            raise InvalidError(
                f"{name} must be [batch, heads, rows, head_dim] in bfloat16 or float16, "
                f"not {list(tensor.shape)} in {tensor.dtype}"
            )
    (batch, heads, _, head_dim), (_, kv_heads, kv_seq, _) = query.shape, key.shape
    if head_dim not in (64, 128):
        raise InvalidError(f"head_dim must be 64 or 128, not {head_dim}")
    layout = "[batch, kv_heads, kv_seq, head_dim]"
    require("key", key, (batch, kv_heads, kv_seq, head_dim), layout, query.device)
    if kv_heads == 0 or heads % kv_heads != 0:
        raise InvalidError(f"key's {kv_heads} heads must divide query's {heads}")


def _tuned(query: Tensor, key: Tensor, causal: bool) -> TunedOp:
    (batch, heads, seq, head_dim), (_, kv_heads, kv_seq, _) = query.shape, key.shape
    return tuned_op(
        "attention",
        "seq",
        query.device,
        # A KV cache grows with every token, and must not get a table and a plan for each length.
        kv_seq=0 if kv_seq == seq else 1 << (kv_seq - 1).bit_length(),
        batch=batch,
        heads=heads,
        kv_heads=0 if kv_heads == heads else kv_heads,
        head_dim=head_dim,
        causal=int(causal),
        dtype=DTYPES[query.dtype],
    )


def _empty_output(
    query: Tensor, key: Tensor, value: Tensor, causal: bool, scale: float | None
) -> Tensor:
    _check(query, key)
    require("value", value, key.shape, "[batch, kv_heads, kv_seq, head_dim]", query.device)
    if not query.dtype == key.dtype == value.dtype:
        raise InvalidError(
            "query, key and value must have one dtype, "
            f"not {query.dtype}, {key.dtype}, {value.dtype}"
        )
    if scale is not None and not 1e-30 <= scale <= 1e30:
        raise InvalidError(f"scale must be from 1e-30 to 1e30, or None, not {scale}")
    batch, heads, seq, head_dim = query.shape
    if query.stride(1) < query.stride(2):
        return query.new_empty((batch, seq, heads, head_dim)).transpose(1, 2)
    return query.new_empty(query.shape)


def _readable(tensor: Tensor) -> Tensor:
    """The tensor itself if its rows are contiguous, distinct and aligned, and else a copy."""
    batch, head, row, column = tensor.stride()
    if column == 1 and row > 0 and (batch | head | row) % 8 == 0 and tensor.data_ptr() % 16 == 0:
        return tensor
    return tensor.clone(memory_format=torch.contiguous_format)


def _run(query: Tensor, key: Tensor, value: Tensor, causal: bool, scale: float | None) -> Tensor:
    output = _empty_output(query, key, value, causal, scale)
    if output.numel() == 0 or key.numel() == 0:
        return output.zero_()
    plan = _tuned(query, key, causal).plan(query.shape[2])
    inputs = _readable(query), _readable(key), _readable(value)
    launch(plan, arguments_for(*inputs, output, scale), query.device)
    return output


register(
    "attention(Tensor query, Tensor key, Tensor value, bool causal, float? scale) -> Tensor",
    _run,
    _empty_output,
)


def attention(
    query: Tensor, key: Tensor, value: Tensor, *, causal: bool = False, scale: float | None = None
) -> Tensor:
    """softmax(scale * query @ key.mT) @ value, with the tuned config if there is one. Forward only.

    query is [batch, heads, seq, head_dim]; key and value are [batch, kv_heads, kv_seq, head_dim].
    A causal mask aligns the last query with the last key, unlike torch's `is_causal`.
    """
    output: Tensor = torch.ops.gputune.attention(query, key, value, causal, scale)
    return output


def attention_table(query: Tensor, key: Tensor, *, causal: bool = False) -> Table:
    """The table that `attention` consults for such tensors, for `tune` and `explain`."""
    _check(query, key)
    return _tuned(query, key, causal).table
