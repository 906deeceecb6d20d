import numpy as np
import pytest
from scipy.stats import binomtest
from sklearn.metrics import f1_score

from raysst.methods.calibration import fit_temperature
from raysst.methods.lessons import macro_f1
from raysst.methods.problem import Shares
from raysst.methods.settings import Settings
from raysst.model.assurance import Record
from raysst.model.lesson import softmax
from raysst.runs.gap import accuracy_gap, macro_f1_gap
from raysst.runs.verdict import Compared, verdict_on
from raysst.workflow.judging import weights_to


@pytest.mark.parametrize("seed", range(10))
def test_the_difference_in_f1_is_scikit_learns(seed):
    rng = np.random.default_rng(seed)
    (labels, *predicted), weights = rng.integers(0, 9, (3, 12)), rng.random(9)
    assert macro_f1(labels, predicted[0]) == pytest.approx(
        f1_score(labels, predicted[0], average="macro")
    )
    ours, theirs = (
        f1_score(labels, own, average="macro", sample_weight=weights[labels]) for own in predicted
    )
    assert macro_f1_gap(labels, *predicted, weights, 0).difference == pytest.approx(ours - theirs)


def verdict(rows, our_errors, their_errors, **settings):
    labels = np.arange(rows) % 2
    ours, theirs = (labels ^ (np.arange(rows) < errors) for errors in (our_errors, their_errors))
    compared = Compared(labels, ours, theirs, np.ones(2), "rows")
    return verdict_on(compared, "rst", "labels-only", 60, Settings(**settings))


@pytest.mark.parametrize(
    ("rows", "our_errors", "their_errors", "outcome", "kept"),
    [
        (1000, 50, 100, "better", "rst"),
        (1000, 100, 50, "worse", "labels-only"),
        (60, 0, 4, "too close", "rst"),
        (60, 0, 7, "better", "rst"),
        (60, 6, 5, "too close", "labels-only"),
        (60, 5, 5, "no difference", "rst"),
        (4, 4, 0, "too close", "rst"),
    ],
)
def test_only_a_gap_beyond_noise_decides(rows, our_errors, their_errors, outcome, kept):
    found = verdict(rows, our_errors, their_errors)
    assert (found.outcome, found.kept) == (outcome, kept)
    assert f"Kept {kept}".lower() in found.sentence.lower()
    assert found.rows_to_settle == (None if outcome in ("better", "worse") else 60)


def test_a_stored_config_keeps_the_method_in_a_close_call():
    assert verdict(60, 6, 5, by_evidence=False).kept == "rst"


@pytest.mark.parametrize(
    ("rows", "shares"), [(60, [0.5, 0.5]), (80, [0.9, 0.1]), (300, [0.25] * 4)]
)
def test_equal_models_are_seldom_told_apart(rows, shares):
    rng, classes, claims = np.random.default_rng(0), len(shares), 0
    for seed in range(100):
        labels = rng.choice(classes, rows, p=shares)
        slips = rng.integers(1, classes, (2, rows)) * (rng.random((2, rows)) < 0.08)
        gap = macro_f1_gap(labels, *(labels + slips) % classes, np.ones(classes), seed)
        claims += gap.outcome != "too close"
    assert claims <= 7


def test_three_lucky_classes_of_one_row_decide_nothing():
    labels = np.append(np.arange(57) % 2, [2, 3, 4])
    assert macro_f1_gap(labels, labels, labels % 2, np.ones(5), 0).outcome == "too close"


def test_balanced_rows_do_not_hide_harm_to_the_common_class():
    labels = np.repeat([0, 1], 100)
    ours, theirs = labels.copy(), labels.copy()
    ours[:15], theirs[100:115] = 1, 0
    weights = weights_to(Shares(np.array([0.9, 0.1]), "estimated", ""), labels)
    assert macro_f1_gap(labels, ours, theirs, np.ones(2), 0).outcome == "too close"
    assert macro_f1_gap(labels, ours, theirs, weights, 0).outcome == "worse"


@pytest.mark.parametrize(("ours", "theirs"), [(5, 0), (6, 0), (38, 22), (39, 21), (10, 25), (0, 0)])
def test_settling_agrees_with_the_exact_sign_test(ours, theirs):
    gap = accuracy_gap(ours, theirs, 10, 0.2)
    decided = ours + theirs > 0 and binomtest(ours, ours + theirs).pvalue < 0.05
    assert (gap.outcome != "too close") == decided
    assert gap.difference == pytest.approx(0.2 * (ours - theirs) / (ours + theirs + 10))


def calibrated(rng, rows):
    probabilities = softmax(rng.normal(0, 4, (rows, 3)))
    return probabilities, rng.multinomial(1, probabilities).argmax(1)


@pytest.mark.parametrize("sharper", [1, 3])
def test_a_threshold_gives_its_precision_even_if_the_saved_model_is_surer(sharper):
    rng, reached = np.random.default_rng(0), []
    new, labels = calibrated(rng, 20_000)
    new = softmax(sharper * np.log(new))
    for _ in range(40):
        threshold, coverage = Record.of(*calibrated(rng, 300), np.ones(300), new).threshold(0.95)
        answered = new.max(1) >= threshold
        assert answered.mean() == pytest.approx(coverage, abs=0.01)
        reached.append((new.argmax(1) == labels)[answered].mean() >= 0.94)
    assert np.mean(reached) >= 0.85


def test_a_few_rows_vouch_for_no_high_precision():
    record = Record.of(np.tile([0.9, 0.1], (20, 1)), np.zeros(20), np.ones(20), None)
    assert record.threshold(0.99) is None
    assert record.threshold(0.8) == (0.9, 1)


@pytest.mark.parametrize("temperature", [0.5, 1, 3])
def test_calibration_recovers_a_known_temperature(temperature):
    rng = np.random.default_rng(0)
    logits = rng.normal(0, 2, (5000, 3))
    labels = rng.multinomial(1, softmax(logits)).argmax(1)
    assert fit_temperature(temperature * logits[None], labels) == pytest.approx(temperature, 0.1)


def test_a_few_rows_leave_a_calibrated_model_nearly_as_it_is():
    rng, moved = np.random.default_rng(0), []
    for _ in range(20):
        probabilities, labels = calibrated(rng, 60)
        fitted = (
            fit_temperature(np.log(probabilities)[None], labels, cautious=on)
            for on in (True, False)
        )
        moved.append(np.abs(np.log(list(fitted))))
    cautious, whole = np.array(moved).T
    assert (cautious <= whole).all()
    assert cautious.mean() < whole.mean() / 2


def test_many_rows_overrule_a_curve_that_does_not_fit():
    """The surest fifth of the rows is wrong a tenth of the time, and the rest never."""
    confidence, rows = np.linspace(0.999, 0.6, 20_000), np.arange(20_000)
    labels = (rows < 4000) & (rows % 10 == 0)
    record = Record.of(np.stack([confidence, 1 - confidence], 1), labels, np.ones(20_000), None)
    assert (record.bound[1000:] < record.precision[1000:] + 0.01).all()
