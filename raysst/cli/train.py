"""The commands that train."""

from typing import Annotated, Any

from typer import Option

from raysst.cli import flags, terminal
from raysst.errors import InputError


def rst(
    out: flags.Out,
    labeled: flags.Labeled = None,
    unlabeled: flags.Unlabeled = None,
    test: flags.Test = None,
    dev: flags.Dev = None,
    model: flags.Model = None,
    frozen: flags.Frozen = None,
    preset: flags.Preset = None,
    seed: flags.Seed = None,
    classifiers: flags.Classifiers = None,
    lambda_: flags.Lambda = None,
    temperature: flags.Temperature = None,
    config: flags.Config = None,
    set_: flags.Set = None,
    resume: flags.Resume = False,
    text_column: flags.TextColumn = None,
    pair_column: flags.PairColumn = None,
    label_column: flags.LabelColumn = None,
    id_column: flags.IdColumn = None,
    encoding: flags.Encoding = None,
    address: flags.Address = None,
    gpus: flags.Gpus = None,
) -> None:
    """Train on labeled rows and unlabeled text."""
    _train("rst", flags.given(locals()), out, resume, address)


def wct(
    out: flags.Out,
    labeled: flags.Labeled = None,
    noisy: flags.Noisy = None,
    test: flags.Test = None,
    dev: flags.Dev = None,
    model: flags.Model = None,
    frozen: flags.Frozen = None,
    preset: flags.Preset = None,
    seed: flags.Seed = None,
    classifiers: flags.Classifiers = None,
    config: flags.Config = None,
    set_: flags.Set = None,
    resume: flags.Resume = False,
    text_column: flags.TextColumn = None,
    pair_column: flags.PairColumn = None,
    label_column: flags.LabelColumn = None,
    id_column: flags.IdColumn = None,
    encoding: flags.Encoding = None,
    address: flags.Address = None,
    gpus: flags.Gpus = None,
) -> None:
    """Train on clean and noisy labels, and find the wrong ones."""
    _train("wct", flags.given(locals()), out, resume, address)


def demo(
    out: Annotated[str | None, Option(help="Default: a new raysst-demo folder.")] = None,
    method: Annotated[str, Option(help="The method to show.", metavar="rst|wct")] = "rst",
    model: flags.Model = None,
    frozen: flags.Frozen = True,
    set_: flags.Set = None,
    resume: flags.Resume = False,
    address: flags.Address = None,
) -> None:
    """Write example tables from installed docstrings, and train on them."""
    given = flags.given(locals(), "method")
    from raysst.data.demo import write_demo
    from raysst.runs.folder import RunFolder
    from raysst.storage import Place

    if method not in ("rst", "wct"):
        raise InputError(f'There is no method "{method}". Choose rst or wct.')
    name, number = out or "raysst-demo", 1
    while not (out or resume) and Place.for_output(name).exists():
        number += 1
        name = f"raysst-demo-{number}"
    RunFolder(Place.for_output(name)).check_free(resume)
    folder = Place.for_output(name) / "data"
    tables = write_demo(folder)
    terminal.say(f"Which library is a docstring from? The tables are in {folder}\n")
    roles = ("labeled", "test", "unlabeled" if method == "rst" else "noisy")
    _train(method, given | {role: str(tables[role]) for role in roles}, name, resume, address)


def sweep(
    out: flags.Out,
    labeled: flags.Labeled = None,
    unlabeled: flags.Unlabeled = None,
    noisy: flags.Noisy = None,
    dev: flags.Dev = None,
    test: Annotated[str | None, Option(help="Kept out of the pool; never scored.")] = None,
    vary: Annotated[
        list[str] | None,
        Option(help="Default: lambda, temperature and classifiers.", metavar="KEY=A,B,C"),
    ] = None,
    search: Annotated[
        str, Option(help="axes moves one setting at a time.", metavar="random|grid|axes")
    ] = "random",
    trials: Annotated[int | None, Option(help="The most trials. Default for random: 8.")] = None,
    asha: Annotated[bool, Option(help="Stop the trials that fall behind.")] = True,
    model: flags.Model = None,
    frozen: flags.Frozen = None,
    preset: flags.Preset = None,
    seed: flags.Seed = None,
    config: flags.Config = None,
    set_: flags.Set = None,
    resume: flags.Resume = False,
    text_column: flags.TextColumn = None,
    pair_column: flags.PairColumn = None,
    label_column: flags.LabelColumn = None,
    id_column: flags.IdColumn = None,
    encoding: flags.Encoding = None,
    address: flags.Address = None,
    gpus: flags.Gpus = None,
) -> None:
    """Search settings with Ray Tune: RST's, or with --noisy WCT's."""
    given = flags.given(locals(), "vary", "search", "trials", "asha")
    from raysst.config import resolve
    from raysst.storage import Place
    from raysst.sweep import run

    varied = {key: values.split(",") for key, values in flags.assignments("--vary", vary).items()}
    plan, place = resolve(None, given), Place.for_output(out)
    with terminal.progress() as listener:
        found = run.sweep(
            plan, run.Search(varied, search, trials, asha), place, resume, address, listener
        )
    shown = found.drop(columns="error").assign(macro_f1=found["macro_f1"].map(terminal.points))
    terminal.table([list(shown), *shown.itertuples(index=False)])
    command = f"raysst {plan.settings.method} --config {place / 'best.yaml'} --out DIR"
    terminal.say(f"\nTrain the best with: {command}")


def _train(method: str, given: dict[str, Any], out: str, resume: bool, address: str | None) -> None:
    from raysst.config import resolve
    from raysst.storage import Place
    from raysst.workflow.train import train

    plan, place = resolve(method, given), Place.for_output(out)
    with terminal.progress() as listener:
        metrics = train(plan, place, resume, address, listener)
    terminal.results(metrics, place)
