"""`--ordered` against plain classes, by kappa and the mean error."""

import numpy as np
from sklearn.metrics import cohen_kappa_score

from benchmarks.fitted import FittedCase
from benchmarks.measure import record
from benchmarks.tasks import cases_in, parser_of

_EFFECTS = ("Marginally", "Moderately", "Considerably", "Highly")
SCALES = {
    "drugs": ["Ineffective", *(f"{how} Effective" for how in _EFFECTS)],
    "dynasent": ["negative", "neutral", "positive"],
}

if __name__ == "__main__":
    parser = parser_of(__doc__)
    parser.set_defaults(tasks=list(SCALES), labeled_sets=["random-0", "random-1", "random-2"])
    for case in cases_in(parser.parse_args()):
        for ordered in (False, True):
            run = FittedCase.of(case, classes=SCALES[case.folder.name], ordered=ordered)
            true, said = run.test.labels, run.evaluation.predicted(run.evaluation.verdict.kept)
            figures = {
                "kappa": 100 * float(cohen_kappa_score(true, said, weights="quadratic")),
                "mean_error": float(np.abs(true - said).mean()),
                "macro_f1": run.points(said),
            }
            record("ordered", **case.name, entry="ordered" if ordered else "plain", **figures)
