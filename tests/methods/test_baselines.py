from itertools import product

import numpy as np
import pytest
import torch

from raysst.methods.baselines.co_teaching import small_loss
from raysst.methods.baselines.tri_training import outvoted
from raysst.methods.baselines.ups import gates
from raysst.methods.registry import METHODS
from raysst.model.lesson import softmax
from raysst.model.losses import negative_cross_entropy

PLAIN = ":rounds=2:align=false:quotas=false:pool_share=0.9"


def labels_in(lesson):
    return dict(zip(lesson.rows, lesson.targets.argmax(1), strict=True))


def given_in(*tables):
    return {row: label for own in tables for row, label in zip(own.rows, own.labels, strict=True)}


def pool_part(run, lesson):
    return {row: label for row, label in labels_in(lesson).items() if row in run.problem.pool.rows}


def most_confident(asked, member, count, allowed=lambda row, label: True):
    rows, probabilities = asked[0][member], softmax(asked[1][member])
    order = np.argsort(-probabilities.max(1), kind="stable")
    ranked = [(rows[at], probabilities[at].argmax()) for at in order]
    return dict([pair for pair in ranked if allowed(*pair)][:count])


@pytest.mark.parametrize(
    ("name", "tuning"), [*product(METHODS, ["none", "every-round"]), ("co-teaching", "once")]
)
def test_every_method_learns_the_task(name, tuning, baseline):
    shorter = ":rounds=2" if METHODS[name].family == "rst" else ""
    assert baseline(name + shorter, tuning).accuracy > 0.7  # chance is a third


def test_labels_only_never_sees_the_pool(baseline):
    run = baseline("labels-only")
    assert [labels_in(own[0]) for own in run.lessons] == [given_in(run.problem.labeled)]


def test_ds_learns_clean_and_noisy_rows_alike(baseline):
    run = baseline("ds:balance=false")
    [only] = run.lessons
    assert labels_in(only[0]) == given_in(run.problem.labeled, run.problem.pool)
    assert set(only[0].weights) == {1}


def test_simple_fine_tuning_learns_the_noisy_rows_and_then_the_clean(baseline):
    run = baseline("simple-ft")
    expected = [given_in(run.problem.pool), given_in(run.problem.labeled)]
    assert [labels_in(own[0]) for own in run.lessons] == expected


def test_self_training_adds_its_most_confident_predictions_as_hard_labels(baseline):
    run = baseline("self-training" + PLAIN)
    second = run.lessons[1][0]
    assert pool_part(run, second) == most_confident(run.scores[0], 0, 60)
    assert set(second.targets.flat) == {0, 1}
    assert len(run.lessons[-1][0].rows) == 60 + 270


def test_dbst_adds_only_rows_whose_given_label_it_predicts(baseline):
    run = baseline("dbst" + PLAIN)
    given = given_in(run.problem.pool)
    expected = most_confident(run.scores[0], 0, 60, lambda row, label: given[row] == label)
    assert pool_part(run, run.lessons[1][0]) == expected
    assert pool_part(run, run.lessons[-1][0]).items() < given.items()


def test_co_training_teaches_each_member_the_others_choice(baseline):
    run = baseline("co-training" + PLAIN)
    choices = [most_confident(run.scores[member], member, 60) for member in (0, 1)]
    assert choices[0] != choices[1]
    assert [pool_part(run, run.lessons[1][member]) for member in (1, 0)] == choices


def test_tri_training_corrects_a_member_that_the_other_two_outvote(baseline):
    votes = np.array([[0, 0, 0, 2], [0, 1, 1, 1], [0, 1, 2, 2]])
    assert [given_in(outvoted(np.arange(4), votes, k)) for k in range(3)] == [{1: 1}, {3: 2}, {}]
    run = baseline("tri-training" + PLAIN)
    rows, logits = run.scores[0]
    votes = np.stack([own.argmax(1) for own in logits.values()])
    expected = [given_in(outvoted(rows[0], votes, member)) for member in range(3)]
    assert any(expected)
    assert [pool_part(run, own) for own in run.lessons[1].values()] == expected


def test_mutual_learning_imitates_the_peer_on_every_batch(baseline):
    run = baseline("mutual-learning", "every-round")
    exchanges = run.lessons[2:]  # after the heads' probe and the labeled rows
    assert len(exchanges) == np.ceil(360 / 32)
    for course, (_, logits) in zip(exchanges, run.scores, strict=True):
        for member, lesson in course.items():
            pool, peer = np.isin(lesson.rows, run.problem.pool.rows), softmax(logits[1 - member])
            np.testing.assert_allclose(lesson.targets[pool], peer[pool], atol=1e-6)
            labels = (lesson.targets * lesson.weights[:, None] - peer)[~pool]
            expected = [given_in(run.problem.labeled)[row] for row in lesson.rows[~pool]]
            np.testing.assert_allclose(labels, 5 * np.eye(3)[expected], atol=1e-5)


def test_co_teaching_passes_on_the_rows_with_the_peers_smallest_loss(baseline):
    run = baseline("co-teaching")
    given, (rows, logits) = given_in(run.problem.pool), run.scores[-1]
    for member, lesson in run.lessons[-1].items():
        peer = dict(zip(rows[member], softmax(logits[1 - member]), strict=True))
        kept = set(pool_part(run, lesson))
        assert 0.65 < len(kept) / len(given) < 0.9  # a fifth of the labels are wrong
        least = min(peer[row][given[row]] for row in kept)
        assert all(peer[row][given[row]] <= least for row in given.keys() - kept)


def test_co_teaching_plus_chooses_among_disagreements(baseline):
    first = np.array([[0.9, 0.8, 0.7, 0.2], [0.9, 0.3, 0.4, 0.1]])
    beliefs, labels = np.stack([first, 1 - first], -1), np.zeros(4, int)
    assert list(small_loss(beliefs, labels, 1, 0.5, plus=False)) == [0, 2]
    assert [list(small_loss(beliefs, labels, k, 0.5, plus=True)) for k in (0, 1)] == [[1], [2]]
    run = baseline("co-teaching+")
    rows, logits = run.scores[2]
    disputed = rows[0][logits[0].argmax(1) != logits[1].argmax(1)]
    assert set() < set(pool_part(run, run.lessons[1][0])) <= set(disputed)


def test_ups_needs_confidence_and_certainty_and_learns_what_a_row_is_not(baseline):
    sure, unsteady, torn = [0.9, 0.09, 0.01], [0.7, 0.25, 0.05], [0.5, 0.49, 0.01]
    positive, negative = gates(np.array([[sure, sure, torn], [sure, unsteady, torn]]))
    assert np.argwhere(positive).tolist() == [[0, 0]]
    assert np.argwhere(negative).tolist() == [[2, 2]]
    ruled_out, logits = (
        torch.tensor([[0.0, 1, 1], [0, 0, 0]]),
        torch.tensor([[5.0, 3, 2]] * 2).log(),
    )
    expected = [-(np.log(0.7) + np.log(0.8)) / 2, 0]
    np.testing.assert_allclose(negative_cross_entropy(ruled_out, logits), expected, rtol=1e-5)

    run = baseline("ups" + PLAIN)
    (rows, logits), final = run.scores[-1], run.lessons[-1][0]
    positive, negative = gates(softmax(np.stack(list(logits.values()))))
    assert negative.any()
    assert list(final.rows[final.ruled_out.any(1)]) == list(rows[0][negative.any(1)])
    assert list(final.rows[final.targets.any(1)][60:]) == list(rows[0][positive.any(1)])
