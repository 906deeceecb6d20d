import numpy as np
import pytest
from sklearn.metrics import f1_score

from raysst.methods.calibration import fit_temperature
from raysst.methods.lessons import macro_f1
from raysst.model.lesson import softmax
from raysst.runs.verdict import verdict_on


@pytest.mark.parametrize("seed", range(10))
def test_the_bootstraps_f1_is_scikit_learns(seed):
    labels, predicted = np.random.default_rng(seed).integers(0, 9, (2, 12))
    expected = f1_score(labels, predicted, average="macro")
    assert macro_f1(labels, predicted) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("rows", "our_errors", "their_errors", "words"),
    [
        (1000, 50, 100, "RST beats labels-only"),
        (1000, 100, 50, "Kept labels-only"),
        (60, 6, 5, "--dev rows would settle it. Kept RST"),
        (4, 4, 0, "Too close to tell: only 4"),
    ],
)
def test_only_a_gap_beyond_noise_decides(rows, our_errors, their_errors, words):
    labels = np.arange(rows) % 2
    ours, theirs = (labels ^ (np.arange(rows) < errors) for errors in (our_errors, their_errors))
    assert words in verdict_on(labels, ours, theirs, "rst", "rows", 0).sentence


@pytest.mark.parametrize("temperature", [0.5, 1, 3])
def test_calibration_recovers_a_known_temperature(temperature):
    rng = np.random.default_rng(0)
    logits = rng.normal(0, 2, (5000, 3))
    labels = rng.multinomial(1, softmax(logits)).argmax(1)
    assert fit_temperature(temperature * logits[None], labels) == pytest.approx(temperature, 0.1)
