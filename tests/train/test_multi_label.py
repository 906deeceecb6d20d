"""Several labels a row, from training to every use of the run."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import f1_score, roc_auc_score

import raysst
from raysst.methods.registry import METHODS
from raysst.train.compare.entries import entries_for
from raysst.train.plan import resolve
from raysst.train.run import load_inputs
from tests import topics
from tests.runner import assert_same_run, card_probabilities, run

POOL, TEST = topics.tagged(300, 1), topics.tagged(90, 2)
NOISY = topics.flipped(POOL)
WRONG = set(POOL["id"][POOL["label"] != NOISY["label"]])


@pytest.fixture(scope="module")
def tagged(given):
    def arguments(method, **more):
        pool = {"unlabeled": POOL[["id", "text"]]} if method == "rst" else {"noisy": NOISY}
        return given(method, labeled=topics.tagged(80, 0), test=TEST, **pool) | more

    return arguments


@pytest.fixture(scope="module")
def runs(tagged, teacher, tmp_path_factory):
    folder = tmp_path_factory.mktemp("tagged")
    return {
        m: getattr(raysst, m)(out=folder / m, **tagged(m, teacher=teacher)) for m in ("rst", "wct")
    }


def matrix(rows):
    return np.array([np.isin(list(topics.TOPICS), row) for row in rows])


@pytest.mark.parametrize("method", ["rst", "wct"])
def test_every_model_scores_as_stated_by_scikit_learns_count(method, runs):
    true, metrics = matrix(TEST["label"].str.split(",")), runs[method].metrics
    assert metrics["multi_label"] and "several labels" in metrics["decided"][0]
    for name, scores in metrics["scores"].items():
        model = raysst.load(runs[method].path, use=name)
        predicted = matrix(model.predict(TEST))
        for average in ("micro", "macro"):
            expected = f1_score(true, predicted, average=average)
            assert scores[f"{average}_f1"] == pytest.approx(expected) and expected > 0.85
        assert model.evaluate(TEST)["accuracy"] == (true == predicted).all(1).mean()
    assert "micro-F1" in Path(runs[method].path, "report.html").read_text()


@pytest.mark.parametrize(
    "more",
    [
        {"frozen": True},
        {"tuning": "every-round", "rounds": 1},
        {"preset": "paper", "learning_rate": 3e-3, "epochs": 20, "closing_epochs": 20, "rounds": 1},
        {"dev": topics.tagged(40, 3), "shares": "food=0.5", "rounds": 1},
    ],
    ids=["frozen", "every-round", "paper", "dev and shares"],
)
def test_the_other_forms_of_rst_learn_it(more, tagged):
    scores = raysst.rst(**tagged("rst", **more)).metrics["scores"]
    assert scores["rst"]["macro_f1"] > 0.85


@pytest.mark.parametrize(
    "more",
    [
        {},
        {"labeled": None},
        {"tuning": "every-round", "cross_fit": False},
        {"correct": False, "frozen": True},
    ],
    ids=["default", "no clean rows", "networks", "data map"],
)
def test_the_audit_finds_the_row_and_the_label(more, tagged, runs):
    audit = (raysst.wct(**tagged("wct", **more)) if more else runs["wct"]).audit.set_index("id")
    assert roc_auc_score(audit.index.isin(WRONG), -audit["confidence"]) > 0.9
    true, given = (rows.set_index("id")["label"].str.split(",").map(set) for rows in (POOL, NOISY))
    assert np.mean([{audit["suspect"][id_]} == true[id_] ^ given[id_] for id_ in WRONG]) > 0.8
    for id_, row in audit.iterrows():
        add, remove, predicted = (
            {*row[k].split(",")} - {""} for k in ("add", "remove", "predicted")
        )
        assert (given[id_] | add) - remove == predicted


def test_corrected_has_fewer_wrong_rows_in_the_users_own_notation(tagged, tmp_path):
    noisy = NOISY.assign(label=NOISY["label"].str.replace(",", ";"))
    clean = pd.concat([POOL.head(60), topics.tagged(20, 0)])
    found = raysst.wct(out=tmp_path, **tagged("wct", noisy=noisy, labeled=clean, frozen=True))
    corrected = pd.read_csv(tmp_path / "corrected.csv")
    wrong = corrected["label"].str.replace(";", ",") != POOL["label"]
    assert wrong[60:].mean() < 0.15 and not wrong[:60].any()
    assert (corrected["changed"] == (corrected["label"] != noisy["label"])).all()
    assert f"changes: {corrected['changed'].sum()}." in found.metrics["noise"]["sentence"]
    low, high = found.metrics["noise"]["interval"]
    assert low < 0.2 < high


def test_votes_are_weighed_by_their_sources(tagged):
    rng = np.random.default_rng(0)
    votes = POOL[["id", "text"]].assign(
        careful=POOL["label"].where(rng.random(300) < 0.7, ""),
        hasty=NOISY["label"],
        guessing=rng.permutation(POOL["label"]),
        rule=np.where(POOL["text"].str.count("bread") > 0, "food", ""),
    )
    found = raysst.wct(**tagged("wct", noisy=votes, labeled=None, vote_columns=list(votes)[2:]))
    assert list(found.metrics["sources"])[2:] == ["hasty", "guessing"]
    audit = found.audit.set_index("id").loc[POOL["id"]]
    assert (audit["predicted"] == POOL["label"].to_numpy()).mean() > 0.9


def test_a_row_of_no_class_is_learned_and_named(tagged):
    tables = {"labeled": topics.tagged(90, 0, True), "unlabeled": topics.tagged(300, 1, True)}
    found = raysst.rst(**tagged("rst", frozen=True, test=None, **tables))
    assert found.labels == list(topics.TOPICS)
    texts = ["the a of and the a of", "", "bread soup rice salt apple goal team race ball coach"]
    assert found.predict(texts) == [["none"], [], ["food", "sport"]]


def test_a_rare_label_is_learned_and_named_in_the_report(tagged, tmp_path):
    labeled = topics.tagged(200, 0)
    rare = labeled["label"].str.contains("travel")
    labeled = pd.concat([labeled[~rare], labeled[labeled["label"] == "travel"].head(2)])
    found = raysst.rst(out=tmp_path, **tagged("rst", frozen=True, labeled=labeled))
    assert "travel" in found.use("rst").predict(["train hotel map ticket beach flight"])[0]
    assert "one or two labeled rows" in (tmp_path / "report.html").read_text()


@pytest.mark.parametrize("suffix", ["csv", "jsonl", "parquet"])
def test_predictions_are_joined_or_listed_and_read_back(suffix, runs, cli, tmp_path):
    texts, out = pd.DataFrame({"text": [*TEST["text"], " "], "n": 1}), tmp_path / f"out.{suffix}"
    texts.to_csv(tmp_path / "new.csv", index=False)
    assert cli("predict", runs["rst"].path, tmp_path / "new.csv", "--out", out).code == 0
    if suffix == "csv":
        cells = pd.read_csv(out, na_filter=False)["predicted"]
        rows = [cell.split(",") if cell else [] for cell in cells]
    elif suffix == "jsonl":
        rows = [json.loads(line)["predicted"] for line in out.read_text().splitlines()]
    else:
        rows = list(map(list, pd.read_parquet(out)["predicted"]))
    assert rows == runs["rst"].predict(texts) and rows[-1] == []
    ended = cli("evaluate", runs["rst"].path, out, "--label-column", "predicted")
    assert ended.out.startswith("macro-F1 100.0, micro-F1 100.0, accuracy 100.0")


def test_precision_counts_a_row_as_right_only_if_all_its_labels_are(runs):
    rows = topics.tagged(600, 5)
    predicted = pd.Series(map(",".join, runs["rst"].predict(rows, precision=0.9)))
    answered = predicted != ""
    assert answered.mean() > 0.3 and (predicted == rows["label"])[answered].mean() >= 0.9


def test_the_runs_own_tables_go_back_in(runs, tagged):
    first, gold = runs["rst"], POOL.set_index("id")["label"]
    disputed, asked = (
        t.assign(label=t["id"].map(gold)) for t in (first.disputed, first.label_next)
    )
    for name, right in first.settle(disputed)["right"].items():
        predicted = list(map(",".join, first.use(name).predict(disputed)))
        assert right == sum(disputed["label"] == predicted)
    again = raysst.rst(**tagged("rst", frozen=True, labeled=[topics.tagged(80, 0), asked]))
    assert again.metrics["rows"]["suggested"] == len(asked) == 100


def test_the_model_card_and_the_onnx_graph_give_the_same_labels(runs, cli, tmp_path, capsys):
    assert cli("export", runs["rst"].path, "--onnx", "--out", tmp_path / "onnx").code == 0
    texts = TEST["text"].head(20).tolist()
    for folder in (Path(runs["rst"].path, "model"), tmp_path / "onnx"):
        probabilities = card_probabilities(folder, texts)
        np.testing.assert_allclose(probabilities, runs["rst"].predict_proba(texts), atol=1e-4)
        assert capsys.readouterr().out.splitlines()[-1] == str(runs["rst"].predict(texts))


def test_it_resumes(tagged, teacher, runs, tmp_path):
    def listen(stage):
        if stage.round == 2:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        run("wct", tagged("wct", teacher=teacher), tmp_path, listen)
    run("wct", tagged("wct", teacher=teacher), tmp_path, resume=True)
    assert_same_run(tmp_path, runs["wct"], TEST)


def test_a_baseline_without_such_a_form_is_refused_by_name(tagged, tmp_path):
    assert not METHODS["ups"].several
    with pytest.raises(raysst.InputError, match="ups has no form for several labels"):
        raysst.rst(out=tmp_path / "run", **tagged("rst") | {"method": "ups"})
    assert not (tmp_path / "run").exists()
    for name in ("labels-only", "ds"):
        found = raysst.wct(**tagged("wct", frozen=True) | {"method": name})
        assert found.metrics["scores"][name]["micro_f1"] > 0.85


def test_the_estimator_takes_and_gives_an_indicator_matrix(tiny):
    true = matrix(POOL["label"].str.split(",")).astype(float)
    y = np.where(np.arange(300)[:, None] < 80, true, np.nan)
    settings = {"engine": "local", "threads": 1, "folds": 2}
    model = raysst.TextClassifier(tiny, frozen=True, settings=settings).fit(POOL["text"], y)
    predicted = model.predict(POOL["text"])
    assert model.classes_.tolist() == [0, 1, 2]
    assert f1_score(true, predicted, average="macro") > 0.85
    assert model.score(POOL["text"], y) == (predicted == true)[:80].all(1).mean()
    assert (predicted >= (model.predict_proba(POOL["text"]) > 0.5)).all()


def test_a_warm_start_with_no_new_row_has_no_score(tagged, runs):
    more = {"model": f"{runs['rst'].path}/model", "frozen": True, "test": None}
    found = raysst.rst(**tagged("rst", **more))
    assert found.metrics["scored_on"] == "none" and found.evaluate(TEST)["macro_f1"] > 0.85


def test_a_comparison_takes_the_methods_that_learn_several_labels(tagged):
    plan, task, *_ = load_inputs(resolve("rst", tagged("rst", frozen=True)))
    assert [entry.name for entry in entries_for(plan, [], (), task.target)] == [
        "labels-only",
        "rst",
    ]


def test_evaluate_reads_labels_as_the_run_did(tagged, tmp_path):
    def spaced(rows):
        return rows.assign(label=rows["label"].str.replace(",", " ").replace("none", "[]"))

    rows, forms = topics.tagged(90, 3, True), {"label_separator": " ", "empty_list": "none"}
    labeled = spaced(topics.tagged(90, 0, True))
    raysst.rst(out=tmp_path, **tagged("rst", frozen=True, labeled=labeled, test=None, **forms))
    found = raysst.load(tmp_path)
    scores, listed = found.evaluate(spaced(rows)), rows.assign(label=rows["label"].str.split(","))
    assert scores["rows"] == 90 and scores["macro_f1"] == found.evaluate(listed)["macro_f1"] > 0.8
    vectors = rows.assign(label=matrix(listed["label"]).astype(int).tolist())
    assert found.evaluate(vectors, classes=list(topics.TOPICS)) == scores
    assert found.evaluate(listed.explode("label")) == scores
    new = spaced(rows).replace({"label": {"food": "food C#"}})
    assert list(found.evaluate(new)["unknown_classes"]) == ["C#"]
