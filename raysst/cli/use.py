"""The commands that use a finished run."""

import json
from importlib.util import find_spec
from typing import Annotated

from typer import Argument, Option

from raysst.cli import flags
from raysst.cli.terminal import points, say, table
from raysst.errors import InputError


def predict(
    run: flags.Run,
    file: Annotated[str, Argument(help="The texts.")],
    out: flags.OutFile,
    prefix: Annotated[str, Option(help="Put before the new columns' names.")] = "",
    probabilities: Annotated[bool, Option("--probabilities", help="Add p_LABEL columns.")] = False,
    fast: Annotated[bool, Option("--fast", help="In 16 or 8 bits. Near ties may change.")] = False,
    text_column: flags.TextColumn = None,
    pair_column: flags.PairColumn = None,
    encoding: flags.Encoding = None,
    ray: Annotated[bool, Option("--ray", help="Use Ray even with no cluster named.")] = False,
    address: Annotated[str | None, Option(help="A Ray cluster. Default: $RAY_ADDRESS.")] = None,
) -> None:
    """Copy a table, adding `predicted` and `confidence`."""
    from raysst.storage import Place
    from raysst.workflow.predict import predict_file

    columns = {"text_column": text_column, "pair_column": pair_column, "encoding": encoding}
    place = Place.for_output(out)
    rows = predict_file(
        Place.of(run), file, place, columns, prefix, probabilities, ray, address, fast
    )
    say(f"Wrote {rows:,} rows to {place}")


def evaluate(
    run: flags.Run,
    file: Annotated[str, Argument(help="Texts with labels.")],
    as_json: Annotated[bool, Option("--json", help="Print JSON, with scores from 0 to 1.")] = False,
    text_column: flags.TextColumn = None,
    pair_column: flags.PairColumn = None,
    label_column: flags.LabelColumn = None,
    encoding: flags.Encoding = None,
) -> None:
    """Score a run's model on labeled rows."""
    columns = flags.given(locals(), "run", "file", "as_json")
    from raysst.storage import Place
    from raysst.workflow import predict

    scores = predict.evaluate(predict.Saved.open(Place.of(run)), file, columns)
    if as_json:
        say(json.dumps(scores, indent=2))
        return
    overall = f"macro-F1 {points(scores['macro_f1'])}, accuracy {points(scores['accuracy'])}"
    skipped = f" ({scores['skipped_rows']:,} more lack a text or a label)" * bool(
        scores["skipped_rows"]
    )
    say(f"{overall} on {scores['rows']:,} rows{skipped}\n")
    rows = [
        [label, *(points(own[key]) for key in ("f1", "precision", "recall")), own["support"]]
        for label, own in scores["per_class"].items()
    ]
    table([["class", "F1", "precision", "recall", "rows"], *rows])


def export(
    run: flags.Run,
    onnx: Annotated[
        bool, Option("--onnx", help="One graph, from tokens to probabilities.")
    ] = False,
    out: Annotated[str | None, Option(help="A new folder. Default: RUN/onnx.")] = None,
) -> None:
    """Write a run's model for serving without torch."""
    if not onnx:
        raise InputError(
            "Name the format: --onnx. For sentence-transformers, use RUN/model as it is."
        )
    if find_spec("onnxscript") is None:
        raise InputError("The export needs onnxscript: pip install onnx onnxscript")
    from raysst.model.onnx import save_onnx
    from raysst.runs.folder import staged
    from raysst.storage import Place
    from raysst.workflow.predict import Saved

    place = Place.for_output(out) if out else Place.of(run) / "onnx"
    if place.exists() and (not place.is_folder() or place.files()):
        raise InputError(f"{place} already exists. Name another --out, or remove it.")
    with staged(place) as folder:
        save_onnx(Saved.open(Place.of(run)).classifier, folder)
    say(f"Wrote model.onnx, tokenizer.json and labels.json to {place}")
