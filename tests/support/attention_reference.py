"""Random operands of attention as torch tensors, and a plain PyTorch version to compare with."""

import torch
from plans import DTYPES, is_close


def random_operands(shape):
    """Query, key and value."""
    queries = shape["heads"], shape["seq"]
    keys = shape["kv_heads"] or shape["heads"], shape["kv_seq"] or shape["seq"]
    return [
        torch.randn(
            shape["batch"], *rows, shape["head_dim"], device="cuda", dtype=DTYPES[shape["dtype"]]
        )
        for rows in (queries, keys, keys)
    ]


def matches_reference(out, query, key, value, causal, scale=None, rows=slice(None)):
    """Compares the given rows of every head with the textbook formula in fp64."""
    seq, kv_seq, group = query.shape[2], key.shape[2], query.shape[1] // key.shape[1]
    key, value = (tensor.double().repeat_interleave(group, 1) for tensor in (key, value))
    logits = query[:, :, rows].double() @ key.mT * (scale or query.shape[3] ** -0.5)
    last_key = torch.arange(kv_seq - seq, kv_seq, device=query.device)[rows, None]
    hidden = (torch.arange(kv_seq, device=query.device) > last_key) & bool(causal)
    weights = logits.masked_fill_(hidden, -torch.inf).softmax(3).masked_fill_(hidden, 0)
    return is_close(out[:, :, rows].flatten(0, 2), (weights @ value).flatten(0, 2))
