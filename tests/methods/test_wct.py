import numpy as np
import pytest

from raysst.methods.history import History, minmax
from raysst.methods.noise import noise_matrix
from raysst.methods.problem import Labeled
from raysst.methods.settings import PRESETS, WctSettings
from raysst.methods.wct import clean_shares, member_weights

GIVEN = np.array(
    [
        [[0.9, 0.95, 1], [0.1, 0.5, 0.9], [0.2, 0.1, 0], [0.6, 0.6, 0.6]],
        [[0.8, 0.9, 1], [0.2, 0.8, 0.5], [0.1, 0.1, 0.1], [0.3, 0.5, 0.7]],
    ]
)


def weights(member, **changes):
    histories = [History(own, own > 0.5, np.empty(0)) for own in GIVEN]
    pool, settings = (
        Labeled(np.arange(4), np.zeros(4, int)),
        WctSettings(**PRESETS["paper"]["wct"] | changes),
    )
    return member_weights(pool, histories, member, 0, settings)


def test_the_reference_weights():
    assert weights(0) == pytest.approx([1, 0.2158, 0, 0.3295], abs=1e-4)
    assert weights(1) == pytest.approx([1, 0.797, 0, 0.517], abs=1e-3)


def test_the_variants_weights():
    assert weights(0, weights="confidence") == pytest.approx([1, 0.5, 0, 0.5])
    assert weights(0, weights="none") == pytest.approx([1, 1, 1, 1])
    assert weights(0, exchange=False) == pytest.approx(minmax(GIVEN[0].mean(1) - GIVEN[0].std(1)))


def test_equal_weights_do_not_divide_by_zero():
    assert minmax(np.full(3, 0.4)).tolist() == [1, 1, 1]


def test_each_member_trains_on_the_other_members_weights(watched):
    run = watched("wct", preset="paper", patience=None, learning_rate=0.003)
    last = [lessons for lessons, _ in run.calls if len(lessons[0].rows) == 300][-1]
    before = [history.given[:, :-1] for history in run.outcome.histories]
    for member, sign in ((0, -1), (1, 1)):
        own, other = (
            minmax(before[k].mean(1) + sign * before[k].std(1)) for k in (member, 1 - member)
        )
        assert last[member].weights == pytest.approx(other)
        assert last[member].weights != pytest.approx(own, abs=0.01)


def test_by_default_a_rows_weight_comes_from_a_member_that_has_not_learned_it(watched):
    run = watched("wct", frozen=True, classifiers=3)
    pool = set(run.problem.pool.rows)
    epochs = [lessons for lessons, _ in run.calls if set(lessons[0].rows) <= pool]
    judged = [pool - {row for epoch in epochs[:-1] for row in epoch[k].rows} for k in range(3)]
    assert [len(rows) for rows in judged] == [100] * 3
    assert set.union(*judged) == pool == set(epochs[-1][0].rows)


@pytest.mark.parametrize(
    "variant",
    [
        {"weights": "confidence"},
        {"mix_clean": True},
        {"split_clean": False},
        {"exchange": False},
        {"weights": "random", "classifiers": 1},
        {"weights": "none"},
    ],
    ids=str,
)
def test_each_variant_of_the_paper_trains_another_model(watched, variant):
    paper, varied = (watched("wct", preset="paper", frozen=True, **v) for v in ({}, variant))
    assert not np.allclose(paper.model[0]["head.weight"], varied.model[0]["head.weight"])


def test_clean_halves_are_disjoint_but_both_hold_a_classes_only_row():
    labeled = Labeled(np.arange(9), np.array([0, 0, 0, 0, 1, 1, 1, 1, 2]))
    first, second = clean_shares(labeled, WctSettings(split_clean=True)).values()
    assert set(first.rows) & set(second.rows) == {8}
    assert set(first.rows) | set(second.rows) == set(range(9))


@pytest.mark.parametrize("seed", range(5))
def test_systematic_noise_is_recovered_from_calibrated_probabilities(seed):
    rng = np.random.default_rng(seed)
    noise = np.array([[0.5, 0.5, 0], [0.05, 0.9, 0.05], [0.2, 0, 0.8]])
    probabilities = rng.dirichlet([0.3] * 3, 20_000)
    given = rng.multinomial(1, noise[rng.multinomial(1, probabilities).argmax(1)]).argmax(1)
    assert noise_matrix(probabilities, given, 0) == pytest.approx(noise, abs=0.03)
