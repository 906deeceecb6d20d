"""raysst as a scikit-learn estimator."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from raysst import api
from raysst.data.labels import Classes
from raysst.data.records import as_text, is_blank
from raysst.errors import InputError
from raysst.model.lesson import Array


class TextClassifier(ClassifierMixin, BaseEstimator):
    """`X` holds texts, or pairs in two columns. None, NaN or "" in `y` marks an unlabeled row.

    `fit` runs RST on those rows, or on `unlabeled`; given `noisy` (a table with the columns text
    and label) it runs WCT. `settings` holds any further setting of theirs.
    """

    def __init__(
        self,
        model: str | None = None,
        frozen: bool = False,
        preset: str = "default",
        seed: int = 0,
        settings: dict[str, Any] | None = None,
    ) -> None:
        self.model = model
        self.frozen = frozen
        self.preset = preset
        self.seed = seed
        self.settings = settings

    def fit(self, X: Any, y: Any, unlabeled: Any = None, noisy: Any = None) -> "TextClassifier":
        table, given = _table(X), pd.Series(np.asarray(y, object).ravel())
        if len(given) != len(table):
            raise InputError(f"X has {len(table)} rows and y has {len(given)}.")
        if unlabeled is not None and noisy is not None:
            raise InputError("Give unlabeled (RST) or noisy (WCT), not both.")
        table["label"] = as_text(given)
        options = {k: v for k, v in self.get_params().items() if k != "settings" and v is not None}
        options |= self.settings or {}
        known = ~is_blank(table["label"])
        if noisy is not None:
            self.run_ = api.wct(table, noisy, **options)
        elif unlabeled is not None:
            self.run_ = api.rst(pd.concat([table, _table(unlabeled)]), **options)
        else:
            self.run_ = api.rst(table, **options)
        # Classes come back as the objects that y held, sorted as scikit-learn expects.
        codes = Classes(self.run_.labels).encode(table[known], "y")
        originals = given[known].groupby(codes).first().tolist()
        self._order = np.argsort(originals)
        self.classes_ = np.array(originals)[self._order]
        return self

    def predict_proba(self, X: Any) -> Array:
        """(rows, classes_). An empty text gets equal probabilities."""
        check_is_fitted(self)
        probabilities = self.run_.predict_proba(_table(X))[:, self._order]
        return np.nan_to_num(probabilities, nan=1 / len(self.classes_))

    def predict(self, X: Any) -> Array:
        best = self.predict_proba(X).argmax(1)
        labels: Array = self.classes_[best]
        return labels


def _table(X: Any) -> pd.DataFrame:
    cells = np.asarray(X, object)
    if cells.ndim == 0 or cells.shape[1:] not in ((), (1,), (2,)):
        raise InputError("X must be a list or column of texts, or two columns for pairs.")
    return pd.DataFrame(cells).rename(columns={0: "text", 1: "text_pair"})
