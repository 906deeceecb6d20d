"""The target against scipy, scikit-learn and torch; and nothing else does its work."""

import ast
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from scipy.stats import entropy
from sklearn.metrics import accuracy_score, classification_report, f1_score
from sklearn.utils.class_weight import compute_sample_weight

import raysst
from raysst.core.labels import same
from raysst.core.target import AnyOf, OneOf


@pytest.fixture(params=range(8))
def case(request):
    """The logits of three members, and labels in which some classes may be missing."""
    rng = np.random.default_rng(request.param)
    classes, rows = rng.integers(2, 12), rng.integers(5, 40)
    logits = rng.normal(0, rng.choice([0.1, 3, 300]), (3, rows, classes))
    return SimpleNamespace(
        target=OneOf(tuple(f"class {code}" for code in range(classes))),
        logits=logits,
        probabilities=torch.tensor(logits).softmax(-1).numpy(),
        labels=rng.integers(classes, size=rows),
        predicted=rng.integers(classes, size=rows),
        weights=rng.random(rows),
    )


def test_probabilities_are_the_softmax_of_arrays_and_tensors_alike(case):
    target, logits = case.target, case.logits
    for found in (target.probabilities(logits), target.activation(torch.tensor(logits))):
        np.testing.assert_allclose(found, case.probabilities, atol=1e-12)


def test_an_ensemble_averages_probabilities_after_the_temperature(case):
    expected = (torch.tensor(case.logits) / 2.5).softmax(-1).mean(0)
    np.testing.assert_allclose(case.target.ensemble(case.logits, 2.5), expected, atol=1e-12)


def test_the_decision_is_the_likeliest_class_and_its_probability_the_confidence(case):
    confidence, decided = torch.tensor(case.probabilities).max(-1)
    np.testing.assert_array_equal(case.target.decide(case.probabilities), decided)
    np.testing.assert_array_equal(case.target.predict(case.logits), decided)
    np.testing.assert_array_equal(case.target.confidence(case.probabilities), confidence)


def test_uncertainty_is_the_entropy_even_where_a_probability_is_zero(case):
    expected = entropy(case.probabilities, axis=-1)
    np.testing.assert_allclose(case.target.uncertainty(case.probabilities), expected, atol=1e-12)
    assert not case.target.uncertainty(case.target.encode(case.labels)).any()


def test_the_loss_is_torchs_cross_entropy_for_hard_and_soft_targets(case):
    logits, soft = torch.tensor(case.logits[0]), case.probabilities[1]
    for ours, theirs in ((case.target.encode(case.labels), case.labels), (soft, soft)):
        expected = torch.nn.functional.cross_entropy(logits, torch.tensor(theirs), reduction="none")
        torch.testing.assert_close(case.target.loss(torch.tensor(ours), logits), expected)


def test_a_row_with_no_label_is_all_zeros_and_loses_nothing(case):
    targets = case.target.encode(np.array([-1, 1]))
    assert np.argwhere(targets).tolist() == [[1, 1]]
    assert case.target.loss(torch.tensor(targets), torch.tensor(case.logits[0, :2]))[0] == 0


def test_balanced_weights_are_scikit_learns(case):
    weights = case.target.balanced_weights(case.target.encode(case.labels))
    np.testing.assert_allclose(weights, compute_sample_weight("balanced", case.labels))


@pytest.mark.parametrize("weighted", [False, True])
def test_scores_are_scikit_learns_over_the_classes_that_have_rows(weighted, case):
    pair, present = (case.labels, case.predicted), np.unique(case.labels)
    weights = case.weights if weighted else None
    scores = case.target.scores(*pair, weights)
    report = classification_report(
        *pair, labels=present, sample_weight=weights, zero_division=0, output_dict=True
    )
    assert scores["macro_f1"] == pytest.approx(report["macro avg"]["f1-score"])
    assert scores["accuracy"] == pytest.approx(accuracy_score(*pair, sample_weight=weights))
    assert list(scores["per_class"]) == [f"class {code}" for code in present]
    for code, found in zip(present, scores["per_class"].values(), strict=True):
        expected = report[str(code)] | {"support": (case.labels == code).sum()}
        expected["f1"] = expected.pop("f1-score")
        assert found == pytest.approx(expected)


def test_the_quick_macro_f1_is_scikit_learns(case):
    expected = f1_score(case.labels, case.predicted, labels=np.unique(case.labels), average="macro")
    assert case.target.macro_f1(case.labels, case.predicted) == pytest.approx(expected)


@pytest.mark.parametrize("form", [OneOf, AnyOf, partial(AnyOf, none="none")])
def test_an_error_below_half_the_lead_changes_no_decision(form):
    rng, target = np.random.default_rng(0), form(tuple("abcde"))
    logits = rng.normal(-1, 2, (5000, 5))
    near = target.leads(logits) < 0.2
    moved = target.predict(logits + rng.uniform(-0.1, 0.1, logits.shape))
    changed = ~same(target.predict(logits), moved)
    assert changed.any() and near[changed].all()
    assert near.mean() < 0.4
    # Nor is a lead understated: moving one logit by that much changes the decision.
    nudged = [target.predict(logits + step) for step in 0.2 * np.vstack([np.eye(5), -np.eye(5)])]
    assert np.any([~same(target.predict(logits), each) for each in nudged], axis=0)[near].all()


NOT_ABOUT_A_ROWS_CLASSES = [
    ("label/language.py", "log_softmax"),  # token likelihoods, with a cache
    ("label/language.py", "log_softmax"),  # and without
    ("members/losses.py", "log_softmax"),  # the contrastive loss, over a batch's other rows
    ("methods/shares.py", "argmax"),  # the choice of a prior
    ("predict/kernels.py", "softmax"),  # attention
    ("predict/novelty.py", "softmax"),  # nearness to clusters
    ("predict/packing.py", "softmax"),  # attention
    ("project/choice.py", "argmax"),  # the row that covers most
    ("serve/answers.py", "softmax"),  # a request's `function_to_apply`
    ("train/exits.py", "argmax"),  # the first exit that a row may take
]


def test_nothing_but_the_target_calls_softmax_or_argmax():
    source, found = Path(raysst.__file__).parent, []
    for path in sorted(set(source.rglob("*.py")) - set(source.glob("core/target/*.py"))):
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            name = getattr(node, "attr", None) or getattr(node, "id", None)
            if name in ("softmax", "log_softmax", "argmax", "Softmax", "LogSoftmax"):
                found.append((path.relative_to(source).as_posix(), name))
    assert found == NOT_ABOUT_A_ROWS_CLASSES
