"""The default: the encoders are tuned once, and the rounds run on heads."""

import numpy as np
import pandas as pd
import pytest
import torch

import raysst
from raysst.members.local import LocalCommittee
from raysst.members.losses import contrastive
from raysst.members.member import Head, Network
from raysst.train.committees import open_committee
from raysst.train.plan import resolve
from raysst.train.run import load_inputs
from raysst.train.samples import Samples
from raysst.train.splits import splits_for
from raysst.train.tuning import tuned_on
from tests import topics


def test_the_folds_share_a_sample_of_a_large_pool_and_heads_read_a_bounded_part(given, monkeypatch):
    encoded, encode = [], LocalCommittee._encode

    def noting(committee, head, *more):
        encoded.append(int((head.rows >= 60).sum()))
        return encode(committee, head, *more)

    monkeypatch.setattr(LocalCommittee, "_encode", noting)
    pool = topics.table(2500, 1)
    raysst.rst(**given("rst", unlabeled=pool, test=None, rounds=1, max_scored=2000))
    first, *folds, shipped = encoded
    assert (len(folds), sum(folds), first, shipped) == (3, 1200 + 400, 1200 + 400, 2000)


def test_tuning_gives_a_new_featurizer_and_leaves_the_first_as_it_was(given):
    plan, task, pretrained, _ = load_inputs(resolve("rst", given("rst")))
    first, labeled = pretrained.featurizer, task.problem.labeled
    weights = {name: array.copy() for name, array in first.weights.items()}
    with open_committee(task, first.tokenizer, plan.settings) as (committee, _):

        def features(featurizer):
            committee.seat([Network(featurizer=featurizer)])
            return committee.embed({0: labeled.rows})[0]

        before, head = features(first), Head(featurizer=first, rows=labeled.rows)
        [tuned] = map(first.tuned, tuned_on([labeled], [labeled], head, committee, plan.settings))
        assert np.abs(features(tuned) - before).max() > 1e-3
        np.testing.assert_array_equal(features(first), before)
    assert tuned.fingerprint != first.fingerprint
    np.testing.assert_equal(first.weights, weights)


def test_the_contrastive_loss_is_its_definition():
    features, labels = torch.randn(5, 4, generator=torch.manual_seed(0)), [0, 0, 1, 0, 2]
    unit = features / features.norm(dim=1, keepdim=True)
    odds = (unit[0] @ unit[1:].T / 0.05).exp()
    expected = -(odds / odds.sum()).log()[[0, 2]].mean()
    losses = contrastive(features, torch.eye(3)[labels])
    assert losses[0].item() == pytest.approx(expected.item(), rel=1e-4)
    assert losses[[2, 4]].tolist() == [0, 0]


@pytest.mark.parametrize("method", ["rst", "wct"])
def test_a_labeled_text_leaves_the_pool_with_a_count(method, given, files):
    role = "unlabeled" if method == "rst" else "noisy"
    again = pd.read_csv(files.labeled)[:7].assign(text=lambda rows: " " + rows["text"])
    arguments = given(method, **{role: pd.concat([pd.read_csv(files.noisy), again])})
    _, task, _, warnings = load_inputs(resolve(method, arguments))
    assert len(task.usable) == 300
    assert "Pool rows left out for being labeled rows too: 7." in warnings
    plan, task, _, _ = load_inputs(resolve(method, arguments | {role: again}))
    assert len(task.usable) == 7
    samples = Samples.of(task, task.problem, plan.settings)
    folds = splits_for(task.problem, None, samples, plan.settings).folds
    assert len(folds) == 3
    for split in folds:
        given_away = np.isin(split.problem.pool.groups, split.held.groups)
        assert not given_away[split.problem.pool.labels >= 0].any()


def test_with_many_classes_both_models_learn_the_names(given, tmp_path):
    """A class's only row has nothing to do with it, so only its name can teach it."""
    words = topics.WORDS[:24]
    labeled = pd.DataFrame({"text": ["the a", "of and"] * 12, "label": [f"{w}_2" for w in words]})
    test = pd.DataFrame({"text": words, "label": labeled["label"]})
    arguments = given(
        "rst", labeled=labeled, test=test, unlabeled=["a of the"], frozen=True, rounds=1
    )
    with_names, without = (
        raysst.rst(**arguments, classes=list(labeled["label"]), class_names=on).metrics["scores"]
        for on in (True, False)
    )
    assert min(scores["accuracy"] for scores in with_names.values()) > 0.7
    assert max(scores["accuracy"] for scores in without.values()) < 0.3
