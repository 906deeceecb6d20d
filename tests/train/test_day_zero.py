"""Runs that know some classes, or all, by their names and descriptions alone."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import raysst
from raysst.evaluate.estimate import Estimate
from tests import topics

FRESH = topics.table(150, 7)


@pytest.fixture(scope="module")
def unlabeled(given):
    def arguments(**more):
        return given("rst", **{"labeled": None, "test": None, "classes": topics.TOPICS} | more)

    return arguments


def test_descriptions_alone_give_a_model_and_a_draw_that_measures_the_next(
    unlabeled, files, cli, tmp_path
):
    classes, first = tmp_path / "classes.csv", tmp_path / "first"
    table = pd.DataFrame(topics.TOPICS.items(), columns=["label", "description"])
    table.to_csv(classes, index=False)
    settings = {key: value for key, value in unlabeled(classes=None).items() if value}
    said = cli("rst", "--classes", classes, "--out", first, **settings)
    assert "No score could be measured" in said.out, said.err
    run = raysst.load(first)
    assert run.metrics["scores"] == {} and run.evaluate(FRESH)["accuracy"] > 0.8
    assert "from the classes' names" in (first / "report.html").read_text()
    draw = run.label_next
    assert set(draw["picked"]) == {"random"} and not draw["margin"].is_monotonic_increasing
    draw["label"] = draw["id"].map(topics.table(300, 1).set_index("id")["label"])
    classes.unlink()  # the config has the descriptions
    second = raysst.rst(draw, config=first / "config.yaml")
    assert second.metrics["verdict"]["rows"] == 100
    assert second.metrics["scores"][second.metrics["kept"]]["accuracy"] > 0.8


def test_a_student_learns_from_names_and_test_rows_change_nothing(unlabeled, teacher, files):
    runs = [raysst.rst(**unlabeled(teacher=teacher, test=test)) for test in (None, files.test)]
    assert runs[1].metrics["scores"]["rst"]["accuracy"] > 0.8
    assert runs[0].predict_proba(FRESH) == pytest.approx(runs[1].predict_proba(FRESH), abs=1e-4)


def test_confidence_is_near_accuracy_and_low_where_the_pool_has_no_such_classes(unlabeled):
    run = raysst.rst(**unlabeled(frozen=True))
    sure = run.predict_proba(FRESH).max(1).mean()
    assert sure == pytest.approx(run.evaluate(FRESH)["accuracy"], abs=0.2)
    words = np.random.default_rng(0).choice(" ".join(topics.TOPICS.values()).split(), (300, 10))
    jumbled = list(map(" ".join, words))
    run = raysst.rst(**unlabeled(unlabeled=jumbled, frozen=True))
    assert run.predict_proba(jumbled).max(1).mean() < sure - 0.08


def test_a_class_with_no_labeled_row_is_found_by_its_description(unlabeled):
    labeled = topics.table(60, 0).query("label != 'travel'")
    run = raysst.rst(**unlabeled(labeled=labeled, frozen=True))
    assert run.evaluate(FRESH)["per_class"]["travel"]["f1"] > 0.7
    vague = raysst.rst(**unlabeled(labeled=labeled, frozen=True, classes=["food", "sport", "c17"]))
    assert any("no row to learn from: c17" in line for line in vague.metrics["warnings"])


def test_several_labels_a_row_from_descriptions(unlabeled):
    pool = topics.tagged(300, 1)[["text"]]
    run = raysst.rst(**unlabeled(unlabeled=pool, multi_label=True, frozen=True))
    assert run.evaluate(topics.tagged(150, 2))["micro_f1"] > 0.7


@pytest.mark.parametrize("names", [["A", "B"], ["c17", "c18"], ["food", "class_1", "class_2"]])
def test_names_that_mean_nothing_are_refused_before_any_training(names, unlabeled, tmp_path):
    with pytest.raises(raysst.InputError, match=f'neither: .*"{names[-1]}"'):
        raysst.rst(out=tmp_path / "run", **unlabeled(classes=names))
    assert not (tmp_path / "run").exists()


def test_the_labeler_is_scored_on_clean_rows_that_it_labeled_too(given, tmp_path):
    arguments = given("wct", labeled=topics.table(300, 1)[:60], frozen=True)
    labeler = raysst.wct(out=tmp_path, **arguments).metrics["labeler"]
    assert (labeler["rows"], labeler["scores"]["labeler"]["accuracy"]) == (60, 0.8)
    assert labeler["scores"]["wct"]["accuracy"] > 0.8
    assert "The labeler beside the models" in Path(tmp_path, "report.html").read_text()


def test_clean_rows_have_a_share_in_the_head_that_follows_their_number(given, monkeypatch):
    def heads():
        run = raysst.wct(
            **given("wct", labeled=topics.table(15, 0), frozen=True, class_names=False)
        )
        models = (run.use(name)._saved.predictor for name in ("wct", "labels-only"))
        return [model.classifiers[0].head["weight"] for model in models]

    monkeypatch.setattr(Estimate, "head", lambda _, head: head)  # with no calibration
    mixed, clean = heads()
    monkeypatch.setattr("raysst.methods.wct._ROWS_FOR_ALL", float("inf"))
    assert mixed == pytest.approx(5 / 6 * heads()[0] + clean / 6, abs=1e-3)
