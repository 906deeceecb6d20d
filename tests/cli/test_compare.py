import pytest

from raysst.compare.entries import entries_for
from raysst.compare.table import summary, trials_table
from raysst.config import resolve


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--methods", "rst,magic"], 'no method "magic". Choose from: labels-only, self-training'),
        (["--methods", "wct"], "wct needs noisy labels. Give --noisy, or choose from: labels-only"),
        (["--methods", "rst:lamda=0"], 'Did you mean "lambda"?'),
        (["--methods", "rst:lambda"], "rst:KEY=VALUE"),
        (["--methods", "rst:frozen=true"], "All trials share frozen"),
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
        for name, own in scores.items()
        for seed, f1 in enumerate(own)
    ]
    rst = summary(trials_table(results)).set_index("method").loc["rst"]
    figures = ["macro_f1", "spread", "difference", "difference_spread", "finished", "failed"]
    assert list(rst[figures]) == pytest.approx([0.7, 0.02**0.5, 0.1, 0, 2, 1])
