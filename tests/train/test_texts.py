"""Long texts, several columns and other languages."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml

import raysst
from raysst.core.settings import MULTILINGUAL, Settings
from raysst.data.loading import read_task
from raysst.methods.length import Lengths
from raysst.predict.chunks import Chunking, chunks_of
from raysst.predict.tokens import is_cut
from raysst.train.checks import tokenizer_of
from raysst.train.choices import for_language
from raysst.train.plan import resolve
from tests import topics
from tests.runner import assert_same_run, card_probabilities, run

SHORT = {"max_tokens": 16}


def filler(rng, words=topics.WORDS[-4:], size=40):
    return " ".join(rng.choice(words, size))


def documents(rows, seed, telling):
    """The topic shows only at the start, among other topics' words, or only at the end."""
    rng, short = np.random.default_rng(seed), topics.table(rows, seed)
    if telling == "start":
        texts = [f"{text} {filler(rng, topics.WORDS, 90)}" for text in short["text"]]
    else:
        texts = [f"{filler(rng, size=25)} {text} {text}" for text in short["text"]]
    return short.assign(text=texts)


@pytest.fixture(scope="module")
def long(given):
    def arguments(method, telling, **more):
        labeled, pool, test = (documents(n, at, telling) for at, n in enumerate((60, 200, 90)))
        pool = {"unlabeled": pool} if method == "rst" else {"noisy": topics.corrupted(pool)}
        return given(method, labeled=labeled, test=test, **pool, **SHORT) | more

    return arguments


@pytest.fixture(scope="module")
def whole(long, tmp_path_factory):
    return raysst.rst(out=tmp_path_factory.mktemp("whole"), **long("rst", "end"))


@pytest.mark.parametrize("seed", range(20))
def test_chunks_hold_the_text_in_order_and_no_column_is_crowded_out(seed):
    rng = np.random.default_rng(seed)
    columns = [mark * int(10 ** rng.uniform(0, 4)) for mark in "abc"]
    width, most = int(rng.integers(30, 500)), int(rng.integers(1, 9))
    chunks = chunks_of(columns, width, most)
    read = "".join(chunks)[: width * most]
    assert len(chunks) <= most and (most == 1 or max(map(len, chunks)) <= width)
    assert list(letters := read.replace("\n", "")) == sorted(letters)
    for column in columns:
        assert read.count(column[0]) >= min(len(column), width * most // 3) - 4
    assert len(read) == min(width * most, sum(map(len, columns)) + 4)


@pytest.mark.parametrize(
    ("method", "more"),
    [
        ("rst", {"frozen": True}),
        ("rst", {"tuning": "every-round", "rounds": 1}),
        ("wct", {"labeled": None}),
    ],
    ids=["frozen", "every-round", "no clean rows"],
)
@pytest.mark.parametrize(("telling", "said"), [("start", "first 16 tokens"), ("end", "8 chunks")])
def test_the_labeled_rows_choose_how_much_is_read(method, more, telling, said, long):
    metrics = getattr(raysst, method)(**long(method, telling, **more)).metrics
    assert said in metrics["decided"][-1]
    assert metrics["scores"][method]["accuracy"] > 0.75
    if telling == "start":
        [warning] = [warning for warning in metrics["warnings"] if "cut short" in warning]
        rows = 290 if "labeled" in more else 350
        assert warning.startswith(f"{rows} of {rows} texts will be cut short, at 16 tokens")


def test_a_text_is_cut_if_any_of_its_words_is_not_read(tiny):
    spec = tokenizer_of(tiny, None, 8)
    texts = ["bread soup", "a " * 7, "harbour " * 5, "harbour " * 9, "harbour\n\n\nharbour "]
    for chunking, cut in [
        (Chunking(), [False, True, False, True, False]),
        (Chunking(24, 2), [False, True, False, True, False]),
        (Chunking(24, 4), [False, True, False, False, False]),
        (Chunking(12, 1, columns=True), [False, True, False, True, True]),
    ]:
        assert is_cut(spec.load(), texts, None, chunking).tolist() == cut
    assert is_cut(spec.load(), ["a a a"] * 2, ["a", "a a a"], Chunking()).tolist() == [False, True]


def test_predict_says_how_many_texts_it_cut(whole, cli, tmp_path):
    def warnings(texts):
        pd.DataFrame({"text": texts}).to_csv(source := tmp_path / "in.csv")
        return cli("predict", whole.path, source, "--out", tmp_path / f"{len(texts)}.csv").err

    short = ["bread", "", "harbour " * 20]
    assert "cut" not in warnings(short)
    said = "2 of 5 texts were cut short: the model reads 8 chunks of 16 tokens."
    assert said in warnings([*short, "harbour " * 200, "a " * 20])


def test_the_setting_overrules_them_and_is_stored(long, whole, tmp_path):
    assert whole.metrics["scores"]["rst"]["accuracy"] > 0.75
    start = raysst.rst(out=tmp_path, **long("rst", "end", chunks=1, frozen=True))
    assert start.metrics["scores"]["rst"]["accuracy"] < 0.5
    assert yaml.safe_load((tmp_path / "config.yaml").read_text())["chunks"] == 1


def test_no_fold_chooses_by_the_rows_that_judge_it(long, monkeypatch):
    used, choose = [], Lengths.chunks

    def noting(lengths, without, *more):
        used.append(len(without))
        spoiled = np.where(np.isin(lengths.rows, without.rows)[:, None], np.nan, lengths.whole)
        return choose(Lengths(**vars(lengths) | {"whole": spoiled}), without, *more)

    monkeypatch.setattr(Lengths, "chunks", noting)
    found = raysst.rst(**long("rst", "end", test=None, rounds=1))
    assert used == [20] * 6 + [0] * 2  # for each of the two models
    assert found.metrics["scores"]["rst"]["accuracy"] > 0.8


def test_a_run_on_long_texts_resumes(long, whole, tmp_path):
    def listen(stage):
        if stage.round == 2:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        run("rst", long("rst", "end"), tmp_path, listen)
    run("rst", long("rst", "end"), tmp_path, resume=True)
    assert_same_run(tmp_path, whole, long("rst", "end")["test"])


def tickets(rows, seed):
    """The subject tells the topic, and comes after a body that does not."""
    rng, short = np.random.default_rng(seed), topics.table(rows, seed)
    subjects = [filler(rng, topics.TOPICS[label].split(), 4) for label in short["label"]]
    return short[["id", "label"]].assign(body=[filler(rng) for _ in subjects], subject=subjects)


@pytest.fixture(scope="module")
def columns(given, teacher, tmp_path_factory):
    tables = {"labeled": tickets(60, 0), "unlabeled": tickets(200, 1), "test": tickets(90, 2)}
    more = {"text_column": ["body", "subject"], "chunks": 1, "teacher": teacher, **SHORT}
    arguments = given("rst", frozen=True, **tables, **more)
    return raysst.rst(out=tmp_path_factory.mktemp("columns"), **arguments), arguments


def test_a_long_column_does_not_crowd_out_a_short_one(columns):
    found, arguments = columns
    for name, scores in found.metrics["scores"].items():
        assert found.use(name).evaluate(arguments["test"])["accuracy"] == scores["accuracy"] > 0.8


def test_predict_finds_the_columns_and_names_a_missing_one(columns, cli, tmp_path):
    (found, _), rows = columns, tickets(9, 3)
    rows[["subject", "id", "body"]].rename(columns=str.upper).to_csv(new := tmp_path / "new.csv")
    assert cli("predict", f"{found.path}/model", new, "--out", tmp_path / "out.csv").code == 0
    expected = found.predict(list(zip(rows["body"], rows["subject"], strict=True)))
    assert pd.read_csv(tmp_path / "out.csv")["predicted"].tolist() == expected
    rows.drop(columns="subject").to_csv(new)
    ended = cli("predict", found.path, new, "--out", tmp_path / "other.csv")
    assert ended.code == 2 and 'no column "subject"' in ended.err


def test_label_next_goes_back_in_beside_the_columns(columns, tmp_path):
    found, arguments = columns
    gold = arguments["unlabeled"].set_index("id")["label"]
    asked = tmp_path / "answers.csv"
    found.label_next.assign(label=lambda rows: rows["id"].map(gold)).to_csv(asked, index=False)
    again = raysst.rst(**arguments | {"labeled": [arguments["labeled"], asked], "teacher": "none"})
    assert again.metrics["rows"]["pool"] == 100


def test_the_cards_give_the_same_answers_without_raysst(whole, columns, cli, tmp_path):
    texts = [[text] for text in [*documents(4, 3, "end")["text"], "bread", "goal\n\n\n" * 500]]
    cells = [*tickets(5, 3)[["body", "subject"]].to_numpy().tolist(), ["", "bread soup"]]
    for at, (found, rows) in enumerate([(whole, texts), (columns[0], cells)]):
        assert cli("export", found.path, "--onnx", "--out", tmp_path / str(at)).code == 0
        for folder in (Path(found.path, "model"), tmp_path / str(at)):
            probabilities = card_probabilities(folder, rows)
            np.testing.assert_allclose(probabilities, found.predict_proba(rows), atol=1e-4)


ENGLISH = ["my card has not arrived yet", "u free 2nite? lol", "NSAID-induced hepatotoxicity"]
GERMAN = ["Meine Karte ist leider immer noch nicht angekommen", "Wie ändere ich mein Passwort?"]
LARGER = "sentence-transformers/paraphrase-multilingual-mpnet-base-v2"


@pytest.mark.parametrize(
    ("texts", "flags", "model"),
    [
        (ENGLISH, {}, Settings.model),
        (GERMAN, {}, MULTILINGUAL),
        (["我的卡还没有到", "パスワードを変更したいです"], {"preset": "best"}, LARGER),
        (GERMAN, {"preset": "best"}, LARGER),
        (ENGLISH * 5 + GERMAN, {}, MULTILINGUAL),
        (GERMAN, {"model": Settings.model}, Settings.model),
    ],
)
def test_the_language_chooses_the_encoder_unless_one_is_named(texts, flags, model):
    labeled = pd.DataFrame({"text": texts, "label": pd.factorize(pd.Series(texts))[0] % 2})
    plan = resolve("rst", {"labeled": labeled, "unlabeled": [f"{t}." for t in texts]} | flags)
    plan, task = for_language(plan, read_task(plan.inputs, plan.reading))
    assert plan.settings.model == model
    assert bool(task.decided) == (model != Settings.model)
    assert (plan.settings.teacher == Settings.teacher) == (model == Settings.model)


def test_the_best_preset_replaces_the_small_multilingual_encoder_of_a_stored_config(tmp_path):
    tables = {"labeled": pd.DataFrame({"text": GERMAN, "label": [0, 1]}), "unlabeled": ["Danke"]}
    plan = resolve("rst", tables)
    task = read_task(plan.inputs, plan.reading)
    (config := tmp_path / "config.yaml").write_text(for_language(plan, task)[0].to_yaml())
    again = resolve("rst", tables | {"config": config, "preset": "best"})
    assert for_language(again, task)[0].settings.model == LARGER
