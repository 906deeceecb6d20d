"""The command line. Each command imports what it needs when it runs, so --help stays quick."""

import sys
from collections.abc import Sequence

from raysst.cli import annotate, data, serve, train, trials, use
from raysst.cli.app import app_of, reduce_garbage_collection, run

_COMMANDS = (
    train.rst,
    train.wct,
    annotate.annotate,
    data.check,
    use.predict,
    serve.serve,
    use.count,
    use.evaluate,
    use.settle,
    use.drift,
    use.export,
    trials.sweep,
    trials.compare,
    train.pretrain,
    data.label,
    data.label_pairs,
    data.augment,
    train.demo,
)
commands = app_of(
    "Text classifiers from a few labels and a lot of unlabeled or noisily labeled text.", _COMMANDS
)


def main(arguments: Sequence[str] | None = None) -> None:
    run(commands, arguments)


def job(command: str) -> None:
    """What a script in jobs/ runs. With no flags, a method runs on the demo's data."""
    reduce_garbage_collection()
    flags = sys.argv[1:]
    if flags or command not in ("rst", "wct"):
        main([command, *flags])
    else:
        main(["demo", "--method", command])
