"""RST from the classes' names, beside the nearest name, which is its labels-only."""

from benchmarks.fitted import FittedCase
from benchmarks.measure import record
from benchmarks.tasks import Case, cases_in, parser_of


def classes_of(case: Case) -> dict[str, str]:
    """With their descriptions, if the task has any."""
    if (case.folder / "classes.csv").exists():
        return dict(case.table("classes")[["label", "description"]].to_numpy())
    return dict.fromkeys(
        sorted(case.table("pool-gold")["label"].str.split(",").explode().unique()), ""
    )


if __name__ == "__main__":
    parser = parser_of(__doc__)
    parser.set_defaults(tasks=["ag-news", "banking77", "crisis", "intents", "yelp"])
    parser.set_defaults(labeled_sets=["none"])
    for case in cases_in(parser.parse_args()):
        run = FittedCase.of(case, classes=classes_of(case), multi_label=case.several)
        record("names", **case.name, **run.points_by_model())
