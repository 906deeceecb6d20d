"""A model folder as an `mlflow.pyfunc` model, of which this is the loader module."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from raysst.predict.export import load_predictor
from raysst.predict.predictor import Predictor
from raysst.serve.schema import texts_in


@dataclass(frozen=True)
class _Model:
    predictor: Predictor

    def predict(self, model_input: Any, params: Any = None) -> pd.DataFrame:
        """From a DataFrame, or from rows as `serve` takes them, to what `raysst predict` adds."""
        predictor, target = self.predictor, self.predictor.target
        rows = [model_input] if isinstance(model_input, str) else model_input
        if isinstance(rows, pd.DataFrame):
            unnamed = isinstance(rows.columns, pd.RangeIndex)
            rows = rows.to_numpy().tolist() if unnamed else rows.to_dict("records")
        read = [texts_in(row, f"Row {at}", predictor) for at, row in enumerate(rows, 1)]
        pairs = [row[1] for row in read] if predictor.pairs else None
        probabilities = predictor.predict([row[0] for row in read], pairs)
        answers = {
            "predicted": target.answers(target.decide(probabilities)),
            "confidence": target.confidence(probabilities),
        }
        return pd.DataFrame(answers | target.further_answers(probabilities))


def _load_pyfunc(path: str) -> _Model:
    return _Model(load_predictor(Path(path)))
