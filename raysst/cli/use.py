"""The commands that use a finished run."""

import json
from importlib.util import find_spec
from typing import Annotated

from typer import Argument, Option

from raysst.cli import flags, terminal
from raysst.console import say
from raysst.core.errors import InputError

Fast = Annotated[bool, Option("--fast", help="With early exits, and in fewer bits.")]
Json = Annotated[bool, Option("--json", help="Print JSON, with scores from 0 to 1.")]
Cluster = Annotated[str | None, Option(help="A Ray cluster. Default: $RAY_ADDRESS.")]


def predict(
    run: flags.Run,
    file: Annotated[str, Argument(help="The texts.")],
    out: flags.OutFile,
    prefix: Annotated[str, Option(help="Put before the new columns' names.")] = "",
    probabilities: Annotated[bool, Option("--probabilities", help="Add p_LABEL columns.")] = False,
    fast: Fast = False,
    explain: Annotated[bool, Option("--explain", help="Add the words that decided.")] = False,
    precision: Annotated[
        float | None, Option(help="Answer only rows that are right this often, such as 0.95.")
    ] = None,
    unfamiliar: Annotated[
        bool, Option("--unfamiliar", help="Add how unlike the training texts each one is.")
    ] = False,
    use: flags.Use = None,
    text_column: flags.TextColumns = None,
    pair_column: flags.PairColumn = None,
    encoding: flags.Encoding = None,
    ray: Annotated[bool, Option("--ray", help="Use Ray even with no cluster named.")] = False,
    address: Cluster = None,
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
    saved = SavedModel.open(StoragePath.of(run), use)
    asked = PredictOptions(prefix, probabilities, precision, unfamiliar, explain, fast, gpus)
    rows, answered = predict_file(saved, file, place, columns, asked, ray, address)
    say(f"Wrote {rows:,} row{'s' * (rows != 1)} to {place}")
    if precision:
        say(f"{answered:,} are sure enough for a precision of {precision:g}. The rest are empty.")


def serve(
    run: flags.Run,
    host: Annotated[str, Option(help="Any but loopback needs $RAYSST_TOKEN.")] = "127.0.0.1",
    port: Annotated[int, Option(help="0 takes a free one.", min=0, max=65535)] = 8000,
    fast: Fast = False,
    no_token: Annotated[
        bool, Option("--no-token", help="Answer anyone who can reach --host.")
    ] = False,
    use: flags.Use = None,
    address: Cluster = None,
    gpus: flags.Gpus = None,
) -> None:
    """Answer over HTTP, as Hugging Face's text-classification API does."""
    if find_spec("fastapi") is None or find_spec("uvicorn") is None:
        raise InputError("Serving needs the extra `serve`: pip install 'ray[serve]'")
    from raysst.core.storage import StoragePath
    from raysst.runs.saved import SavedModel
    from raysst.serve.guard import Guard
    from raysst.serve.listener import Listener
    from raysst.serve.run import serve

    guard = Guard.for_host(host, no_token)
    saved = SavedModel.open(StoragePath.of(run), use).running(fast, gpus)
    serve(saved, Listener(host, port), guard, address, lambda url: say(f"Serving {run} at {url}"))


def evaluate(
    run: flags.Run,
    file: Annotated[str, Argument(help="Texts with labels. With --against, they need none.")],
    against: Annotated[
        str | None, Option(help="Another run, to compare with on the same rows.", metavar="RUN")
    ] = None,
    as_json: Json = False,
    use: flags.Use = None,
    text_column: flags.TextColumns = None,
    pair_column: flags.PairColumn = None,
    label_column: flags.LabelColumns = None,
    label_separator: flags.LabelSeparator = None,
    empty_list: flags.EmptyList = None,
    classes: Annotated[
        str | None, Option(help="The places of 0/1 vectors. Default: the run's.", metavar="A,B")
    ] = None,
    encoding: flags.Encoding = None,
) -> None:
    """Score a run's model on labeled rows, or compare it with another's."""
    columns = flags.given(locals(), "run", "file", "against", "as_json", "use")
    from raysst.core.storage import StoragePath
    from raysst.runs import scoring
    from raysst.runs.saved import SavedModel

    saved = SavedModel.open(place := StoragePath.of(run), use)
    if against is None:
        result, show = scoring.evaluate(saved, file, columns), terminal.evaluation
    else:
        models = (run, saved), (against, SavedModel.open(StoragePath.of(against)))
        result, show = scoring.against(*models, file, columns, place), terminal.paired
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
    out: Annotated[str | None, Option(help="A new folder. Default: RUN/onnx.")] = None,
    use: flags.Use = None,
) -> None:
    """Write a run's model for serving without torch."""
    if not onnx:
        raise InputError(
            "Name the format: --onnx. For sentence-transformers, use RUN/model as it is."
        )
    if find_spec("onnxscript") is None:
        raise InputError("The export needs onnxscript: pip install onnxscript")
    from raysst.core.storage import StoragePath, staged
    from raysst.evaluate.report import card
    from raysst.predict.onnx import save_onnx
    from raysst.runs.saved import SavedModel

    place = StoragePath.for_output(out) if out else StoragePath.of(run) / "onnx"
    if place.exists() and (not place.is_folder() or place.files()):
        raise InputError(f"{place} already exists. Name another --out, or remove it.")
    predictor = SavedModel.open(StoragePath.of(run), use).predictor
    with staged(place) as folder:
        save_onnx(predictor, folder)
        (folder / "README.md").write_text(card("onnx-card.md", predictor), "utf-8")
    say(f"Wrote model.onnx, tokenizer.json and labels.json to {place}. README.md shows their use.")
