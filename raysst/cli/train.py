"""The commands that train one model."""

from typing import Annotated, Any

from typer import Option

from raysst.cli import flags, terminal
from raysst.cli.annotate import PORT, serve_project
from raysst.console import progress, say
from raysst.core.errors import InputError


@flags.adding(
    **flags.RECIPE,
    classifiers=flags.Classifiers,
    lambda_=flags.Lambda,
    temperature=flags.Temperature,
    **flags.CONFIG,
    **flags.COLUMNS,
    classes=flags.Classes,
    multi_label=flags.MultiLabel,
    encoding=flags.Encoding,
    **flags.TRAINING,
)
def rst(
    out: flags.Out,
    labeled: flags.Labeled = None,
    unlabeled: flags.Unlabeled = None,
    test: flags.Test = None,
    dev: flags.Dev = None,
    **shared: Any,
) -> None:
    """Train on labeled rows and unlabeled text."""
    _train("rst", flags.given(locals()), out, shared["resume"], shared["address"])


@flags.adding(
    **flags.RECIPE,
    classifiers=flags.Classifiers,
    **flags.CONFIG,
    **flags.NOISY_COLUMNS,
    **flags.TRAINING,
)
def wct(
    out: flags.Out,
    labeled: flags.Labeled = None,
    noisy: flags.Noisy = None,
    unlabeled: Annotated[
        list[str] | None, Option(help="More texts, with no label; may repeat.", metavar="FILE")
    ] = None,
    test: flags.Test = None,
    dev: flags.Dev = None,
    **shared: Any,
) -> None:
    """Train on noisy labels and any clean ones, and find the wrong ones."""
    _train("wct", flags.given(locals()), out, shared["resume"], shared["address"])


def demo(
    out: Annotated[str | None, Option(help="Default: a new raysst-demo folder.")] = None,
    method: Annotated[str, Option(help="The method to show.", metavar="rst|wct")] = "rst",
    annotate: Annotated[
        bool, Option("--annotate", help="Open the labeling page on the tables instead.")
    ] = False,
    port: flags.Port = PORT,
    model: flags.Model = None,
    teacher: flags.Teacher = None,
    frozen: flags.Frozen = True,
    set_: flags.Set = None,
    resume: flags.Resume = False,
    address: flags.Address = None,
) -> None:
    """Write example tables from installed docstrings, and train on them."""
    given = flags.given(locals(), "method", "annotate", "port")
    if "tuning" in given:
        del given["frozen"]
    from raysst.cli.demo import LIBRARIES, write_demo
    from raysst.core.storage import StoragePath
    from raysst.runs.folder import RunFolder

    if method not in ("rst", "wct"):
        raise InputError(f'There is no method "{method}". Choose rst or wct.')
    name, number = out or "raysst-demo", 1
    while not (out or resume) and StoragePath.for_output(name).exists():
        number += 1
        name = f"raysst-demo-{number}"
    RunFolder(StoragePath.for_output(name)).check_free(resume)
    folder = StoragePath.for_output(name) / "data"
    tables = write_demo(folder)
    say(f"Which library is a docstring from? The tables are in {folder}\n")
    if annotate:
        noisy = {"noisy": str(tables["noisy"])} if method == "wct" else {}
        given |= {"classes": LIBRARIES, **noisy}
        pool, project = str(tables["unlabeled"]), str(StoragePath.for_output(name) / "project")
        return serve_project(pool, project, given, "127.0.0.1", port, no_token=False)
    roles = ("labeled", "test", "unlabeled" if method == "rst" else "noisy")
    return _train(
        method, given | {role: str(tables[role]) for role in roles}, name, resume, address
    )


@flags.adding(**flags.COLUMNS, encoding=flags.Encoding, **flags.CLUSTER)
def pretrain(
    unlabeled: Annotated[
        list[str], Option(help="The texts to learn from; may repeat.", metavar="FILE")
    ],
    out: flags.Out,
    dev: flags.KeptOut = None,
    test: flags.KeptOut = None,
    model: flags.Model = None,
    epochs: Annotated[int | None, Option(help="Default: 3.")] = None,
    workers: Annotated[int | None, Option(help="Default: one for each GPU or node.")] = None,
    seed: flags.Seed = None,
    set_: flags.Set = None,
    resume: flags.Resume = False,
    **shared: Any,
) -> None:
    """Adapt an encoder to your texts by guessing masked words. The result is a --model."""
    given = flags.given(locals())
    from raysst.core.storage import StoragePath
    from raysst.train.pretrain import run

    place = StoragePath.for_output(out)
    with progress() as listener:
        result = run.pretrain(given, place, resume, shared["address"], listener)
    say(
        f"The loss on {result['held_out']:,} held-out texts went from "
        f"{result['loss_before']:.2f} to {result['loss_after']:.2f}"
        + (", partly because the model had no head for this." if result["new_head"] else ".")
    )
    say(f"That need not make a better classifier. Try it with: --model {place}")


def _train(method: str, given: dict[str, Any], out: str, resume: bool, address: str | None) -> None:
    from raysst.core.storage import StoragePath
    from raysst.runs.folder import RunFolder
    from raysst.train.run import train

    place = StoragePath.for_output(out)
    with progress() as listener:
        train(method, given, place, resume, address, listener)
    terminal.results(RunFolder(place).metrics(), place)
