"""From functions to a command line, on which a user's mistake is one message."""

import atexit
import gc
import logging
import sys
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import typer
from typer.core import TyperCommand, TyperOption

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


class _Warnings(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        say(f"Warning: {record.getMessage()}", sys.stderr)


def app_of(summary: str, commands: Iterable[Callable[..., None]]) -> typer.Typer:
    app = typer.Typer(
        help=summary,
        callback=lambda: None,  # or a lone command would lose its name
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
    )
    for command in commands:
        app.command(cls=_Command)(command)
    return app


def reduce_garbage_collection() -> None:
    """Scanning the objects that torch and transformers create takes seconds, at import and exit."""
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)


def run(app: typer.Typer, arguments: Sequence[str] | None = None) -> None:
    if arguments is None:
        reduce_garbage_collection()
    log, handler = logging.getLogger("raysst"), _Warnings()
    log.addHandler(handler)
    try:
        app(arguments, prog_name="raysst")
    except RaysstError as error:
        say(str(error), sys.stderr)
        sys.exit(2)
    finally:
        log.removeHandler(handler)
