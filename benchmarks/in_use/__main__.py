"""A trained model in use. Run the timed parts on an idle machine."""

from pathlib import Path

import raysst
from benchmarks.in_use import answers, commands, servers
from benchmarks.measure import record
from benchmarks.tasks import cases_in, parser_of

PARTS = {
    "fast": commands.many_rows,
    "cold": commands.one_row,
    "serve": servers.side_by_side,
    "soak": servers.soak,
    "explain": answers.flips,
    "precision": answers.precision,
    "drift": answers.drift,
}

if __name__ == "__main__":
    parser = parser_of(__doc__)
    parser.set_defaults(tasks=["trec", "ag-news", "yelp"], labeled_sets=["random-0"])
    parser.add_argument("--parts", nargs="*", choices=list(PARTS), default=list(PARTS))
    parser.add_argument("--runs", type=Path, default="results/runs", help="kept, and used again")
    flags = parser.parse_args()
    for case in cases_in(flags):
        run = flags.runs / case.folder.name
        if not (run / "metrics.json").exists():
            # One chunk, which is what sentence-transformers reads of a text.
            raysst.rst(**case.tables(), **case.settings, chunks=1, out=run)
        for part in flags.parts:
            record("in-use", **case.name, entry=part, **PARTS[part](case, run))
