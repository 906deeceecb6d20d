import pytest
from tokenizers import Tokenizer, models, pre_tokenizers

from raysst.predict.tokens import TokenizerSpec
from raysst.train.checks import tokenizer_of, warnings_for
from tests.data.test_reading import read, table


def unigram():
    tokenizer = Tokenizer(
        models.Unigram([("<unk>", 0), ("▁", -2), ("▁soup", -1), ("▁goal", -1)], 0)
    )
    tokenizer.pre_tokenizer = pre_tokenizers.Metaspace()
    return TokenizerSpec(tokenizer.to_str(), 128)


@pytest.mark.parametrize("kind", ["word pieces", "unigram"])
def test_texts_of_nothing_but_unknown_tokens_are_counted(kind, tiny):
    spec = unigram() if kind == "unigram" else tokenizer_of(tiny, None, 128)
    labeled = table(text=["soup 🍜", "goal"], label=["x", "y"])

    def said(pool):
        return [
            warning for warning in warnings_for(read(labeled, pool), spec) if "unknown" in warning
        ]

    assert said(["soup", " "]) == []
    [warning] = said(["🍜 🍜", "goal", "⚽"])
    assert 'such as "🍜 🍜": 2.' in warning
