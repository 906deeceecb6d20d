"""The commands that run many trials."""

from typing import Annotated, Any

from typer import Option

from raysst.cli import flags, terminal
from raysst.console import progress, say
from raysst.core.measures import points


@flags.adding(**flags.RECIPE, **flags.CONFIG, **flags.NOISY_COLUMNS, **flags.TRAINING)
def sweep(
    out: flags.Out,
    labeled: flags.Labeled = None,
    unlabeled: flags.Unlabeled = None,
    noisy: flags.Noisy = None,
    dev: flags.Dev = None,
    test: flags.KeptOut = None,
    vary: Annotated[
        list[str] | None,
        Option(help="Default: lambda, temperature and classifiers.", metavar="KEY=A,B,C"),
    ] = None,
    search: Annotated[
        str, Option(help="axes moves one setting at a time.", metavar="random|grid|axes")
    ] = "random",
    trials: Annotated[int | None, Option(help="The most trials. Default for random: 8.")] = None,
    asha: Annotated[bool, Option(help="Stop the trials that fall behind.")] = True,
    **shared: Any,
) -> None:
    """Search settings with Ray Tune: RST's, or with --noisy WCT's."""
    given = flags.given(locals(), "vary", "search", "trials", "asha")
    from raysst.core.storage import StoragePath
    from raysst.train.plan import resolve
    from raysst.train.sweep import run

    varied = {key: values.split(",") for key, values in flags.assignments("--vary", vary).items()}
    plan, place = resolve(None, given), StoragePath.for_output(out)
    space = run.Search(varied, search, trials, asha)
    with progress() as listener:
        found = run.sweep(plan, space, place, shared["resume"], shared["address"], listener)
    shown = found.drop(columns="error").assign(macro_f1=found["macro_f1"].map(points))
    terminal.table([list(shown), *shown.itertuples(index=False)])
    command = f"raysst {plan.command} --config {place / 'best.yaml'} --out DIR"
    say(f"\nTrain the best with: {command}")


@flags.adding(**flags.RECIPE, **flags.CONFIG, **flags.NOISY_COLUMNS, **flags.TRAINING)
def compare(
    out: flags.Out,
    labeled: flags.Labeled = None,
    unlabeled: flags.Unlabeled = None,
    noisy: flags.Noisy = None,
    dev: Annotated[
        str | None, Option(help="Ranks the methods; --test is reported.", metavar="FILE")
    ] = None,
    test: flags.Test = None,
    methods: Annotated[
        list[str] | None,
        Option(
            help="Default: all for this kind of pool. Unlabeled: self-training, tri-training, "
            "co-training, mutual-learning, ups, tri-entropy, spaced-rep, hau, bdd, sel-reg, rst; "
            "with --augmented-column, back-translation, fixmatch, flexmatch, softmatch; with "
            "--keywords, co-decomp. Noisy: ds, simple-ft, dbst, co-teaching, co-teaching+, wct. "
            "labels-only always runs. rst:lambda=0 changes a setting.",
            metavar="A,B,C",
        ),
    ] = None,
    seeds: Annotated[int, Option(help="How many seeds, counting up from --seed.")] = 3,
    drift: Annotated[
        bool, Option("--drift", help="Also plot the score against the pseudo-labels added.")
    ] = False,
    augmented_column: Annotated[
        str | None, Option(help="A paraphrase of each text, as `raysst augment` writes.")
    ] = None,
    keywords: Annotated[
        str | None, Option(help="The words of two concepts.", metavar="A,B;C,D")
    ] = None,
    **shared: Any,
) -> None:
    """Compare RST or WCT with its baselines, on your tables."""
    given = flags.given(locals(), "methods", "seeds", "drift")
    from raysst.core.storage import StoragePath
    from raysst.train.compare import run
    from raysst.train.plan import resolve

    names = [name for text in methods or () for name in text.split(",") if name.strip()]
    plan, place = resolve(None, given), StoragePath.for_output(out)
    with progress() as listener:
        found = run.compare(
            plan, names, seeds, place, drift, shared["resume"], shared["address"], listener
        )
    terminal.comparison(found.table.to_dict("records"), found.scored_on, place)
