from collections import Counter

import numpy as np
import pytest
import torch
from torch.overrides import TorchFunctionMode
from transformers import AutoConfig, AutoModel

from raysst.members.finetune import ByteDropout
from raysst.predict import kernels
from raysst.predict.kernels import WideSoftmax, for_inference, stands_in
from raysst.predict.packing import Packing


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
    quick, ran = outputs(for_inference(model, half), half)
    assert (ran["_linear_pointwise"], ran["linear"]) == (before["linear"], 0)
    assert (quick - plain).norm() < tolerance * plain.norm()
    again, after = outputs(model)
    assert torch.equal(again, plain) and after == before


def test_linear_layers_in_8_bits_come_near_whatever_the_batch(model):
    if not kernels.has_onednn(torch.int8):
        pytest.skip("this processor has no quick 8-bit products")
    plain, before = outputs(model)
    quick, ran = outputs(for_inference(model, torch.int8))
    assert (ran["qlinear_pointwise"], ran["linear"]) == (before["linear"], 0)
    assert 0 < (quick - plain).norm() < 0.05 * plain.norm()
    layer = kernels.onednn_linear(torch.nn.Linear(32, 8), torch.int8)
    rows = torch.randn(4, 32) * torch.tensor([[0.0], [1e-3], [1], [1e3]])
    assert torch.equal(layer(rows), torch.cat([layer(row) for row in rows.split(1)]))


def test_a_widened_softmax_changes_nothing(model):
    model.set_attn_implementation("eager")
    plain, _ = outputs(model)
    with Operators() as operators, WideSoftmax():
        wide, ran = outputs(model)
    assert operators.ran["pad"] - ran["pad"] == ran["softmax"] > 0
    torch.testing.assert_close(wide, plain)


@pytest.mark.parametrize("kind", ["bert", "roberta"])
@pytest.mark.parametrize("dropout", [0.0, 1e-12])  # any rate takes the unfused attention
@pytest.mark.parametrize("lengths", [[9, 4, 1], [16, 17, 33, 2], [1]])
def test_packed_tokens_get_the_states_and_gradients_that_transformers_gives(kind, dropout, lengths):
    torch.manual_seed(0)
    sizes = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2, "vocab_size": 99}
    rates = {"attention_probs_dropout_prob": dropout, "hidden_dropout_prob": 0.0}
    config = AutoConfig.for_model(kind, **sizes, **rates, initializer_range=0.2)
    body, lengths = AutoModel.from_config(config, add_pooling_layer=False), np.array(lengths)
    mask = torch.tensor(np.arange(lengths.max()) < lengths[:, None])
    ids = torch.where(mask, torch.randint(5, 99, mask.shape), config.pad_token_id)
    packing = Packing(lengths, torch.from_numpy)
    packed = packing.through(body.encoder.layer, packing.packed(body.embeddings(ids)))
    both = packed[packing.present], body(ids, attention_mask=mask.long()).last_hidden_state[mask]
    torch.testing.assert_close(*both, atol=1e-4, rtol=1e-4)
    direction = torch.randn_like(both[0])
    gradients = (torch.autograd.grad(each, list(body.parameters()), direction) for each in both)
    torch.testing.assert_close(*gradients, atol=1e-3, rtol=1e-3)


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
