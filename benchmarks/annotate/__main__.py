"""Play a person who labels through `Project`, with the answers of pool-gold.csv."""

import logging
import os
from pathlib import Path

from benchmarks.annotate import finding, scale, teaching
from benchmarks.honesty.features import cached_encoder
from benchmarks.measure import record
from benchmarks.tasks import cases_in, parser_of

PARTS = {"choice": teaching.choice, "groups": teaching.groups, "find": finding.find}

if __name__ == "__main__":
    parser = parser_of(__doc__)
    parser.set_defaults(labeled_sets=["start-0", "start-1", "start-2"])
    parser.add_argument("--part", choices=[*PARTS, "asreview", "scale"], required=True)
    parser.add_argument("--python", help="for the part asreview: an interpreter that has it")
    flags = parser.parse_args()
    os.environ["RAYSST_CACHE"] = ""
    logging.getLogger("raysst").setLevel(logging.ERROR)
    with cached_encoder(Path("results", "features")) as model:
        for case in cases_in(flags):
            if flags.part == "asreview":
                figures = finding.asreview(case, flags.python)
            elif flags.part == "scale":
                figures = scale.at_scale(case, flags.pool_rows)
            else:
                figures = PARTS[flags.part](case, model)
            record("annotate", **case.name, entry=flags.part, **figures)
