"""Another build's fused_moe with its default config, to see what a change has done."""

import ctypes
import os
from ctypes import byref, c_char_p, c_size_t, c_void_p

import torch
from cuda_runner import as_text

from gputune.ops.moe import FusedMoeArguments


def baseline_layer(path, shape, layer, cache):
    """`path` is a libgputune-kernels of any release that has the layer's axes."""
    library, plan, out = ctypes.CDLL(path), c_void_p(), torch.empty_like(layer.x)
    library.gputune_kernels_error.restype = c_char_p
    library.gputune_plan_workspace.restype = c_size_t

    def check(failed):
        if failed:
            raise RuntimeError(f"{path}: {library.gputune_kernels_error().decode()}")

    texts = b"fused_moe", as_text(shape).encode(), b"", os.fsencode(cache)
    check(library.gputune_plan_create(*texts, byref(plan)))
    workspace = torch.empty(library.gputune_plan_workspace(plan), dtype=torch.uint8, device="cuda")
    tensors = layer.x, layer.ids, layer.weights, layer.gate_up, layer.down, out
    arguments = FusedMoeArguments(len(out), *(tensor.data_ptr() for tensor in tensors))
    if layer.options:
        arguments = layer.experts().arguments(layer.x, layer.ids, layer.weights, out)
    function = library[arguments.function]

    def launch():
        stream = c_void_p(torch.cuda.current_stream().cuda_stream)
        room = c_void_p(workspace.data_ptr()), c_size_t(workspace.nbytes)
        check(function(plan, byref(arguments), *room, stream))
        return out

    return launch
