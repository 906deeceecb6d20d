import json
from pathlib import Path

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from fastapi.testclient import TestClient
from scipy import stats
from sklearn.metrics import average_precision_score, cohen_kappa_score, roc_auc_score

import raysst
from raysst.predict.recall import Recall
from raysst.serve.answers import Batcher
from raysst.serve.app import app_for
from raysst.serve.guard import Guard
from tests import topics
from tests.runner import card_probabilities

LEVELS = [1, 2, 3, 10]


def stars(rows, seed):
    """The higher the level, the more of a text's words are of food."""
    rng, (food, sport, _) = np.random.default_rng(seed), map(str.split, topics.TOPICS.values())
    steps = rng.integers(4, size=rows)
    counts = rng.binomial(10, 0.1 + 0.8 * steps / 3)
    texts = [
        " ".join(rng.permutation([*rng.choice(food, k), *rng.choice(sport, 10 - k)]))
        for k in counts
    ]
    return pd.DataFrame({"text": texts, "label": np.array(LEVELS)[steps]})


def served(run, texts, **parameters):
    with TestClient(app_for(Batcher(run._saved.predictor), Guard()), "http://localhost") as client:
        return client.post("/", json={"inputs": list(texts), "parameters": parameters}).json()


@pytest.mark.parametrize("frozen", [True, False])
def test_ordered_classes_are_scored_and_predicted_as_a_scale(frozen, given, cli, tmp_path):
    test = stars(200, 2)
    tables = {"labeled": stars(120, 0), "unlabeled": stars(300, 1)[["text"]], "test": test}
    run = raysst.rst(out=tmp_path / "run", **given("rst", frozen=frozen, ordered=True, **tables))
    said, scores = np.array(run.predict(test), int), run.evaluate(test)
    assert run.labels == list(map(str, LEVELS))
    assert scores["kappa"] == pytest.approx(
        cohen_kappa_score(test["label"], said, weights="quadratic")
    )
    assert scores["mean_error"] == pytest.approx(np.abs(test["label"] - said).mean())
    own = run.metrics["scores"][run.metrics["kept"]]
    assert 0.6 < own["interval"]["kappa"][0] < scores["kappa"] < own["interval"]["kappa"][1]
    assert "of kappa" in run.verdict and run.metrics["headline"].startswith("Kappa")
    test.to_csv(tmp_path / "test.csv", index=False)
    cli("predict", run.path, tmp_path / "test.csv", "--out", tmp_path / "said.csv")
    for expected in (
        pd.read_csv(tmp_path / "said.csv")["expected"],
        run.expected(test),
        [row[0]["expected"] for row in served(run, test["text"])],
    ):
        np.testing.assert_allclose(expected, run.predict_proba(test) @ LEVELS, atol=1e-4)
    assert list(card_probabilities(tmp_path / "run/model", list(test["text"][:3])).shape) == [3, 4]
    with pytest.raises(raysst.InputError, match="only neighbours"):
        raysst.load(run.path, rename={"1": "3"})


def test_an_ordered_audit_lists_far_misses_first(given):
    noisy = stars(400, 1)
    far = noisy.index[noisy["label"] == 1][:10]
    noisy.loc[far, "label"] = 10
    run = raysst.wct(
        **given("wct", frozen=True, ordered=True, labeled=stars(80, 0), noisy=noisy, test=None)
    )
    assert run.audit["distance"].dropna().is_monotonic_decreasing
    assert run.audit["text"][:12].isin(noisy["text"][far]).sum() >= 8


def test_numbers_sort_as_numbers_and_names_need_their_order(cli, files, tiny, tmp_path):
    stars(60, 0).to_csv(table := tmp_path / "stars.csv", index=False)
    said = cli("check", "--labeled", table, "--model", tiny).out
    assert said.index("\n3 ") < said.index("\n10 ") and "add --ordered" in said
    assert "add --ordered" not in cli("check", "--labeled", table, "--ordered", "--model", tiny).out
    assert "lowest to the highest" in cli("check", "--labeled", files.labeled, "--ordered").err


@pytest.mark.parametrize(
    ("rows", "recall"), [(10, 0.9), (22, 0.9), (40, 0.9), (500, 0.95), (9000, 0.5)]
)
def test_a_recalls_threshold_is_the_binomial_bound(rows, recall):
    each = np.arange(rows)
    found = Recall(0 * each, each, each, np.array([rows])).threshold([0], recall)
    allowed = (stats.binom.cdf(np.arange(rows), rows, 1 - recall) <= 0.1).sum()
    assert found == (allowed - 1 if allowed else None)


def test_a_row_with_two_merged_labels_counts_once_towards_a_recall():
    pool = np.linspace(0, 1, 101)[:, None].repeat(2, 1)
    held = np.stack([np.linspace(0.1, 0.3, 22), np.linspace(0.5, 0.9, 22)], 1)
    few, enough = (Recall.of(np.ones((n, 2)), held[:n], pool, pool) for n in (11, 22))
    assert few.threshold([0, 1], 0.9) is None and "has 11." in few.shortfall([0, 1], 0.9)
    assert enough.threshold([0, 1], 0.9) == pytest.approx(0.5)


def test_a_scale_that_the_texts_do_not_tell_is_called_no_better_than_the_commonest(given):
    labeled = stars(80, 0).assign(label=[1] * 70 + [2, 3] * 5)
    test = stars(40, 2).assign(label=1)
    tables = {"labeled": labeled, "unlabeled": stars(200, 1)[["text"]], "test": test}
    headline = raysst.rst(**given("rst", frozen=True, ordered=True, **tables)).metrics["headline"]
    assert headline.startswith("Kappa") and headline.endswith("no better than that.")


def test_the_labeler_is_compared_with_the_answers_that_were_scored(given):
    noisy = stars(400, 1)
    tables = {"labeled": noisy[:120], "noisy": noisy, "test": None}
    metrics = raysst.wct(**given("wct", frozen=True, ordered=True, **tables)).metrics
    for name, scores in metrics["scores"].items():
        again = metrics["labeler"]["scores"][name]
        assert again["mean_error"] == pytest.approx(scores["mean_error"])


def test_a_recall_is_met_and_two_classes_get_ranking_scores(given, cli, tmp_path):
    def spam(rows, seed):
        table = stars(rows, seed)
        return table.assign(label=np.where(table["label"] == 10, "spam", "ham"))

    test = spam(600, 2)
    tables = {"labeled": spam(240, 0), "unlabeled": spam(600, 1)[["text"]], "test": test}
    run = raysst.rst(out=tmp_path / "run", **given("rst", frozen=True, **tables))
    is_spam, chances = test["label"] == "spam", run.predict_proba(test)[:, 1]
    for scores in (run.evaluate(test), run.metrics["scores"][run.metrics["kept"]]):
        assert scores["auroc"] == pytest.approx(roc_auc_score(is_spam, chances), abs=1e-3)
        assert scores["average_precision"] == pytest.approx(
            average_precision_score(is_spam, chances), abs=1e-3
        )
    flagged = run.flagged(test, recall={"spam": 0.9})
    assert flagged[is_spam].mean() >= 0.9 and flagged.mean() < 0.6
    assert [k[0]["flagged"] for k in served(run, test["text"][:99], recall="spam=0.9")] == list(
        flagged[:99]
    )
    test.to_csv(tmp_path / "test.csv", index=False)
    flags = "predict", run.path, tmp_path / "test.csv", "--out"
    assert cli(*flags, tmp_path / "a.csv", "--recall", "Spam=0.9").code == 0
    assert list(pd.read_csv(tmp_path / "a.csv")["flagged"]) == list(flagged)
    assert "more labeled rows" in cli(*flags, tmp_path / "b.csv", "--recall", "spam=0.99").err
    assert pd.read_csv(tmp_path / "b.csv")["flagged"].all()
    for wanted, cause in {"spam": "such as", "eggs=0.9": "no class", "spam=95": "between"}.items():
        assert cause in cli(*flags, tmp_path / "c.csv", "--recall", wanted).err


def test_merged_classes_add_up_wherever_the_model_is_loaded(finished, files, cli, tmp_path):
    run, flags = finished["rst"], ("--rename", "sport=leisure", "--rename", "Travel=Leisure")
    merged = raysst.load(run.path, rename={"sport": "leisure", "travel": "leisure"})
    added = run.predict_proba(files.test) @ [[1, 0], [0, 1], [0, 1]]
    assert merged.labels == merged.use("labels-only").labels == ["food", "leisure"]
    np.testing.assert_allclose(merged.predict_proba(files.test), added, atol=1e-5)
    scores = json.loads(cli("evaluate", run.path, files.test, "--json", *flags).out)
    assert scores["accuracy"] > 0.9 and scores["per_class"]["leisure"]["support"] == 60
    assert cli("export", run.path, "--onnx", "--out", tmp_path, *flags).code == 0
    assert onnxruntime.InferenceSession(tmp_path / "model.onnx").get_outputs()[0].shape[1] == 2
    texts = pd.read_csv(files.test)["text"].tolist()
    np.testing.assert_allclose(card_probabilities(tmp_path, texts), added, atol=1e-4)
    for rename, cause in (
        ("eggs=a", "no class"),
        ("food", "OLD=NEW"),
        (["food=a", "food=b"], "one new"),
    ):
        with pytest.raises(raysst.InputError, match=cause):
            raysst.load(run.path, rename=rename)


def test_a_renamed_class_wins_no_comparison(finished, given, files):
    labeled, test = (
        pd.read_csv(k).replace({"label": {"food": "meals"}}) for k in (files.labeled, files.test)
    )
    new, old = raysst.rst(**given("rst", frozen=True, labeled=labeled, test=None)), finished["rst"]
    result = new.evaluate(test, against=old)
    assert result["difference"] > 0.25 and result["outcome"] == "too close"
    assert result["sentence"].startswith("No winner") and result["shared"]["rows"] == 60
    result = new.evaluate(test, against=old, rename={"food": "meals"})
    assert abs(result["difference"]) < 0.1 and "shared" not in result


def test_unlabeled_may_repeat_and_a_mistyped_path_is_no_text(given, files, cli, tmp_path):
    topics.table(50, 9)[["text"]].to_csv(more := tmp_path / "more.csv", index=False)
    settings = given("rst", frozen=True)
    flags = (
        "rst",
        "--unlabeled",
        settings.pop("unlabeled"),
        "--out",
        tmp_path / "run",
        "--unlabeled",
    )
    assert "does not exist" in cli(*flags, tmp_path / "mor.csv", **settings).err
    assert cli(*flags, more, **settings).code == 0
    again = raysst.rst(config=Path(tmp_path, "run/config.yaml"))
    assert again.metrics["rows"]["pool"] == 350
