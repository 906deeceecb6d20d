"""report.html: one page that needs nothing else."""

import base64
from collections.abc import Mapping
from typing import Any

import jinja2
import pandas as pd

from raysst.evaluate import plots
from raysst.evaluate.evaluation import Evaluation
from raysst.predict.predictor import Predictor
from raysst.predict.risk import SelectiveRisk


def render(name: str, /, **values: Any) -> str:
    """Fill one of this package's templates. In a page, every value is escaped."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("raysst.evaluate"),
        autoescape=name.endswith(".html"),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters["points"] = lambda score: f"{100 * score:.1f}"
    environment.filters["svg"] = lambda svg: (
        f"data:image/svg+xml;base64,{base64.b64encode(svg).decode()}"
    )
    return environment.get_template(name).render(**values)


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
) -> str:
    """`risk` is the kept model's."""
    figures, audit, labels = {}, evaluation.audit, evaluation.scored[0].labels
    if len(labels):
        figures["calibration"] = plots.calibration(evaluation.calibration)
    if len(labels) and not evaluation.target.several:
        predicted = evaluation.predicted(metrics["kept"])
        figures["confusion"] = plots.confusion(labels, predicted, metrics["labels"])
    if len(risk.rows):
        figures["precision"] = plots.precision(risk.coverage, risk.precision, risk.bound)
    answers = {
        wanted: risk.threshold(wanted) or risk.shortfall(wanted) for wanted in (0.9, 0.95, 0.99)
    }
    if "noise" in metrics:
        figures["pool"] = plots.data_map(audit.rows)
    elif metrics["pseudo_labels"]["rows"]:
        figures["pool"] = plots.pseudo_labels(metrics["pseudo_labels"]["by_round"])
    cells = {name: (list(table), table.map(_cell).to_numpy()) for name, table in tables.items()}
    shown = {"figures": figures, "tables": cells, "answers": answers, "config": config}
    shown |= {"validation_is": evaluation.fitted.held_are}
    return render("report.html", run=metrics, **shown)


def _cell(value: Any) -> str:
    if pd.isna(value):
        return ""
    text = f"{value:.3f}" if isinstance(value, float) else str(value)
    return text if len(text) <= 400 else text[:399] + "…"
