"""raysst as a scikit-learn estimator."""

import warnings
from contextlib import suppress
from numbers import Number
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from raysst import api
from raysst.core.arrays import Array
from raysst.core.errors import InputError
from raysst.core.labels import same
from raysst.core.settings import LABELS_ONLY
from raysst.data.labels import Classes
from raysst.data.records import as_text, is_blank
from raysst.data.sources import rereadable


class TextClassifier(ClassifierMixin, BaseEstimator):
    """`X` holds texts, or pairs in two columns. None, NaN or "" in `y` marks an unlabeled row.

    For several labels a row, `y` is an indicator matrix, in which a row of NaN is unlabeled.
    `classes_` are then its columns, and `predict` gives such a matrix.

    `fit` runs RST on those rows, or on `unlabeled`; given `noisy` (a table with the columns text
    and label) it runs WCT. `settings` holds any further setting of theirs. With no unlabeled row,
    it trains on the labels alone.

    `unlabeled_value=-1` makes -1 an unlabeled row too, as in scikit-learn's semi-supervised
    estimators. With None it is a class. By default it is a class, with a warning.
    """

    def __init__(
        self,
        model: str | None = None,
        frozen: bool = False,
        preset: str = "default",
        seed: int = 0,
        settings: dict[str, Any] | None = None,
        unlabeled_value: Any = "warn",
    ) -> None:
        self.model = model
        self.frozen = frozen
        self.preset = preset
        self.seed = seed
        self.settings = settings
        self.unlabeled_value = unlabeled_value

    def fit(self, X: Any, y: Any, unlabeled: Any = None, noisy: Any = None) -> "TextClassifier":
        table, given, columns = self._table(X), self._labels(y), _columns(y)
        if self.unlabeled_value == "warn" and (given == -1).any():
            warnings.warn(
                "y holds -1, which is taken as a class. Pass unlabeled_value=-1 if it marks "
                "unlabeled rows, or unlabeled_value=None if it is a class.",
                stacklevel=2,
            )
        if len(given) != len(table):
            raise InputError(f"X has {len(table)} rows and y has {len(given)}.")
        if unlabeled is not None and noisy is not None:
            raise InputError("Give unlabeled (RST) or noisy (WCT), not both.")
        table["label"] = as_text(given, lists=columns is not None)
        named = {key: getattr(self, key) for key in ("frozen", "preset", "seed", "model")}
        options = {key: value for key, value in named.items() if value is not None}
        options["multi_label"] = columns is not None
        options |= {} if columns is None else {"classes": list(map(str, columns))}
        options |= self.settings or {}
        if options["multi_label"] != (columns is not None):
            raise InputError("For several labels a row, give y as an indicator matrix.")
        known = ~is_blank(table["label"])
        if noisy is not None:
            self.run_ = api.wct(table, noisy, **options)
        elif unlabeled is not None:
            self.run_ = api.rst(pd.concat([table, self._table(unlabeled)]), **options)
        elif known.all():
            options["method"] = LABELS_ONLY
            self.run_ = api.rst(table, table.drop(columns="label"), **options)
        else:
            self.run_ = api.rst(table, **options)
        if columns is not None:
            self.classes_, self._order = np.array(columns), np.arange(len(columns))
            return self
        # Classes come back as the objects that y held, sorted as scikit-learn expects.
        codes = Classes(self.run_.labels).encode(table[known], "y")
        in_y = given[known].groupby(codes).first().to_dict()
        originals = [
            in_y[code] if code in in_y else _typed_like_y(name, list(in_y.values()))
            for code, name in enumerate(self.run_.labels)
        ]
        self._order = np.argsort(originals)
        self.classes_ = np.array(originals)[self._order]
        return self

    def predict_proba(self, X: Any) -> Array:
        """(rows, classes_). An empty text gets equal probabilities."""
        check_is_fitted(self)
        probabilities = self.run_.predict_proba(self._table(X))[:, self._order]
        return np.nan_to_num(probabilities, nan=1 / len(self.classes_))

    def predict(self, X: Any) -> Array:
        check_is_fitted(self)
        if self.run_.metrics["multi_label"]:
            rows = self.run_.predict(self._table(X))
            return np.array([np.isin(self.run_.labels, row) for row in rows], int)
        places = {self.run_.labels[code]: at for at, code in enumerate(self._order)}
        return np.asarray(
            self.classes_[[places.get(name, 0) for name in self.run_.predict(self._table(X))]]
        )

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Accuracy on the labeled rows, or NaN if there are none."""
        given = self._labels(y)
        known = ~is_blank(as_text(given, lists=True)).to_numpy()
        if not known.any():
            return float("nan")
        true = given.to_numpy() if _columns(y) is None else _matrix(y)
        right = same(self.predict(self._table(X)[known]), true[known])
        weights = None if sample_weight is None else np.asarray(sample_weight)[known]
        return float(np.average(right, weights=weights))

    def _labels(self, y: Any) -> pd.Series:
        marked = self.unlabeled_value not in ("warn", None)
        if (columns := _columns(y)) is None:
            given = pd.Series(np.asarray(y, object).ravel(), dtype=object, name="y")
            return given.mask(given == self.unlabeled_value, None) if marked else given
        matrix, names = _matrix(y), np.array(columns, str)
        missing = np.isnan(matrix) | (matrix == self.unlabeled_value if marked else False)
        unlabeled = missing.all(1)
        if not np.isin(matrix[~unlabeled], (0, 1)).all():
            raise InputError(
                "An indicator matrix holds 0 and 1, or NaN throughout an unlabeled row."
            )
        none = next(mark for mark in ("none", "no class") if mark not in np.char.lower(names))
        rows = [list(names[row == 1]) or [none] for row in matrix]
        return pd.Series(rows, dtype=object, name="y").mask(unlabeled, None)

    def _table(self, X: Any) -> pd.DataFrame:
        names = (self.settings or {}).get("text_column", ["text", "text_pair"])
        names = [names] if isinstance(names, str) else list(names)
        if isinstance(X, pd.DataFrame) and set(names) <= set(X.columns):
            X = X[names]
        cells = np.asarray(rereadable(X), object)
        if cells.ndim not in (1, 2) or cells.shape[1:] > (len(names),):
            raise InputError("X must be a list or column of texts, or two columns for pairs.")
        return pd.DataFrame(cells).rename(columns=dict(enumerate(names)))


def _columns(y: Any) -> list[Any] | None:
    """The classes of an indicator matrix. None for any other `y`."""
    shape = y.shape if hasattr(y, "shape") else np.asarray(y, object).shape
    if len(shape) != 2 or shape[1] < 2:
        return None
    return list(getattr(y, "columns", range(shape[1])))


def _matrix(y: Any) -> Array:
    try:
        return np.asarray(y.toarray() if sparse.issparse(y) else y, float)
    except (TypeError, ValueError) as error:
        raise InputError("For several labels a row, give y as an indicator matrix.") from error


def _typed_like_y(name: str, in_y: list[Any]) -> Any:
    """A class that y lacks, as a number if y holds numbers."""
    if all(isinstance(label, Number) for label in in_y):
        with suppress(ValueError):
            return pd.to_numeric(name)
        raise InputError(f'y holds numbers, and the class "{name}" is none. Give y as strings.')
    return name
