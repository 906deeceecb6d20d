"""Each score's interval, and what stands beside it."""

import numpy as np
import pytest
from scipy.stats import binomtest

from raysst.cli.terminal import results
from raysst.core.target import AnyOf, OneOf
from raysst.evaluate.scores import Gain, scores_of


def one_of(rng, rows, shares, slips):
    labels = rng.choice(len(shares), rows, p=shares)
    return labels, np.where(rng.random(rows) < slips, rng.choice(len(shares), rows), labels)


def any_of(rng, rows, shares, slips):
    labels = rng.random((rows, len(shares))) < shares
    return labels.astype(np.int8), (labels ^ (rng.random(labels.shape) < slips)).astype(np.int8)


@pytest.mark.parametrize(
    ("form", "rows", "shares", "slips"),
    [
        (one_of, 40, [0.5, 0.5], 0.06),
        (one_of, 100, [0.9, 0.1], 0.2),
        (one_of, 100, [0.4, 0.2, 0.2, 0.1, 0.05, 0.05], 0.3),
        (one_of, 200, [0.05] * 20, 0.4),
        (any_of, 100, [0.5, 0.3, 0.1], 0.08),
    ],
)
def test_an_interval_holds_the_true_score_nine_times_in_ten(form, rows, shares, slips):
    rng, names = np.random.default_rng(0), tuple(map(str, range(len(shares))))
    target = OneOf(names) if form is one_of else AnyOf(names, "none")
    truth, held, widths = target.scores(*form(rng, 50_000, shares, slips)), [], []
    for seed in range(50):
        drawn = form(rng, rows, shares, slips)
        intervals = scores_of(*drawn, np.ones(rows), target, Gain.none(target), seed)["interval"]
        held.append([low <= truth[key] <= high for key, (low, high) in intervals.items()])
        widths += [high - low for low, high in intervals.values()]
    assert np.mean(held, 0).min() >= 0.9
    assert np.mean(widths) < 2.2 / rows**0.5


@pytest.mark.parametrize("right", [0, 17, 40])
def test_the_interval_of_accuracy_is_clopper_and_pearsons(right):
    target, labels = OneOf(("a", "b")), np.arange(40) % 2
    predicted = labels ^ (np.arange(40) >= right)
    found = scores_of(labels, predicted, np.ones(40), target, Gain.none(target), 0)
    exact = tuple(binomtest(right, 40).proportion_ci())
    assert found["interval"]["accuracy"] == pytest.approx(exact, abs=0.02)


@pytest.mark.parametrize("method", ["rst", "wct"])
def test_every_score_has_its_interval_and_the_commonest_class_beside_it(method, finished):
    metrics = finished[method].metrics
    for scores in metrics["scores"].values():
        assert set(scores["interval"]) == {"macro_f1", "accuracy"}
        for key, (low, high) in scores["interval"].items():
            assert 0 < low < scores[key] <= high <= 1
    majority = metrics["majority"]
    assert (majority["accuracy"], majority["macro_f1"]) == pytest.approx((1 / 3, 1 / 6))
    assert f'"{majority["label"]}" gets 16.7 and 33.3' in metrics["headline"]
    assert metrics["scores_measure"] == "quality"


@pytest.mark.parametrize("method", ["rst", "wct"])
def test_the_terminal_has_the_score_then_the_verdict_then_one_step(method, finished, capsys):
    metrics = finished[method].metrics
    results(metrics, "out")
    score, verdict, step, _ = capsys.readouterr().out.split("\n\n")
    kept = metrics["scores"][metrics["kept"]]
    low, high = (100 * end for end in kept["interval"]["macro_f1"])
    assert score.startswith(
        f"Macro-F1 {100 * kept['macro_f1']:.1f} (95% interval {low:.1f} to {high:.1f})"
    )
    assert verdict.startswith(metrics["verdict"]["sentence"])
    assert step.startswith("Next: ") and "\n" not in step
