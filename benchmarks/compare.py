"""The trials of `raysst compare` in one process, with the labeled set's number as the seed."""

from dataclasses import replace

import numpy as np
import pandas as pd

from benchmarks.measure import record
from benchmarks.tasks import Case, cases_in, parser_of
from raysst.methods.registry import METHODS
from raysst.train.committees import open_committee
from raysst.train.compare.entries import entries_for
from raysst.train.compare.trial import run_trial
from raysst.train.run import load_inputs
from raysst.train.trials import Shared

KEYWORDS = {
    "ade": "patient,patients,case;treatment,therapy,induced",
    "dynasent": "i,we,my;food,service,place",
    "sms": "you,your,u;call,text,txt",
    "trec": "what,which,how,who;is,was,are,did",
    "youtube": "my,i,me;song,video,channel",
}
"""Co-Decomp's two concepts: common words of each task."""


def with_words_dropped(table: pd.DataFrame) -> pd.DataFrame:
    """A stand-in for a paraphrase, which needs no translation model: a seventh of the words go."""
    rng = np.random.default_rng(0)
    kept = ([word for word in text.split() if rng.random() > 1 / 7] for text in table["text"])
    return table.assign(augmented=list(map(" ".join, kept)))


def measure(case: Case, methods: list[str], drift: bool, scored_on: str | None) -> None:
    other = case.folder.with_name(scored_on or case.folder.name)
    given = case.tables() | {"test": replace(case, folder=other, method="rst").tables()["test"]}
    views = {view for name in methods for view in METHODS[name.partition(":")[0]].needs_views}
    if views:
        given = {role: with_words_dropped(table) for role, table in given.items()}
        given |= {"augmented_column": "augmented", "keywords": KEYWORDS[case.folder.name]}
    plan = case.plan(engine="local", threads=1, **given)
    plan, task, pretrained, _ = load_inputs(plan, views)
    featurizer, teachers = pretrained.featurizer, pretrained.teachers
    with open_committee(task, featurizer.tokenizer, plan.settings) as (_, blocks):
        shared = Shared(task, featurizer, blocks, {}, teachers)
    for entry in entries_for(plan, methods):
        result = run_trial(replace(entry.settings, seed=case.seed), shared, drift)
        name = f"{entry.name} on {scored_on}" if scored_on else entry.name
        figures = {"points": case.points(result), "seconds": result["seconds"]}
        record("compare", **case.name, entry=name, **figures, drift=result["drift"])


if __name__ == "__main__":
    parser = parser_of(__doc__)
    parser.add_argument("--methods", nargs="+", help="default: all for the kind of pool")
    parser.add_argument("--drift", action="store_true", help="score after every round too")
    parser.add_argument("--scored-on", metavar="TASK", help="take another task's test rows")
    flags = parser.parse_args()
    every = [name for name in METHODS if METHODS[name].needs_noisy == (flags.method == "wct")]
    for case in cases_in(flags):
        measure(case, flags.methods or every, flags.drift, flags.scored_on)
