"""An encoder is used as its makers meant, or refused by name."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer import modules
from tokenizers import BertWordPieceTokenizer

import raysst
from raysst.core.target import OneOf
from raysst.predict.encoder import Encoder
from raysst.predict.featurizer import load_pretrained
from raysst.predict.recipe import POOLINGS
from raysst.predict.tokens import TokenizerSpec, tokenize
from raysst.train.choices import warnings_about
from raysst.train.plan import resolve
from tests import topics
from tests.data.test_reading import read
from tests.tiny import save_tiny_writer

TEXTS = [*topics.table(6, 0)["text"], "soup " * 50]
SHORT = {"rounds": 1, "dev": topics.table(30, 5)}  # no folds


def made(tiny, folder, pooling, *more, **options):
    torch.manual_seed(0)
    stack = [modules.Transformer(tiny, max_seq_length=20), modules.Pooling(32, pooling), *more]
    model = SentenceTransformer(modules=stack, prompts={"query": "the map of "}, **options)
    model.save(str(folder))
    return model


def features(folder):
    featurizer = load_pretrained(str(folder), None, "auto", 128, True).featurizer
    tokens = tokenize(featurizer.tokenizer.load(), TEXTS, None)
    return Encoder(featurizer, torch.device("cpu")).features(tokens)


@pytest.mark.parametrize("pooling", [*POOLINGS, ("cls", "mean")], ids=str)
@pytest.mark.parametrize("dressed", [False, True])
def test_features_are_sentence_transformers_own(pooling, dressed, tiny, tmp_path):
    width = 64 if isinstance(pooling, tuple) else 32
    more = [modules.Dense(width, 12), modules.Normalize()] * dressed
    model = made(tiny, tmp_path, pooling, *more, default_prompt_name="query" if dressed else None)
    np.testing.assert_allclose(features(tmp_path), model.encode(TEXTS), atol=1e-5)


def test_the_saved_model_keeps_the_recipe_and_a_plain_pooling_ignores_it(given, tiny, tmp_path):
    made(
        tiny,
        tmp_path / "encoder",
        "lasttoken",
        modules.Dense(32, 24, bias=False),
        default_prompt_name="query",
    )
    run = raysst.rst(out=tmp_path / "run", **given("rst", model=tmp_path / "encoder", **SHORT))
    logits = SentenceTransformer(str(tmp_path / "run/model")).encode(TEXTS)
    np.testing.assert_allclose(OneOf.probabilities(logits), run.predict_proba(TEXTS), atol=1e-4)
    assert features(tmp_path / "run/model").shape == (7, 24)
    plain, bare = (
        load_pretrained(str(at), None, "mean", 20).featurizer for at in (tmp_path / "encoder", tiny)
    )
    assert plain.fingerprint == bare.fingerprint
    (tmp_path / "run/model/config_sentence_transformers.json").unlink()
    with pytest.raises(raysst.InputError, match="its prompt"):
        raysst.load(tmp_path / "run")


def test_a_module_that_cannot_be_followed_is_named(tiny, tmp_path):
    made(tiny, tmp_path, "mean", modules.LayerNorm(32))
    with pytest.raises(raysst.InputError, match=r"LayerNorm.* pooling=mean"):
        features(tmp_path)


@pytest.mark.parametrize("normalized", [False, True])
def test_a_truncated_embedding_is_truncated_in_the_saved_model_too(
    normalized, given, tiny, tmp_path
):
    folder = tmp_path / "encoder"
    model = made(tiny, folder, "mean", *[modules.Normalize()] * normalized, truncate_dim=24)
    expected = model.encode(TEXTS, normalize_embeddings=normalized)
    np.testing.assert_allclose(features(folder), expected, atol=1e-5)
    run = raysst.rst(out=tmp_path / "run", **given("rst", model=folder, frozen=True, **SHORT))
    np.testing.assert_allclose(features(tmp_path / "run/model"), expected, atol=1e-5)
    logits = SentenceTransformer(str(tmp_path / "run/model")).encode(TEXTS)
    np.testing.assert_allclose(OneOf.probabilities(logits), run.predict_proba(TEXTS), atol=1e-4)


def test_a_bare_causal_model_is_pooled_at_its_last_token(tmp_path):
    folder = save_tiny_writer(tmp_path, topics.WORDS, "llama")
    expected = SentenceTransformer(folder).encode(TEXTS, normalize_embeddings=True)
    np.testing.assert_allclose(features(folder), expected, atol=1e-5)


def test_a_chat_template_is_refused_where_sentence_transformers_would_apply_it(tmp_path):
    bare = save_tiny_writer(tmp_path / "bare", topics.WORDS, "chat")
    SentenceTransformer(bare).save(str(tmp_path / "encoder"))
    for folder in (bare, tmp_path / "encoder"):
        with pytest.raises(raysst.InputError, match=r"a chat template.* pooling=mean"):
            features(folder)
    (tmp_path / "encoder/sentence_bert_config.json").write_text(
        "{}"
    )  # as saved by an older version
    expected = SentenceTransformer(str(tmp_path / "encoder")).encode(TEXTS)
    np.testing.assert_allclose(features(tmp_path / "encoder"), expected, atol=1e-5)


def test_missing_weights_are_refused_but_a_missing_pooler_is_not(tiny, tmp_path):
    path = Path(shutil.copytree(tiny, tmp_path / "model"), "model.safetensors")
    save_file({k: v.clone() for k, v in load_file(path).items() if "pooler" not in k}, path)
    np.testing.assert_array_equal(features(path.parent), features(tiny))
    save_file({k: v.clone() for k, v in load_file(path).items() if "query" not in k}, path)
    with pytest.raises(raysst.InputError, match="lacks 2 of its weights"):
        features(path.parent)


def test_a_t5_encoder_trains(given, tmp_path):
    folder = save_tiny_writer(tmp_path / "t5", topics.WORDS, "t5")
    transformers.T5EncoderModel.from_pretrained(folder).save_pretrained(folder)
    run = raysst.rst(**given("rst", model=folder, **SHORT))
    assert run.evaluate(topics.table(60, 3))["accuracy"] > 0.7


@pytest.mark.parametrize(
    ("text", "warned"),
    [
        ("Die Lieferung kam gestern beschädigt", True),
        ("the hepatotoxicity of rifampicin", False),
        ("bread soup rice", False),
    ],
)
def test_an_english_encoder_on_other_texts_gets_a_warning(text, warned):
    letters = [
        f"{start}{letter}" for start in ("", "##") for letter in "abcdefghijklmnopqrstuvwxyz"
    ]
    words = dict.fromkeys(
        ["[UNK]", "[CLS]", "[SEP]", "although", "throughout", *topics.WORDS, *letters]
    )
    english = BertWordPieceTokenizer({word: code for code, word in enumerate(words)}).to_str()
    labeled = pd.DataFrame({"text": [f"{text} {n}" for n in range(10)], "label": ["a", "b"] * 5})
    plan = resolve("rst", {"labeled": labeled, "model": "an/encoder"})
    warnings = warnings_about(plan, read(labeled), TokenizerSpec(english, 128))
    assert any("multilingual" in line for line in warnings) == warned
