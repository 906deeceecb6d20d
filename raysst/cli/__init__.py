"""The command line. Each command imports what it needs when it runs, so --help stays quick."""

import atexit
import gc
import logging
import sys
from collections import Counter
from collections.abc import Sequence
from typing import Any

import typer
from typer.core import TyperCommand, TyperOption

from raysst.cli import annotate, data, train, trials, use
from raysst.cli.terminal import Warnings
from raysst.console import say
from raysst.core.errors import InputError, RaysstError


class _Command(TyperCommand):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        """Refuses a repeated flag that takes one value. The parser would keep only the last."""
        _, _, named = self.make_parser(ctx).parse_args(list(args))
        for flag, count in Counter(named).items():
            if count > 1 and isinstance(flag, TyperOption) and not (flag.multiple or flag.is_flag):
                several = flag.name in ("noisy", "dev", "test")
                advice = "For several files, name a folder or a glob." if several else "Keep one."
                raise InputError(f"{flag.opts[0]} takes one value, and is given {count}. {advice}")
        return super().parse_args(ctx, args)


app = typer.Typer(
    help="Text classifiers from a few labels and a lot of unlabeled or noisily labeled text.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (
    train.rst,
    train.wct,
    annotate.annotate,
    data.check,
    use.predict,
    use.serve,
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
):
    app.command(cls=_Command)(command)


def _reduce_garbage_collection() -> None:
    """Scanning the objects that torch and transformers create takes seconds, at import and exit."""
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)


def main(arguments: Sequence[str] | None = None) -> None:
    if arguments is None:
        _reduce_garbage_collection()
    log, handler = logging.getLogger("raysst"), Warnings()
    log.addHandler(handler)
    try:
        app(arguments, prog_name="raysst")
    except RaysstError as error:
        say(str(error), sys.stderr)
        sys.exit(2)
    finally:
        log.removeHandler(handler)


def job(command: str) -> None:
    """What a script in jobs/ runs. With no flags, a method runs on the demo's data."""
    _reduce_garbage_collection()
    flags = sys.argv[1:]
    if flags or command not in ("rst", "wct"):
        main([command, *flags])
    else:
        main(["demo", "--method", command])
