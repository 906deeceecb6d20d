from collections import Counter

import pytest
import torch
from torch.overrides import TorchFunctionMode
from transformers import AutoConfig, AutoModel

from raysst.members.finetune import ByteDropout, quick_kernels
from raysst.predict import kernels
from raysst.predict.kernels import for_inference, stands_in


class Operators(TorchFunctionMode):
    """Counts the operators that run, by name."""

    def __init__(self):
        super().__init__()
        self.ran = Counter()

    def __torch_function__(self, func, types, args=(), kwargs=None):
        self.ran[func.__name__] += 1
        return func(*args, **(kwargs or {}))


@pytest.fixture(scope="module", params=["bert", "roberta", "mpnet", "distilbert", "modernbert"])
def model(request):
    torch.manual_seed(0)
    sizes = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2}
    config = AutoConfig.for_model(request.param, **sizes, initializer_range=0.1)
    return AutoModel.from_config(config).eval().requires_grad_(False)


def outputs(model, half=None):
    """The hidden states of a padded batch, and the operators that computed them."""
    ids = torch.randint(5, 99, (3, 9), generator=torch.Generator().manual_seed(0))
    mask = torch.arange(9) < torch.tensor([[9], [4], [1]])
    with torch.autocast("cpu", half, enabled=bool(half)), Operators() as operators:
        hidden = model(input_ids=ids, attention_mask=mask.long()).last_hidden_state
    return hidden[mask].float(), operators.ran


@pytest.mark.parametrize(("half", "tolerance"), [(None, 1e-4), (torch.bfloat16, 0.05)])
def test_quick_linear_layers_match_the_plain_ones_and_leave_the_model_as_it_is(
    half, tolerance, model, monkeypatch
):
    """oneDNN's are forced: they run on more processors than they are quicker on."""
    monkeypatch.setattr(torch.backends.cpu, "get_cpu_capability", lambda: "AVX512")
    monkeypatch.setattr(kernels, "has_onednn", kernels.has_onednn.__wrapped__)
    if not kernels.has_onednn(half):
        pytest.skip(f"this processor cannot run oneDNN in {half or torch.float32}")
    plain, before = outputs(model)
    quick, ran = outputs(for_inference(model, half, 9), half)
    assert (ran["_linear_pointwise"], ran["linear"]) == (before["linear"], 0)
    assert (quick - plain).norm() < tolerance * plain.norm()
    again, after = outputs(model)
    assert torch.equal(again, plain) and after == before


def test_linear_layers_in_8_bits_come_near_whatever_the_batch(model):
    if not kernels.has_onednn(torch.int8):
        pytest.skip("this processor has no quick 8-bit products")
    plain, before = outputs(model)
    quick, ran = outputs(for_inference(model, torch.int8, 9))
    assert (ran["qlinear_pointwise"], ran["linear"]) == (before["linear"], 0)
    assert 0 < (quick - plain).norm() < 0.05 * plain.norm()
    layer = kernels.onednn_linear(torch.nn.Linear(32, 8), torch.int8)
    rows = torch.randn(4, 32) * torch.tensor([[0.0], [1e-3], [1], [1e3]])
    assert torch.equal(layer(rows), torch.cat([layer(row) for row in rows.split(1)]))


def test_unfused_attention_matches_the_fused_one_and_is_taken_back(model, monkeypatch):
    monkeypatch.setattr(torch.cpu, "get_capabilities", dict)  # no AMX
    fused, half = "scaled_dot_product_attention", torch.bfloat16
    plain, before = outputs(model)
    if not before[fused]:
        pytest.skip(f"{model.config.model_type} has no fused attention")
    with quick_kernels(model, half, 9):
        training = outputs(model, half)
    for quick, ran in (training, outputs(for_inference(model, half, 9), half)):
        assert (ran[fused], ran["softmax"]) == (0, before[fused])
        assert (quick - plain).norm() < 0.05 * plain.norm()
    assert outputs(for_inference(model, half, 513), half)[1][fused] == before[fused]
    assert outputs(model)[1] == before


@pytest.mark.parametrize("rate", [0.001, 0.1, 0.5])
def test_dropout_keeps_its_rate_its_mean_and_its_seed(rate):
    ones, layer = torch.ones(999, 1001, requires_grad=True), torch.nn.Dropout(rate)
    with Operators() as operators, ByteDropout():
        torch.manual_seed(0)
        first, second = layer(ones), layer(ones)
        torch.manual_seed(0)
        assert torch.equal(layer(ones), first) and not torch.equal(first, second)
        assert torch.equal(layer.eval()(ones), ones)
    assert bool(operators.ran["random_"]) == (rate > 1 / 512)  # a lower one is left to torch
    assert (first == 0).float().mean().item() == pytest.approx(rate, rel=0.1)
    assert first.mean().item() == pytest.approx(1, abs=0.004)
    assert torch.equal(torch.autograd.grad(first.sum(), ones)[0], first)


def test_an_operator_that_is_gone_or_wrong_is_not_used():
    assert stands_in(lambda layer: layer)
    assert not stands_in(lambda layer: torch.ops.onednn.no_such_operator)
    assert not stands_in(lambda layer: lambda inputs: layer(inputs) - layer.bias)
