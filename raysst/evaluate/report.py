"""report.html: one page that needs nothing else."""

import base64
import re
from collections.abc import Mapping
from datetime import date
from functools import cache
from importlib.resources import files
from typing import Any

import jinja2
import numpy as np
import pandas as pd
from markupsafe import Markup, escape

from raysst.core.arrays import Array
from raysst.core.measures import measures, points
from raysst.evaluate import plots
from raysst.evaluate.evaluation import Evaluation
from raysst.predict.predictor import Predictor
from raysst.predict.risk import SelectiveRisk, shown_threshold

_LONGEST = 20_000  # characters of a cell
# On the page, `confidence` is always the kept model's, in its own answer.
_IN_AUDIT = {"confidence": "chance of the label", "model_confidence": "confidence"}


def render(name: str, /, **values: Any) -> str:
    """Fill one of this package's templates. In a page, every value is escaped."""
    return _environment().get_template(name).render(**values)


@cache  # it keeps the compiled templates
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("raysst.evaluate"),
        autoescape=jinja2.select_autoescape(["html"]),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters |= {"points": points, "measures": measures, "said": _with_code}
    environment.filters["svg"] = lambda svg: (
        f"data:image/svg+xml;base64,{base64.b64encode(svg).decode()}"
    )
    return environment


def card(name: str, predictor: Predictor, /, **values: Any) -> str:
    """A page on how to use a model without raysst."""
    tokenizer, columns = predictor.classifiers[0].featurizer.tokenizer, predictor.columns
    values |= {"members": len(predictor.classifiers), "max_tokens": tokenizer.max_tokens}
    example = [f"The {column}." for column in columns] if columns[1:] else ["A text to classify."]
    values |= {"chunking": tokenizer.chunking, "example": example}
    return render(name, target=predictor.target, pairs=predictor.pairs, **values)


def report(
    metrics: Mapping[str, Any],
    evaluation: Evaluation,
    risk: SelectiveRisk,
    tables: Mapping[str, pd.DataFrame],
    config: str,
    name: str,
) -> str:
    """`risk` is the kept model's, and `name` the run's."""
    figures, audit, labels = {}, evaluation.audit, evaluation.scored[0].labels
    if len(labels):
        figures["calibration"] = plots.calibration(evaluation.calibration)
    if len(labels) and not evaluation.target.several:
        predicted = evaluation.predicted(metrics["kept"])
        figures["confusion"] = plots.confusion(labels, predicted, metrics["labels"])
    tested = evaluation.calibration["after"] if metrics["scored_on"] == "test" else None
    if len(risk.rows) and tested:
        right, count = tested[1][np.argsort(-tested[0])], np.arange(1, len(labels) + 1)
        figures["precision"] = plots.precision(count / len(count), right.cumsum() / count, None)
    elif len(risk.rows):
        figures["precision"] = plots.precision(risk.coverage, risk.precision, risk.bound)
    if noisy := "noise" in metrics:
        figures["pool"] = plots.data_map(audit.rows)
    elif metrics["pseudo_labels"]["rows"]:
        figures["pool"] = plots.pseudo_labels(metrics["pseudo_labels"]["by_round"])
    suspect = tables["suspect"].drop(columns=["model_predicted", "model_confidence"] * noisy)
    suspect = suspect.rename(columns=_IN_AUDIT)
    cells = {key: _shown(table) for key, table in {**tables, "suspect": suspect}.items()}
    return render(
        "report.html",
        run=metrics,
        name=name,
        date=date.today().isoformat(),
        style=(files("raysst") / "pages" / "style.css").read_text("utf-8"),
        figures=figures,
        tables=cells,
        thresholds=_thresholds(risk, tested),
        config=config,
        validation_is=evaluation.fitted.held_are,
    )


def _thresholds(risk: SelectiveRisk, tested: tuple[Array, Array] | None) -> dict[str, Any]:
    """What each precision takes and gives: on the test rows, if there are any."""
    wanted, rows = [0.9, 0.95, 0.99], []
    for precision in sorted({*wanted, risk.best} if 0.5 <= risk.best < 0.99 else wanted):
        if not (found := risk.threshold(precision)):
            continue
        least, answered = found
        right = risk.precision[risk.confidence >= least][-1]
        if tested:
            sure = tested[1][tested[0] >= least]
            answered, right = len(sure) / len(tested[1]), sure.mean() if len(sure) else np.nan
        measured = "" if np.isnan(right) else f"{right:.3f}"
        rows.append([f"{precision:g}", shown_threshold(least), f"{answered:.1%}", measured])
    names = ["asked for", "least confidence", "rows answered", "precision there"]
    refused = [risk.obstacle(each) for each in wanted if not risk.threshold(each)]
    return {"names": names, "rows": rows, "refused": refused}


def _shown(table: pd.DataFrame) -> dict[str, Any]:
    """Without empty columns."""
    cells = table.astype(object).map(_cell)
    cells = cells.loc[:, (cells != "").any()]
    return {"names": list(cells), "rows": cells.to_numpy().tolist()}


def _cell(value: Any) -> str:
    if pd.isna(value):
        return ""
    text = f"{value:.3f}" if isinstance(value, float) else str(value)
    return text if len(text) <= _LONGEST else f"{text[:_LONGEST]} […the rest is in the table]"


def _with_code(sentence: str) -> Markup:
    return Markup(re.sub(r"`([^`]+)`", r"<code>\1</code>", str(escape(sentence))))
