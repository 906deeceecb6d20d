import numpy as np
import pytest

from raysst.core.problem import Labeled
from raysst.core.settings import RstSettings
from raysst.core.target import OneOf
from raysst.methods.rst import curriculum, rehearsal

GROWING = {"reselect": False, "shares": "labeled", "pool_share": 0.9}


def test_the_curriculum_runs_from_the_newest_round_with_a_share_mixed_in():
    rounds, rng = np.repeat([1, 2, 3], 2000), np.random.default_rng(0)
    assert (curriculum(rounds, 0, rng) == 3 - rounds).all()
    assert np.mean(curriculum(rounds, 0.2, rng) != 3 - rounds) == pytest.approx(0.2, abs=0.02)


@pytest.mark.parametrize(("rows", "weight"), [(10, 3), (80, 3), (120, 2), (5000, 1)])
def test_many_labeled_rows_weigh_less_in_distillation(rows, weight):
    labeled = Labeled(np.arange(rows), np.arange(rows) % 2)
    assert rehearsal(labeled, OneOf(("a", "b")), RstSettings()) == weight


def test_members_distil_their_own_sample_and_then_learn_their_own_labels(watched):
    run = watched("rst", frozen=True, classifiers=3, rehearse=0, **GROWING)
    _, distilled, closed, *_ = (lessons for lessons, _ in run.calls if lessons)
    first_round = run.outcome.findings[run.outcome.findings.rounds == 1]
    for member in range(3):
        assert set(distilled[member].rows) < set(first_round.rows)
        assert len(distilled[member].rows) == np.ceil(0.7 * len(first_round))
        assert (distilled[member].temperature, closed[member].retain) == (2, 0.3)
        assert len(closed[member].rows) == 42
    assert len({tuple(lesson.rows) for lesson in closed.values()}) == 3


def test_each_round_chooses_its_pseudo_labels_from_the_whole_pool(watched):
    run = watched("rst", frozen=True, shares="labeled", rehearse=0, sample=1)
    assert [len(rows[0]) for rows, _ in run.scores] == [300] * 3
    first, second, last = (
        course[0] for course in run.lessons if course and course[0].temperature == 2
    )
    assert (len(first.rows), len(second.rows)) == (100, 200)
    targets = dict(zip(last.rows, last.targets, strict=True))
    assert not np.allclose(first.targets, [targets[row] for row in first.rows], atol=1e-3)
    pseudo = run.outcome.findings
    assert set(pseudo.rows[pseudo.rounds == 1]) == set(first.rows) & set(second.rows)


def test_the_final_classifier_learns_all_pseudo_labels_and_then_all_labels(watched):
    run = watched("rst", frozen=True, rehearse=0)
    (distilled, _), (closed, _) = run.calls[-2:]
    assert sorted(distilled[0].rows) == sorted(set(run.outcome.findings.rows))
    assert list(closed[0].rows) == list(run.problem.labeled.rows)


def test_the_published_loop_ends_when_no_row_is_confident_enough(watched):
    outcome = watched("rst", preset="paper", rounds=10**6).outcome
    assert (len(outcome.findings), outcome.stopped) == (0, "no further row passed the selection")


def test_the_published_loop_moves_confident_rows_a_tenth_at_a_time(watched):
    firm = {"labeled_c": 100, "closing_c": 100}
    pseudo = watched("rst", preset="paper", frozen=True, pooling="mean", **firm).outcome.findings
    assert np.bincount(pseudo.rounds)[1:].tolist() == [6, 6, 7]
    assert OneOf.probabilities(pseudo.logits).max(1).min() >= 0.9
    assert (pseudo.labels == pseudo.rows % 3).all()  # the made-up tables take turns


def test_the_published_loop_fine_tunes_on_the_rows_that_it_selects(watched):
    firm = {"pooling": "mean", "probe": True, "labeled_c": 100}  # a tiny encoder is slow to be sure
    run = watched("rst", preset="paper", rounds=2, **firm)
    pseudo, (distilled, closed) = run.outcome.findings, (course[0] for course in run.lessons[-2:])
    assert np.bincount(pseudo.rounds)[1:].tolist() == [6, 6]
    assert (pseudo.labels == pseudo.rows % 3).all()
    assert list(distilled.rows) == list(pseudo.rows)
    assert (len(set(distilled.turns)), distilled.turn_decay, closed.retain) == (2, True, 0.3)
    assert run.features is None  # the members are networks
    assert run.accuracy > 0.8


def test_without_the_curriculum_all_rounds_are_one_turn(watched):
    for curriculum_, turns in ((True, 3), (False, 1)):
        distilled, _ = watched("rst", frozen=True, curriculum=curriculum_, **GROWING).calls[-2]
        assert len(set(distilled[0].turns)) == turns


def test_augmentation_learns_hard_pseudo_labels_beside_the_labels_and_distils_nothing(watched):
    run = watched("rst", frozen=True, augment=0.5, balance=False, **GROWING)
    final, pseudo = run.calls[-1][0][0], run.outcome.findings
    assert list(final.weights) == [1] * 60 + [0.5] * len(pseudo)
    np.testing.assert_array_equal(final.targets[60:], np.eye(3)[pseudo.labels])
    every = [lesson for lessons, _ in run.calls for lesson in lessons.values()]
    assert {(lesson.temperature, lesson.retain) for lesson in every} == {(1, 0)}
