"""What the summary behind `--unfamiliar` keeps of the pool."""

import numpy as np
import pytest

from raysst.predict.novelty import NoveltyDetector

WIDTH = 128
SIZES = [(400, 12), (400, 200), (60, 600), (2, 40)]


def closeness(found, row):
    """The highest cosine between the row and anything that the detector holds."""
    row = row / np.linalg.norm(row)
    stored = np.vstack([found.mean, found.middle, found.clusters, found.axes.T])
    stored = np.vstack([stored, found.mean - found.middle])
    stored = stored / np.linalg.norm(stored, axis=1, keepdims=True).clip(1e-12)
    return max(
        np.abs(stored @ each).max() / np.linalg.norm(each) for each in (row, row - found.middle)
    )


def summary(features, chances, groups):
    return NoveltyDetector.of(
        features.astype("f"), np.ones(len(features)), chances, groups, np.random.default_rng(0)
    )


@pytest.mark.parametrize(
    ("others", "copies", "noise", "grouped"),
    [(*rows, *kind) for rows in SIZES for kind in [(0, False), (0.6, True)]]
    + [(*rows, 0.1, False) for rows in SIZES[:2]],
)
def test_copies_of_a_text_leave_nothing_like_its_features(others, copies, noise, grouped):
    rng = np.random.default_rng(0)
    secret, groups = rng.normal(size=WIDTH), np.arange(others + copies)
    near = secret + noise * rng.normal(size=(copies, WIDTH))
    features = np.vstack([rng.normal(size=(others, WIDTH)), near])
    chances = np.append(rng.random(others) < 0.2, np.ones(copies))
    found = summary(features, chances, groups.clip(max=others) if grouped else groups)
    assert closeness(found, secret) < 0.7


@pytest.mark.parametrize("flagged", [0.0, 1.0])
def test_the_one_row_in_scope_or_out_of_it_does_not_show_in_the_means(flagged):
    features = np.random.default_rng(0).normal(size=(100, WIDTH))
    for row in range(4):
        chances = np.where(np.arange(100) == row, flagged, 1 - flagged)
        assert closeness(summary(features, chances, np.arange(100)), features[row]) < 0.7
