import json
from dataclasses import dataclass, replace

import numpy as np
import pytest
import torch

from raysst.core.settings import Settings
from raysst.core.target import AnyOf, OneOf
from raysst.members.cache import cached
from raysst.members.finetune import plan_batches, plan_rates
from raysst.members.learners import HeadLearner
from raysst.members.lesson import Lesson, Schedule
from raysst.members.losses import Objective
from raysst.members.worker import Worker
from raysst.predict import kernels
from raysst.predict.featurizer import load_pretrained
from raysst.predict.tokens import lengths_of, tokenize, within_budget
from tests import topics

ROWS, TARGET = np.arange(48), OneOf(tuple(topics.TOPICS))
LESSON = Lesson(ROWS, np.eye(3)[ROWS % 3], np.ones(48), Schedule(0.003, 2, 16, 10), seed=0)


@dataclass
class MemoryCorpus:
    every: list
    scored: np.ndarray

    def tokens(self, rows, tokenizer):
        return [self.every[row] for row in rows]


@pytest.fixture(scope="module")
def member(tiny):
    featurizer = load_pretrained(tiny, None, "mean", 128).featurizer
    steady = {"hidden_dropout_prob": 0, "attention_probs_dropout_prob": 0}
    featurizer = replace(featurizer, config=json.dumps(json.loads(featurizer.config) | steady))
    tokens = tokenize(featurizer.tokenizer.load(), topics.table(48, 0)["text"], None)

    def make(mixed_precision=False, quick=False, **more):
        settings = Settings(mixed_precision=mixed_precision, quick_kernels=quick, **more)
        worker = Worker(MemoryCorpus(tokens, ROWS[:24]), TARGET, settings, torch.device("cpu"))
        worker.hold(featurizer)
        learner = worker.network()
        learner.reset(0)
        return learner

    return make


@pytest.mark.parametrize(("retain", "expected"), [(0, 0.241311), (1, 1.134409), (0.3, 0.509241)])
def test_equation_1_gives_the_reference_values(retain, expected):
    lesson = replace(LESSON, targets=np.eye(3)[:1], weights=np.ones(1))
    lesson = replace(lesson, retain=retain, retain_temperature=2)
    objective = Objective.of(lesson, TARGET, np.array([[1, 1.5, -0.5]]), torch.device("cpu"))
    assert objective(torch.tensor([[2, 0.5, -1]])).item() == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("seed", range(10))
def test_batches_hold_every_row_once_and_keep_to_the_budget(seed):
    lengths = np.random.default_rng(seed).integers(1, 129, 200)
    batches = list(within_budget(lengths, 512))
    assert sorted(np.concatenate(batches)) == list(range(200))
    assert max(len(batch) * lengths[batch].max() for batch in batches) <= 512


@pytest.mark.parametrize("target", [TARGET, AnyOf(TARGET.names)])
def test_a_head_is_the_same_if_it_is_solved_in_blocks(target, monkeypatch):
    rng = np.random.default_rng(0)
    features, lesson = rng.normal(size=(48, 8)).astype("f"), replace(LESSON, weights=rng.random(48))

    def learned():
        head = HeadLearner(features.__getitem__, 8, target, torch.device("cpu"))
        head.reset(0)
        return head.learn(replace(lesson, retain=0.3))

    whole = learned()
    monkeypatch.setattr("raysst.members.logistic._BLOCK", 30)
    assert learned().probabilities == pytest.approx(whole.probabilities, abs=2e-3)
    assert learned().loss == pytest.approx(whole.loss, abs=1e-3)


def test_a_curriculum_is_learned_turn_by_turn():
    order = np.concatenate(plan_batches(replace(LESSON, turns=ROWS % 4), np.ones(48)))
    assert (order % 4).tolist() == sorted([0, 1, 2, 3] * 24)


def test_sorted_batches_score_as_one_row_at_a_time_does(member):
    one = member()
    alone = np.concatenate([one.score(ROWS[row : row + 1]) for row in ROWS])
    assert one.score(ROWS) == pytest.approx(alone, abs=1e-6)


def test_fewer_bits_barely_move_the_pool_and_leave_other_rows_exact(member, monkeypatch):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"avx512_bf16": True})
    plain, mixed = member(), member(mixed_precision=True, quick=True)
    assert (mixed.score(ROWS[24:]) != plain.score(ROWS[24:])).any()
    assert mixed.score(ROWS[:24]) == pytest.approx(plain.score(ROWS[:24]), abs=1e-7)
    assert mixed.score(ROWS[24:]) == pytest.approx(plain.score(ROWS[24:]), abs=1e-3)


@pytest.mark.parametrize("exact", [{"quick": False}, {"mixed_precision": False}])
def test_a_teacher_takes_8_bits_unless_a_setting_asks_for_more(exact, member, monkeypatch):
    if not kernels.has_onednn(torch.int8):
        pytest.skip("this processor has no quick 8-bit products")
    monkeypatch.setattr(torch.cpu, "get_capabilities", dict)  # neither AMX nor 16 bits
    usual = {"mixed_precision": True, "quick": True}
    plain = member().embed(ROWS)
    rounded, kept = (
        member(**own)._worker.encode(ROWS, ships=False).features for own in (usual, usual | exact)
    )
    np.testing.assert_allclose(kept, plain, atol=1e-5)
    assert 1e-5 < np.abs(rounded - plain).max() < 0.05


def test_a_processor_without_the_instructions_takes_the_plain_path(member, monkeypatch):
    monkeypatch.setattr(torch.cpu, "get_capabilities", dict)
    monkeypatch.setattr(torch.backends.cpu, "get_cpu_capability", lambda: "DEFAULT")
    monkeypatch.setattr(kernels, "has_onednn", kernels.has_onednn.__wrapped__)
    plain, mixed = member(), member(mixed_precision=True, quick=True)
    np.testing.assert_array_equal(mixed.score(ROWS[24:]), plain.score(ROWS[24:]))


@pytest.mark.parametrize("tune_embeddings", [False, True])
def test_a_state_holds_the_token_embeddings_only_if_they_are_tuned(tune_embeddings, member):
    first, second = (member(tune_embeddings=tune_embeddings) for _ in range(2))
    first.learn(LESSON)
    second.load(state := first.state())
    assert ("body.embeddings.word_embeddings.weight" in state) == tune_embeddings
    np.testing.assert_array_equal(first.score(ROWS), second.score(ROWS))


@pytest.mark.parametrize("quick", [False, True])
def test_fine_tuning_lowers_the_loss_and_a_reset_undoes_it(quick, member):
    one = member(mixed_precision=quick, quick=quick)
    before = one.score(ROWS)
    assert one.learn(LESSON).loss > one.learn(LESSON).loss
    one.reset(0)
    np.testing.assert_array_equal(one.score(ROWS), before)


def test_a_state_carries_the_optimiser(member):
    first, second = member(), member()
    first.learn(LESSON)
    second.load(first.state(with_optimizer=True))
    for one in (first, second):
        one.learn(LESSON)
    np.testing.assert_array_equal(first.score(ROWS), second.score(ROWS))


def test_running_out_of_memory_splits_the_batch_and_learns_the_same(member):
    roomy, tight = member(), member()
    encoder = tight._worker.encoder
    embed = encoder.embed

    def small_device(body, tokens, half):
        if len(tokens) * lengths_of(tokens).max() > 60:
            raise torch.OutOfMemoryError
        return embed(body, tokens, half)

    encoder.embed = small_device
    for one in (roomy, tight):
        one.learn(LESSON)
    assert encoder.budget < 120
    assert tight.score(ROWS) == pytest.approx(roomy.score(ROWS), abs=1e-4)


def test_a_damaged_cache_entry_is_computed_again(tmp_path, monkeypatch):
    monkeypatch.setenv("RAYSST_CACHE", str(tmp_path))

    def features(value, key="encoder"):
        return cached(lambda: (np.full(999, value), np.empty(0)), [np.arange(3)], key)[0][500]

    assert (features(1), features(2)) == (1, 1)
    [entry] = tmp_path.glob("features/*")
    content = entry.read_bytes()
    entry.write_bytes(content[:4000] + b"damage" + content[4006:])
    assert (features(3), features(4, "another encoder")) == (3, 4)


def test_with_a_decay_for_each_turn_the_last_one_learns_as_much_as_the_first():
    turns = np.repeat(np.arange(12), 4)
    lesson = replace(LESSON, turns=turns, schedule=Schedule(1.0, 2, 1, 1))
    shares = {}
    for each in (lesson, replace(lesson, turn_decay=True)):
        batches = plan_batches(each, np.ones(48, int))
        mass = np.bincount(turns[np.concatenate(batches)], plan_rates(each, batches))
        shares[each.turn_decay] = mass / mass.sum()
    assert shares[False][-1] < 0.01
    np.testing.assert_allclose(shares[True], 1 / 12)


def test_weight_decay_shrinks_matrices_and_spares_biases_and_norms(member):
    one, idle = member(weight_decay=0.5), replace(LESSON, weights=np.zeros(48))
    before = one.state()
    one.learn(idle)
    kept = np.prod(1 - 0.5 * np.array(plan_rates(idle, [None] * 6)))
    assert kept < 0.999
    for name, after in one.state().items():
        decays = after.ndim > 1 and not name.startswith("body.pooler.")  # which is never used
        np.testing.assert_allclose(after, before[name] * (kept if decays else 1), rtol=1e-5)
