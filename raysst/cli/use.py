"""The commands that use a finished run."""

import json
from importlib.util import find_spec
from typing import Annotated, Any

from typer import Argument, Option

from raysst.cli import flags, terminal
from raysst.console import say
from raysst.core.errors import InputError

Json = Annotated[bool, Option("--json", help="Print JSON, with scores from 0 to 1.")]
OnRay = Annotated[bool, Option("--ray", help="Use Ray even with no cluster named.")]


def predict(
    run: flags.Run,
    file: Annotated[str, Argument(help="The texts.")],
    out: flags.OutFile,
    prefix: Annotated[str, Option(help="Put before the new columns' names.")] = "",
    probabilities: Annotated[bool, Option("--probabilities", help="Add p_LABEL columns.")] = False,
    fast: flags.Fast = False,
    explain: Annotated[bool, Option("--explain", help="Add the words that decided.")] = False,
    precision: Annotated[
        float | None, Option(help="Answer only rows that are right this often, such as 0.95.")
    ] = None,
    recall: Annotated[
        str | None,
        Option(help="Flag enough rows to hold this share of a class.", metavar="CLASS=R"),
    ] = None,
    unfamiliar: Annotated[
        bool, Option("--unfamiliar", help="Add how unlike the training texts each one is.")
    ] = False,
    use: flags.Use = None,
    rename: flags.Rename = None,
    text_column: flags.TextColumns = None,
    pair_column: flags.PairColumn = None,
    encoding: flags.Encoding = None,
    ray: OnRay = False,
    address: flags.Cluster = None,
    gpus: flags.Gpus = None,
) -> None:
    """Copy a table, adding `predicted` and `confidence`."""
    from raysst.core.storage import StoragePath
    from raysst.data.writers import check_target

    place = StoragePath.for_output(out)
    check_target(place)  # before the model is loaded
    from raysst.runs.predict import PredictOptions, predict_file
    from raysst.runs.saved import SavedModel

    columns = {"text_column": text_column, "pair_column": pair_column, "encoding": encoding}
    saved = SavedModel.open(StoragePath.of(run), use).renamed(rename)
    asked = PredictOptions(
        prefix, probabilities, precision, recall, unfamiliar, explain, fast, gpus
    )
    counts = predict_file(saved, file, place, columns, asked, ray, address)
    rows, answered = counts["rows"], counts["answered"]
    say(f"Wrote {rows:,} row{'s' * (rows != 1)} to {place}")
    if precision:
        say(f"{answered:,} are sure enough for a precision of {precision:g}. The rest are empty.")
    if recall:
        say(f"{counts['flagged']:,} are flagged, for a recall of {recall}.")


def serve(
    run: flags.Run,
    host: flags.Host = "127.0.0.1",
    port: flags.Port = 8000,
    fast: flags.Fast = False,
    no_token: flags.NoToken = False,
    use: flags.Use = None,
    rename: flags.Rename = None,
    address: flags.Cluster = None,
    gpus: flags.Gpus = None,
) -> None:
    """Answer over HTTP, as Hugging Face's text-classification API does."""
    from raysst.core.storage import StoragePath
    from raysst.runs.saved import SavedModel
    from raysst.serve.guard import Guard
    from raysst.serve.listener import Listener
    from raysst.serve.run import serve

    guard, listener = Guard.for_host(host, no_token), Listener(host, port)
    saved = SavedModel.open(StoragePath.of(run), use).renamed(rename).running(fast, gpus)
    serve(saved.predictor, listener, guard, address, lambda url: say(f"Serving {run} at {url}"))


@flags.adding(**flags.LABELED_COLUMNS)
def count(
    run: flags.Run,
    file: Annotated[str, Argument(help="The texts.")],
    by: Annotated[str | None, Option(help="Also for each value of it.", metavar="COLUMN")] = None,
    every: Annotated[
        str | None, Option(help="If that column has dates.", metavar="day|week|month")
    ] = None,
    labeled: Annotated[
        list[str] | None,
        Option(help="Random rows of the table, checked; may repeat.", metavar="FILE"),
    ] = None,
    out: Annotated[
        str | None, Option(help="A new table, or a chart: .svg or .png.", metavar="FILE")
    ] = None,
    as_json: Json = False,
    use: flags.Use = None,
    rename: flags.Rename = None,
    encoding: flags.Encoding = None,
    ray: OnRay = False,
    address: flags.Cluster = None,
    gpus: flags.Gpus = None,
    **shared: Any,
) -> None:
    """Give each class's share of a table, with a 95% interval."""
    besides = "run", "file", "by", "every", "labeled", "as_json", "use", "rename", "ray", "gpus"
    columns = flags.given(locals(), "besides", *besides)
    from raysst.core.storage import StoragePath
    from raysst.data.writers import check_target

    if target := StoragePath.for_output(out) if out else None:
        check_target(target, ".svg", ".png")
    from raysst.runs import count
    from raysst.runs.predict import Where
    from raysst.runs.saved import SavedModel

    saved = SavedModel.open(place := StoragePath.of(run), use).renamed(rename).running(False, gpus)
    asked = count.Question(by, every, labeled)
    result = count.count(saved, file, asked, columns, place, Where(ray, address, gpus))
    if target:
        count.write(result, asked, target)
    say(json.dumps(result, indent=2)) if as_json else terminal.counts(result)


@flags.adding(**flags.LABELED_COLUMNS)
def evaluate(
    run: flags.Run,
    file: Annotated[str, Argument(help="Texts with labels. With --against, they need none.")],
    against: Annotated[
        str | None, Option(help="Another run, to compare with on the same rows.", metavar="RUN")
    ] = None,
    as_json: Json = False,
    use: flags.Use = None,
    rename: flags.Rename = None,
    classes: Annotated[
        str | None, Option(help="The places of 0/1 vectors. Default: the run's.", metavar="A,B")
    ] = None,
    encoding: flags.Encoding = None,
    **shared: Any,
) -> None:
    """Score a run's model on labeled rows, or compare it with another's."""
    columns = flags.given(locals(), "run", "file", "against", "as_json", "use", "rename")
    from raysst.core.storage import StoragePath
    from raysst.runs import scoring
    from raysst.runs.saved import SavedModel

    saved = SavedModel.open(place := StoragePath.of(run), use)
    if against is None:
        result, show = scoring.evaluate(saved.renamed(rename), file, columns), terminal.evaluation
    else:
        models = (run, saved), (against, SavedModel.open(StoragePath.of(against)))
        result, show = scoring.against(*models, file, columns, place, rename), terminal.paired
    say(json.dumps(result, indent=2)) if as_json else show(result)


def settle(
    run: Annotated[str, Argument(help="A run folder.")],
    file: Annotated[str, Argument(help="A disputed.csv of it, with labels filled in.")],
    as_json: Json = False,
    label_column: flags.LabelColumn = None,
    id_column: flags.IdColumn = None,
    encoding: flags.Encoding = None,
) -> None:
    """Say which of two models is better, from the rows on which they differ."""
    columns = flags.given(locals(), "run", "file", "as_json")
    from raysst.core.storage import StoragePath
    from raysst.evaluate.disputes import settle
    from raysst.runs.folder import RunFolder

    folder = RunFolder(StoragePath.of(run))
    result = settle(folder.metrics, folder.read, file, columns)
    say(json.dumps(result, indent=2) if as_json else result["sentence"])


def drift(
    run: flags.Run,
    file: Annotated[str, Argument(help="New texts.")],
    reference: Annotated[
        str | None, Option(help="Earlier texts. Default: the run's pool.", metavar="FILE")
    ] = None,
    as_json: Json = False,
    use: flags.Use = None,
    text_column: flags.TextColumns = None,
    pair_column: flags.PairColumn = None,
    encoding: flags.Encoding = None,
) -> None:
    """Say whether the texts or the predicted shares have moved since training."""
    columns = flags.given(locals(), "run", "file", "reference", "as_json", "use")
    from raysst.core.storage import StoragePath
    from raysst.runs.drift import drift
    from raysst.runs.folder import RunFolder
    from raysst.runs.saved import SavedModel

    saved = SavedModel.open(place := StoragePath.of(run), use)
    result = drift(saved, file, reference or RunFolder(place).reference(), columns)
    say(json.dumps(result, indent=2)) if as_json else terminal.drift(result)


def export(
    run: flags.Run,
    onnx: Annotated[
        bool, Option("--onnx", help="One graph, from tokens to probabilities.")
    ] = False,
    service: Annotated[
        bool, Option("--service", help="The model, its server, and a Dockerfile.")
    ] = False,
    out: Annotated[
        str | None, Option(help="A new folder. Default: RUN/onnx or RUN/service.")
    ] = None,
    use: flags.Use = None,
    rename: flags.Rename = None,
) -> None:
    """Write a run's model for serving without torch."""
    if onnx == service:
        raise InputError(
            "Name one format: --service or --onnx. sentence-transformers takes RUN/model as it is."
        )
    if onnx and find_spec("onnxscript") is None:
        raise InputError("The export needs onnxscript: pip install onnxscript")
    from raysst.core.storage import StoragePath, staged
    from raysst.evaluate.report import card
    from raysst.runs.saved import SavedModel
    from raysst.runs.service import save_service

    source = StoragePath.of(run)
    place = StoragePath.for_output(out) if out else source / ("onnx" if onnx else "service")
    if place.exists() and (not place.is_folder() or place.files()):
        raise InputError(f"{place} already exists. Name another --out, or remove it.")
    predictor = SavedModel.open(source, use).predictor.renamed(rename)
    with staged(place) as folder:
        if service:
            save_service(source, use, predictor, folder)
        else:
            from raysst.predict.onnx import save_onnx

            save_onnx(predictor, folder)
            (folder / "README.md").write_text(card("onnx-card.md", predictor), "utf-8")
    wrote = "model.onnx, tokenizer.json and labels.json" if onnx else "the model and its server"
    say(f"Wrote {wrote} to {place}. README.md shows their use.")
