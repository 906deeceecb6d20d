"""The trials of `raysst compare` in one process, with the labeled set's number as the seed.

`true-labels` is ds with the pool's true labels: what no use of the pool should be able to beat.
"""

from dataclasses import replace

from benchmarks.measure import record
from benchmarks.tasks import Case, cases_in, parser_of
from raysst.compare.entries import Entry, entries_for
from raysst.compare.trial import Prepared, run_trial
from raysst.methods.problem import Labeled
from raysst.methods.registry import METHODS
from raysst.workflow.engines import Shared, open_committee
from raysst.workflow.train import load_inputs

TRUE_LABELS = "true-labels"


def measure(case: Case, methods: list[str]) -> None:
    plan, task, pretrained, _ = load_inputs(case.plan(engine="local"))
    names, pool = list(task.classes.names), task.usable
    with open_committee(task, [pretrained.encoder], plan.settings) as opened:
        problem, blocks = task.problem, opened.blocks
        data = Prepared(
            Shared(pretrained.encoder, blocks, opened.features), problem, task.known["test"], names
        )

        def run(entry: Entry, data: Prepared) -> None:
            result = run_trial(entry, case.seed, data, drift=False)
            figures = {"points": case.points(result), "accuracy": 100 * result["accuracy"]}
            record("compare", **case.name, entry=entry.name, **figures, seconds=result["seconds"])

        if methods != [TRUE_LABELS]:
            for entry in entries_for(plan, methods):
                run(entry, data)
            return
        truth = case.true_labels(blocks.texts(pool.rows)["id"]).map(names.index).to_numpy(int)
        noisy = replace(plan, method="wct", inputs=replace(plan.inputs, noisy=True))
        entry = Entry(TRUE_LABELS, METHODS["ds"], entries_for(noisy, ["ds"])[-1].settings)
        run(entry, replace(data, problem=replace(problem, pool=Labeled(pool.rows, truth))))


if __name__ == "__main__":
    parser = parser_of(__doc__)
    parser.add_argument("--methods", nargs="+", default=[], help=f"or {TRUE_LABELS} alone")
    flags = parser.parse_args()
    for case in cases_in(flags):
        measure(case, flags.methods)
