import numpy as np
import pytest
from scipy.stats import binomtest

from raysst.core.target import OneOf
from raysst.data.blocks import local_blocks
from raysst.members.committee import Committee
from raysst.methods.registry import METHODS
from raysst.train.compare import trial
from raysst.train.compare.entries import entries_for
from raysst.train.compare.table import p_values, summary, trials_table
from raysst.train.plan import resolve
from raysst.train.run import load_inputs
from raysst.train.trials import Shared
from tests import topics


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--methods", "rst,magic"], 'no method "magic". Choose from: labels-only, self-training'),
        (["--methods", "wct"], "wct needs noisy labels. Give --noisy, or choose from: labels-only"),
        (["--methods", "rst:lamda=0"], 'Did you mean "lambda"?'),
        (["--methods", "rst:lambda"], "rst:KEY=VALUE"),
        (["--methods", "rst:frozen=true"], "All trials share frozen"),
        (["--methods", "fixmatch"], 'no column "augmented"'),
        (["--methods", "co-decomp"], "needs the words of two concepts"),
        (["--keywords", "soup;quark"], "has a keyword of the second concept"),
        (["--seeds", "0"], "how many seeds"),
    ],
)
def test_a_mistake_exits_2_before_anything_is_written(flags, message, given, cli, tmp_path):
    result = cli("compare", *flags, "--out", tmp_path / "out", **given("rst", engine="ray"))
    assert (result.code, message in result.err) == (2, True), result.err
    assert not (tmp_path / "out").exists()


def test_the_other_papers_methods_keep_the_encoder_and_the_users_changes(given):
    plan = resolve("wct", given("wct", preset="paper", learning_rate=0.5))
    rst = entries_for(plan, ["rst"])[-1].settings
    assert (rst.model, rst.learning_rate, rst.batch_size) == (plan.settings.model, 0.5, 32)


def test_differences_are_paired_by_seed_and_skip_a_failed_trial():
    scores = {"labels-only": [0.5, 0.7, 0.9], "rst": [0.6, 0.8, None]}
    results = [
        {"method": name, "seed": seed} | ({"macro_f1": f1} if f1 else {"error": "died"})
        for name, by_seed in scores.items()
        for seed, f1 in enumerate(by_seed)
    ]
    rst = summary(trials_table(results)).set_index("method").loc["rst"]
    figures = ["macro_f1", "spread", "difference", "difference_spread", "finished", "failed"]
    assert list(rst[figures]) == pytest.approx([0.7, 0.02**0.5, 0.1, 0, 2, 1])


def test_the_default_methods_are_those_that_have_what_they_need(given):
    def names(**more):
        return {entry.name for entry in entries_for(resolve("rst", given("rst", **more)), [])}

    assert names(keywords="a;b") - names() == {"co-decomp"}
    assert len(names(augmented_column="other") - names()) == 4


def test_the_help_names_every_method(cli):
    shown = "".join(cli("compare", "--help").out.split())
    assert [name for name in METHODS if name not in shown] == []


@pytest.fixture
def tried(given):
    """A trial's result, on the test rows unless the tables say otherwise."""

    def run(name, **tables):
        plan, task, pretrained, _ = load_inputs(resolve("rst", given("rst", **tables)))
        featurizer = pretrained.featurizer
        shared = Shared(task, featurizer, local_blocks(task, featurizer.tokenizer), {})
        settings = entries_for(plan, [name])[-1].settings
        return {"method": name, "seed": 0} | trial.run_trial(settings, shared, False)

    return run


def test_dev_rows_rank_the_methods_and_test_rows_are_reported(tried):
    dev = topics.corrupted(topics.table(40, 3))
    both = tried("labels-only", dev=dev)
    alone = [tried("labels-only", **only)["macro_f1"] for only in ({}, {"test": None, "dev": dev})]
    assert alone[0] != alone[1]
    assert [both["macro_f1"], both["dev_macro_f1"]] == alone
    other = both | {"method": "rst", "macro_f1": 0.0, "dev_macro_f1": 1.5}
    assert list(summary(trials_table([both, other]))["method"]) == ["rst", "labels-only"]


def test_two_unsure_members_of_tri_training_outvote_a_sure_one(tried, monkeypatch):
    logits = np.array([[0.1, 0, 0], [0.1, 0, 0], [0, 9, 0]])[:, None]
    monkeypatch.setattr(
        Committee, "score_model", lambda _, __, rows, *___: logits.repeat(len(rows), 1)
    )
    for name, label in (("tri-training", 0), ("rst", 1)):
        assert set(tried(f"{name}:rounds=1", frozen=True)["rows"][2]) == {label}


@pytest.mark.parametrize("seeds", [1, 3])
def test_the_paired_test_is_the_sign_test_however_often_a_result_repeats(seeds):
    labels = np.arange(2000) % 2
    wrong = {"rst": range(8), "labels-only": range(8, 24), "same": range(8, 24)}
    rows = {k: [range(2000), labels, labels ^ np.isin(range(2000), at)] for k, at in wrong.items()}
    results = [{"method": k, "seed": n, "rows": rows[k]} for k in rows for n in range(seeds)]
    found = p_values(results, OneOf(("a", "b")))
    assert binomtest(7, 24).pvalue - 0.02 < found["rst"] < binomtest(8, 24).pvalue + 0.03
    assert found["same"] == 1
