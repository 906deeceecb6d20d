"""What the default run's encoders and heads learn, and what they compute only once."""

from collections import Counter
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import numpy as np
import pandas as pd
import pytest
from safetensors.numpy import load_file

import raysst
from raysst.evaluate.evaluation import Evaluation
from raysst.evaluate.fitted import Held
from raysst.members.learners import HeadLearner, NetworkLearner
from raysst.members.member import Head, Member
from raysst.members.worker import Worker
from raysst.predict.encoder import Encoder
from raysst.train import fit as recipe
from raysst.train.committees import open_committee
from raysst.train.context import Context
from raysst.train.models import Trainer
from raysst.train.plan import resolve
from raysst.train.run import load_inputs
from raysst.train.splits import Trial
from tests import topics
from tests.runner import assert_same_run
from tests.tiny import save_tiny_encoder

LABELED, POOL = set(range(60)), set(range(150, 450))  # row numbers. The test rows lie between


def spy(owner, name):
    return mock.patch.object(owner, name, autospec=True, side_effect=getattr(owner, name))


def rows_in(calls):
    """For each lesson, the rows that have a say in it."""
    lessons = (call.args[1] for call in calls)
    return [set(own.rows[own.weights > 0]) for own in lessons]


def watch(method, arguments, out):
    """A run, with the lessons of its heads and networks, and the texts of its lowest layers."""
    seen, embed = SimpleNamespace(lowest={32: [], 128: []}, guessed=[]), Encoder.embed
    guesses, finish = Trainer.guesses, Context.finish

    def embedding(encoder, body, tokens, half):
        seen.lowest[encoder.featurizer.width] += [row.tobytes() for row in tokens]
        return embed(encoder, body, tokens, half)

    def guessing(trainer, checkpoints):
        before, found = heads.call_count, guesses(trainer, checkpoints)
        seen.guessed.append((set.union(*rows_in(heads.call_args_list[before:])), trainer.split))
        return found

    def finishing(*arguments):
        seen.in_folds = Counter(seen.lowest[32])
        return finish(*arguments)

    with (
        spy(HeadLearner, "learn") as heads,
        spy(NetworkLearner, "learn") as networks,
        spy(recipe, "averaged") as averaged,
        spy(Worker, "encode") as encode,
        mock.patch.object(Encoder, "embed", embedding),
        mock.patch.object(Trainer, "guesses", guessing),
        mock.patch.object(Context, "finish", finishing),
    ):
        seen.run = getattr(raysst, method)(out=out, **arguments)
    seen.heads, seen.networks = rows_in(heads.call_args_list), rows_in(networks.call_args_list)
    seen.encoders = averaged.call_args.args[0]
    seen.by_teacher = [row for c in encode.call_args_list if not c.args[4] for row in c.args[1]]
    return seen


@pytest.fixture(scope="module")
def rst(default, files, tmp_path_factory):
    """Its test rows have wrong labels."""
    wrong = pd.read_csv(files.test).assign(label="food")
    return watch("rst", default("rst", test=wrong), tmp_path_factory.mktemp("rst"))


@pytest.fixture(scope="module")
def wct(default, tmp_path_factory):
    return watch("wct", default("wct"), tmp_path_factory.mktemp("wct"))


@pytest.fixture(scope="module")
def unchecked(default, tmp_path_factory):
    """WCT with no clean rows. The numbers of its pool's rows begin after the 90 test rows."""
    arguments = default("wct", labeled=None, teacher_rows=100)
    return watch("wct", arguments, tmp_path_factory.mktemp("unchecked"))


def test_test_labels_steer_nothing(rst, finished, files):
    assert_same_run(rst.run.path, finished["rst"], files.test)
    assert rst.run.verdict == finished["rst"].verdict


def test_no_encoder_learns_a_row_that_judges_it(rst, wct):
    plain, students = rst.networks[:3], rst.networks[3:]
    assert sorted(row for rows in plain for row in LABELED - rows) == sorted(LABELED)
    assert [student - POOL for student in students] == plain == wct.networks
    guessed = [student & POOL for student in students]
    assert sum(map(len, guessed)) == len(set.union(*guessed)) == 240


def test_a_folds_student_learns_from_heads_that_lack_its_held_out_rows(rst):
    assert len(rst.guessed) == 3
    for learned, split in rst.guessed:
        assert learned & LABELED == LABELED - set(split.held.rows) and len(split.held) == 20


@pytest.mark.parametrize(("model", "encoder"), [("rst", "student"), ("labels-only", "tuned")])
def test_the_shipped_encoder_is_the_mean_of_the_folds(model, encoder, rst):
    [classifier] = rst.run.use(model)._saved.predictor.classifiers
    name = "encoder.layer.2.output.dense.weight"
    each = [getattr(fold, encoder)[name] for fold in rst.encoders]
    assert len({weights.tobytes() for weights in each}) == 3
    np.testing.assert_allclose(classifier.featurizer.weights[name], sum(each) / 3, atol=1e-7)


@pytest.mark.parametrize("method", ["rst", "wct"])
def test_only_the_upper_layers_change(method, finished, deep):
    before = load_file(f"{deep}/model.safetensors")
    after = load_file(Path(finished[method].path, "model/model.safetensors"))
    moved = {
        name: np.abs(before[name] - after[name]).max() for name in after if "pooler" not in name
    }
    assert {name.split(".")[2] for name in moved if moved[name]} == {"1", "2"}
    assert max(moved.values()) < 0.01


def test_tuning_the_embeddings_leaves_no_layer_frozen(default, deep, tmp_path):
    arguments = default("rst", teacher="none", rounds=1, epochs=1, tune_embeddings=True)
    raysst.rst(out=tmp_path, **arguments)
    before, after = (load_file(f"{own}/model.safetensors") for own in (deep, tmp_path / "model"))
    assert not np.array_equal(
        *(own["embeddings.word_embeddings.weight"] for own in (before, after))
    )


@pytest.mark.parametrize("method", ["rst", "wct"])
def test_the_folds_compute_no_rows_lower_layers_twice(method, request):
    times = request.getfixturevalue(method).in_folds
    assert (len(times), set(times.values())) == (360, {1})


def test_features_from_the_shared_layers_are_those_from_the_first_layer(default, rst):
    plan, task, pretrained, _ = load_inputs(resolve("rst", default("rst", mixed_precision=False)))
    first, rows = pretrained.featurizer, np.array(sorted(LABELED | POOL))
    tuned, found = first.tuned(rst.encoders[0].student), []
    for share in (False, True):
        with open_committee(task, first.tokenizer, plan.settings) as (committee, _):
            before = committee.read(Head(featurizer=first, rows=rows[::2]), share=share)
            assert len(before.lower(rows)) == 180 * share
            found.append(committee.read(Head(featurizer=tuned, rows=rows))(rows))
    assert np.abs(found[0][::2] - before(rows[::2])).max() > 2e-3
    np.testing.assert_allclose(*found, atol=2e-4)  # the states are kept in 16 bits


def test_a_teacher_encodes_a_bounded_sample_once(rst, unchecked):
    assert sorted(rst.by_teacher) == list(range(450))
    assert len(unchecked.by_teacher) == len(set(unchecked.by_teacher)) == 90 + 100 + 30


@pytest.mark.parametrize(("kind", "first"), [("rst", 150), ("wct", 150), ("unchecked", 90)])
def test_no_model_has_learned_a_disputed_row(kind, first, request):
    seen = request.getfixturevalue(kind)
    learned = set.union(*seen.heads, *seen.networks)
    unlearned = {f"r{row}" for row in range(300) if first + row not in learned}
    assert len(unlearned) >= (60 if kind == "rst" else 30)
    assert set(seen.run.disputed["id"]) <= unlearned
    assert len(seen.run.disputed) or kind != "rst"


@pytest.mark.parametrize("kind", ["rst", "wct", "unchecked"])
def test_the_audit_has_the_answer_of_predict_for_every_pool_row(kind, request):
    run = request.getfixturevalue(kind).run
    audit = run.audit
    answers = audit["predicted" if kind == "rst" else "model_predicted"]
    assert len(audit) == 300 and list(answers) == run.predict(audit[["text"]])
    chances = run.predict_proba(audit[["text"]])[range(300), [*map(run.labels.index, answers)]]
    np.testing.assert_allclose(audit["model_confidence"], chances, atol=0.02)


def test_a_few_withheld_rows_do_not_make_a_model_certain(wct, files):
    """On these, the folds' models agree with it less often than they are right."""
    run = wct.run
    assert run.audit["model_confidence"].mean() < run.evaluate(files.test)["accuracy"] + 0.05


def test_with_no_clean_row_wct_has_a_student_and_audits_without_it(unchecked):
    run = unchecked.run
    assert [len(rows) for rows in unchecked.networks] == [100]
    assert run.metrics["scores"]["wct"]["accuracy"] > 0.8 and "labeler" not in run.metrics
    assert run.metrics["scores"]["committee"]["accuracy"] > 0.85
    assert (run.audit["id"].str[1:].astype(int)[:40] % 5 == 4).mean() > 0.8
    assert run.audit["confidence"].min() < 0.1 and run.audit["confidence"].max() > 0.9


def fitted(method, arguments, as_trial=False, more_teachers=lambda task: ()):
    plan, task, pretrained, _ = load_inputs(resolve(method, arguments))
    settings, featurizer = plan.settings, pretrained.featurizer
    trial = Trial.of(task.problem, task.scored["dev"], settings) if as_trial else None
    teachers = [*pretrained.teachers, *more_teachers(task)]
    with open_committee(task, featurizer.tokenizer, settings) as (committee, _):
        return recipe.fit(task, Context(committee, settings, featurizer, teachers, trial=trial))


@pytest.mark.parametrize(("method", "short"), [("rst", "rounds"), ("wct", "pool_epochs")])
def test_a_trial_scores_the_model_that_a_run_ships(method, short, default):
    arguments = default(method, dev=topics.table(45, 5), **{short: 2})
    with spy(NetworkLearner, "learn") as networks:
        run = fitted(method, arguments)
    assert [len(rows & LABELED) for rows in rows_in(networks.call_args_list)[:3]] == [40] * 3
    trial = fitted(method, arguments, as_trial=True)
    np.testing.assert_array_equal(trial.held.logits[method], run.held.logits[method])
    [ours], [theirs] = (each.models[method].classifiers for each in (trial, run))
    np.testing.assert_equal(*((own.head, own.featurizer.weights) for own in (ours, theirs)))


def test_the_stated_calibration_ignores_the_scale_of_the_folds_logits(given):
    """The folds' heads learn fewer rows, so they are less sure than the one that ships."""
    run = fitted("rst", given("rst", frozen=True, test=None, labeled=topics.table(200, 0)))
    held = run.held
    scaled = ({k: logits / 2 for k, logits in own.items()} for own in (held.logits, held.on_probed))
    held = Held(held.rows, next(scaled), held.probed, next(scaled))
    unsure = Evaluation(replace(run.fitted, held=held), run.task, run.settings)
    ours, theirs = (own.metrics()["calibration"] for own in (run, unsure))
    assert theirs["error_before"] != pytest.approx(ours["error_before"], abs=0.02)
    assert theirs["error_after"] == pytest.approx(ours["error_after"], abs=0.005)


class Keywords(Member):
    """A head on the counts of each topic's words."""

    counts = np.array(
        [
            [
                sum(word in words.split() for word in text.split())
                for words in topics.TOPICS.values()
            ]
            for rows, seed in ((60, 0), (90, 2), (300, 1))
            for text in topics.table(rows, seed)["text"]
        ],
        np.float32,
    )

    def learner(self, worker, features):
        return worker.head(self.counts.__getitem__, 3)


@pytest.mark.parametrize("tuning", ["none", "once"])
def test_a_member_that_is_no_encoder_takes_part_in_rst(tuning, given, tmp_path):
    """The model's tokenizer knows none of the topics' words, so only that member can be right."""
    blind = str(save_tiny_encoder(tmp_path, ["the a of and"]))
    arguments = given("rst", model=blind, tuning=tuning, rounds=2)
    judged = fitted("rst", arguments, more_teachers=lambda _: [Keywords(ships=False)])
    pseudo = judged.fitted.shipped.outcome.findings
    assert (pseudo.labels == pseudo.rows % 3).mean() > 0.8  # the made-up tables take turns
    scores = judged.metrics()["scores"]
    assert scores["committee"]["accuracy"] > 0.7 > 0.5 > scores["labels-only"]["accuracy"]
