"""Quicker CPU kernels for a transformer. Its weights stay as they are."""

import copy
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import torch
from torch import Tensor, nn

_LONGEST_UNFUSED = 512  # unfused attention holds a matrix of tokens by tokens


def for_inference(model: Any, precision: torch.dtype | None, longest: int) -> Any:
    """A copy that shares the model's weights, so that threads need change nothing in either.

    `longest` is the most tokens in a row.
    """
    if not has_onednn(precision) and not unfused_is_quicker(model, precision, longest):
        return model
    shared = {id(tensor): tensor for tensor in (*model.parameters(), *model.buffers())}
    quick = copy.deepcopy(model, shared)
    for layer in quick.modules():
        if has_onednn(precision) and type(layer) is nn.Linear:
            vars(layer)["forward"] = onednn_linear(layer, precision)
    if unfused_is_quicker(model, precision, longest):
        quick.set_attn_implementation("eager")
    return quick


def stands_in(make: Callable[[nn.Linear], Callable[[Tensor], Tensor]]) -> bool:
    """Whether a layer made of torch's private operators still computes a linear one."""
    with torch.random.fork_rng(devices=[]), torch.no_grad():
        torch.default_generator.manual_seed(0)
        layer, inputs = nn.Linear(64, 32), torch.randn(2, 3, 64)
        try:
            return torch.allclose(make(layer)(inputs).float(), layer(inputs), atol=0.05)
        except (AttributeError, RuntimeError, TypeError):
            return False


@cache
def has_onednn(half: torch.dtype | None) -> bool:
    native = torch.backends.cpu.get_cpu_capability() == "AVX512"
    return native and stands_in(partial(onednn_linear, half=half))


def onednn_linear(layer: nn.Linear, half: torch.dtype | None) -> Callable[[Tensor], Tensor]:
    """torch gives 32-bit products to MKL, which runs at half oneDNN's rate on AMD's AVX-512."""
    dtype = half or torch.float32
    weight = layer.weight.detach().to(dtype)
    bias = None if layer.bias is None else layer.bias.detach().to(dtype)
    if half:
        weight = torch.ops.mkldnn._reorder_linear_weight(weight, 1024)
    product = torch.ops.mkldnn._linear_pointwise
    return lambda inputs: product(inputs.to(dtype), weight, bias, "none", [], "")


def unfused_is_quicker(model: Any, precision: torch.dtype | None, longest: int) -> bool:
    """Without AMX, torch's fused attention is slower in bfloat16 than plain products."""
    slow = precision == torch.bfloat16 and not torch.cpu.get_capabilities().get("amx_bf16")
    return slow and longest <= _LONGEST_UNFUSED and model.config._attn_implementation == "sdpa"
