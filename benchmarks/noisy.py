"""WCT on votes, beside peers on the same frozen features."""

import numpy as np
import pandas as pd
from scipy.stats import spearmanr

from benchmarks.fitted import FittedCase
from benchmarks.measure import record
from benchmarks.tasks import Case, cases_in, parser_of
from raysst.core.problem import Labeled


def on_votes(case: Case, clean: bool) -> None:
    """The peers' labels are learned by the head of `ds`, with the clean rows if there are any."""
    from snorkel.labeling.model import LabelModel

    votes, pool = case.table("votes"), case.table("pool")
    wide = pool.join(votes.pivot(index="id", columns="source", values="label"), on="id")
    tables = {"noisy": wide, "vote_columns": list(wide)[2:]} | ({} if clean else {"labeled": None})
    run = FittedCase.of(case, **tables)
    problem = run.problem
    cast, pool = problem.votes.among(problem.pool.rows), problem.pool
    found = run.evaluation.fitted.shipped.outcome.findings

    matrix = np.full((len(pool), len(run.evaluation.task.pool.sources)), -1)
    matrix[cast.rows, cast.sources] = cast.labels
    model = LabelModel(problem.classes, verbose=False)
    model.fit(matrix, class_balance=problem.shares if clean else None, seed=0, progress_bar=False)
    guessed = Labeled(pool.rows, model.predict(matrix, tie_break_policy="random"))[pool.labels >= 0]
    right = {
        "true": run.gold(pool.rows)[cast.rows] == cast.labels,
        "estimated": found.truth[cast.rows, cast.labels],
    }
    accuracies = pd.DataFrame(right).groupby(cast.sources).mean()
    record(
        "votes",
        **case.name,
        clean=clean,
        wct=run.points_by_model()["wct"],
        majority=run.points_as_given(problem.labeled + pool.with_labels()),
        snorkel=run.points_as_given(problem.labeled + guessed),
        correlation=float(spearmanr(accuracies["true"], accuracies["estimated"]).statistic),
    )


if __name__ == "__main__":
    flags = parser_of(__doc__).parse_args()
    flags.frozen = True
    for case in cases_in(flags):
        first = case.labeled_set == flags.labeled_sets[0]
        if (case.folder / "votes.csv").exists():
            for clean in (True, False)[: 1 + first]:
                on_votes(case, clean)
