"""The commands that use a finished run."""

import json
from importlib.util import find_spec
from typing import Annotated

from typer import Argument, Option

from raysst.cli import flags
from raysst.cli.terminal import measures, points, table
from raysst.console import say
from raysst.core.errors import InputError


def predict(
    run: flags.Run,
    file: Annotated[str, Argument(help="The texts.")],
    out: flags.OutFile,
    prefix: Annotated[str, Option(help="Put before the new columns' names.")] = "",
    probabilities: Annotated[bool, Option("--probabilities", help="Add p_LABEL columns.")] = False,
    fast: Annotated[bool, Option("--fast", help="In 16 bits where they are native.")] = False,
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
    address: Annotated[str | None, Option(help="A Ray cluster. Default: $RAY_ADDRESS.")] = None,
    gpus: flags.Gpus = None,
) -> None:
    """Copy a table, adding `predicted` and `confidence`."""
    from raysst.core.storage import StoragePath
    from raysst.data.writers import check_target

    place = StoragePath.for_output(out)
    check_target(place)  # before the slow import of torch
    from raysst.runs.predict import PredictOptions, predict_file
    from raysst.runs.saved import SavedModel

    columns = {"text_column": text_column, "pair_column": pair_column, "encoding": encoding}
    saved = SavedModel.open(StoragePath.of(run), use)
    asked = PredictOptions(prefix, probabilities, precision, unfamiliar, fast, gpus)
    rows, answered = predict_file(saved, file, place, columns, asked, ray, address)
    say(f"Wrote {rows:,} rows to {place}")
    if precision:
        say(f"{answered:,} are sure enough for a precision of {precision:g}. The rest are empty.")


def evaluate(
    run: flags.Run,
    file: Annotated[str, Argument(help="Texts with labels.")],
    as_json: Annotated[bool, Option("--json", help="Print JSON, with scores from 0 to 1.")] = False,
    use: flags.Use = None,
    text_column: flags.TextColumns = None,
    pair_column: flags.PairColumn = None,
    label_column: flags.LabelColumn = None,
    encoding: flags.Encoding = None,
) -> None:
    """Score a run's model on labeled rows."""
    columns = flags.given(locals(), "run", "file", "as_json", "use")
    from raysst.core.storage import StoragePath
    from raysst.runs import predict
    from raysst.runs.saved import SavedModel

    scores = predict.evaluate(SavedModel.open(StoragePath.of(run), use), file, columns)
    if as_json:
        say(json.dumps(scores, indent=2))
        return
    overall = ", ".join(f"{name} {points(scores[key])}" for key, name in measures(scores).items())
    skipped = scores["skipped_rows"]
    note = f" ({skipped:,} more lack a text or a label)" if skipped else ""
    say(f"{overall} on {scores['rows']:,} rows{note}\n")
    rows = [
        [label, *(points(score[key]) for key in ("f1", "precision", "recall")), score["support"]]
        for label, score in scores["per_class"].items()
    ]
    table([["class", "F1", "precision", "recall", "rows"], *rows])


def settle(
    run: Annotated[str, Argument(help="A run folder.")],
    file: Annotated[str, Argument(help="Its disputed.csv, with labels filled in.")],
    as_json: Annotated[bool, Option("--json", help="Print JSON, with scores from 0 to 1.")] = False,
    label_column: flags.LabelColumn = None,
    id_column: flags.IdColumn = None,
    encoding: flags.Encoding = None,
) -> None:
    """Say which of a run's two models is better, from the rows on which they differ."""
    columns = flags.given(locals(), "run", "file", "as_json")
    from raysst.core.storage import StoragePath
    from raysst.evaluate.disputes import settle
    from raysst.runs.folder import RunFolder

    folder = RunFolder(StoragePath.of(run))
    result = settle(folder.metrics(), folder.read("disputed.json"), file, columns)
    say(json.dumps(result, indent=2) if as_json else result["sentence"])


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
        raise InputError("The export needs onnxscript: pip install onnx onnxscript")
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
