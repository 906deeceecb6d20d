"""Time raysst beside its peers, and print each ratio. Run it on an idle machine."""

from pathlib import Path

from benchmarks.measure import record
from benchmarks.speed import commands, throughput
from benchmarks.tasks import cases_in, parser_of

PARTS = {
    "fine-tuning": throughput.fine_tuning,
    "run": commands.default_run,
    "predict": commands.run_and_predict,
    "again": commands.second_frozen_run,
    "help": commands.help_page,
}

if __name__ == "__main__":
    parser = parser_of(__doc__)
    parser.set_defaults(tasks=["ag-news", "yelp"], labeled_sets=["random-0"])
    parser.add_argument("--parts", nargs="+", choices=list(PARTS), default=list(PARTS))
    parser.add_argument("--beside", type=Path, help="a checkout whose commands to time too")
    flags = parser.parse_args()
    for part in flags.parts:
        for case in cases_in(flags):
            record("speed", **case.name, entry=part, **PARTS[part](case))
            if flags.beside:
                theirs = PARTS[part](case, flags.beside)
                record("speed", **case.name, entry=f"{part}, {flags.beside.name}", **theirs)
