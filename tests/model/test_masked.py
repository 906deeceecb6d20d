import numpy as np
import pytest

from raysst.model.encoder import load_pretrained
from raysst.model.masked import MaskedModel, hidden_count
from raysst.model.tokens import tokenize
from tests import topics


def test_scoring_only_the_hidden_tokens_gives_transformers_own_loss(tiny):
    loaded, table = load_pretrained(tiny, None, "mean", 128), topics.paired(topics.table(200, 0))
    model = MaskedModel.load(tiny, None, loaded.tokenizer)
    tokenizer = loaded.encoder.vocabulary.tokenizer()
    tokens = tokenize(tokenizer, list(table["text"]), list(table["text_pair"]))
    batch = model.mask(tokens, 0.15, 0)
    words = sum(len(row) - 3 for row in tokens)
    assert hidden_count(batch) / words == pytest.approx(0.15, abs=0.02)
    np.testing.assert_array_equal(batch["input_ids"], model.mask(tokens, 0.15, 0)["input_ids"])
    ours = model.summed_loss(model.network, batch).item() / hidden_count(batch)
    assert ours == pytest.approx(model.network(**batch).loss.item(), rel=1e-5)
    assert model.new_head
