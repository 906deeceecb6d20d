"""Quicker CPU kernels for a transformer. Its weights stay as they are."""

import copy
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

LANES = 16  # a softmax over fewer values fills no vector register, and takes ten times as long
_LEVELS = 63  # of a weight in 8 bits. With more, a CPU without VNNI would overflow a sum


def for_inference(model: Any, precision: torch.dtype | None) -> Any:
    """A copy that shares the model's weights, so that threads need change nothing in either."""
    if not has_onednn(precision):
        return model
    shared = {id(tensor): tensor for tensor in (*model.parameters(), *model.buffers())}
    quick = copy.deepcopy(model, shared)
    for layer in quick.modules():
        if type(layer) is nn.Linear:
            vars(layer)["forward"] = onednn_linear(layer, precision)
    return quick


class WideSoftmax(TorchFunctionMode):
    """Pads the attention scores of short texts to `LANES`."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if func is not nn.functional.softmax or kwargs["dim"] != -1 or args[0].shape[-1] >= LANES:
            return func(*args, **kwargs)
        length = args[0].shape[-1]
        wide = nn.functional.pad(args[0], (0, LANES - length), value=-torch.inf)
        return func(wide, **kwargs)[..., :length]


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
def has_onednn(precision: torch.dtype | None) -> bool:
    native = ("AVX512", "AVX2") if precision == torch.int8 else ("AVX512",)
    pays = torch.backends.cpu.get_cpu_capability() in native
    return pays and stands_in(partial(onednn_linear, precision=precision))


def onednn_linear(layer: nn.Linear, precision: torch.dtype | None) -> Callable[[Tensor], Tensor]:
    """torch gives 32-bit products to MKL, which runs at half oneDNN's rate on AMD's AVX-512."""
    if precision == torch.int8:
        return _in_8_bits(layer)
    dtype = precision or torch.float32
    weight = layer.weight.detach().to(dtype)
    bias = None if layer.bias is None else layer.bias.detach().to(dtype)
    if precision:
        weight = torch.ops.mkldnn._reorder_linear_weight(weight, 1024)
    product = torch.ops.mkldnn._linear_pointwise
    return lambda inputs: product(inputs.to(dtype), weight, bias, "none", [], "")


def _in_8_bits(layer: nn.Linear) -> Callable[[Tensor], Tensor]:
    """Each token is rounded on a scale of its own, and so is each output's row of weights."""
    weight, product = layer.weight.detach(), torch.ops.onednn.qlinear_pointwise
    steps = weight.abs().amax(1).clamp(min=1e-12) / _LEVELS
    whole = torch.ops.onednn.qlinear_prepack((weight / steps[:, None]).round().char(), None)
    bias = torch.zeros(()) if layer.bias is None else layer.bias.detach()
    zeros = torch.zeros(len(weight), dtype=torch.int64)

    def forward(inputs: Tensor) -> Tensor:
        scaled = inputs.abs()
        step = scaled.amax(-1, keepdim=True) / 127 + 1e-12
        # torch casts to signed bytes nine times as fast. Flipping their top bit adds 128.
        rounded = torch.mul(inputs, 1 / step, out=scaled).round_().char().view(torch.uint8)
        rounded ^= 128
        sums = product(
            rounded, 1.0, 128, whole, steps, zeros, None, 1.0, 0, torch.float32, "none", [], ""
        )
        return torch.addcmul(bias, sums, step, out=sums)

    return forward
