"""raysst from Python."""

import os
import tempfile
from typing import TYPE_CHECKING, Any

from raysst.config import resolve
from raysst.data.sources import Source
from raysst.errors import InputError
from raysst.model.lesson import Array
from raysst.storage import Place
from raysst.workflow.train import train

if TYPE_CHECKING:
    from raysst.workflow.predict import Saved

Location = str | os.PathLike[str]


class Run:
    """A finished run with its model in memory. Get one from `rst`, `wct` or `load`.

    `texts` is a list of texts or of pairs, a DataFrame, a dataset or a path. `columns` takes
    text_column, pair_column, label_column and encoding.
    """

    def __init__(self, saved: "Saved", path: str | None) -> None:
        self._saved = saved
        self.path = path
        self.labels: list[str] = list(saved.classifier.labels)
        self.metrics: dict[str, Any] = saved.metrics

    def __repr__(self) -> str:
        return f"<raysst.Run {self.path or 'in memory'}: {self.verdict}>"

    @property
    def verdict(self) -> str:
        """One line on whether the extra data helped. Empty for a bare model folder."""
        return str(self.metrics.get("verdict", {}).get("sentence", ""))

    def predict_proba(self, texts: Source, **columns: str) -> Array:
        """(rows, labels), in the order of `labels`. An empty text gets NaN."""
        from raysst.workflow.predict import probabilities_for

        if isinstance(texts, str) and " " in texts and not os.path.exists(texts):
            raise InputError("A string is read as a path. Put one text in a list: [text].")
        return probabilities_for(self._saved, texts, self._saved.reading(texts, columns))

    def predict(self, texts: Source, **columns: str) -> list[str]:
        """A label for each row. An empty text gets an empty string."""
        from raysst.workflow.predict import labels_for

        return list(labels_for(self.predict_proba(texts, **columns), self.labels))

    def evaluate(self, labeled: Source, **columns: str) -> dict[str, Any]:
        """macro_f1, accuracy and per_class, from 0 to 1."""
        from raysst.workflow.predict import evaluate

        return evaluate(self._saved, labeled, columns)


def load(run: Location) -> Run:
    """Open a run folder, or a model folder from one."""
    from raysst.workflow.predict import Saved

    return Run(Saved.open(Place.of(run)), os.fspath(run))


def rst(
    labeled: Source = None,
    unlabeled: Source = None,
    out: Location | None = None,
    *,
    test: Source = None,
    dev: Source = None,
    resume: bool = False,
    address: str | None = None,
    **settings: Any,
) -> Run:
    """Train on labeled rows and unlabeled text, by robust self-training.

    Tables are paths, DataFrames or datasets. With no `unlabeled`, the pool is the rows of
    `labeled` that have no label. With no `out`, nothing stays on disk. `settings` takes `preset`,
    `config`, the column names and any setting, such as `frozen=True` or `lambda_=0.5`.
    """
    tables = {"labeled": labeled, "unlabeled": unlabeled, "test": test, "dev": dev}
    return _train("rst", tables, settings, out, resume, address)


def wct(
    labeled: Source = None,
    noisy: Source = None,
    out: Location | None = None,
    *,
    test: Source = None,
    dev: Source = None,
    resume: bool = False,
    address: str | None = None,
    **settings: Any,
) -> Run:
    """Train on clean and noisy labels, by weighted co-training. The rest is as for `rst`."""
    tables = {"labeled": labeled, "noisy": noisy, "test": test, "dev": dev}
    return _train("wct", tables, settings, out, resume, address)


def _train(
    method: str,
    tables: dict[str, Source],
    settings: dict[str, Any],
    out: Location | None,
    resume: bool,
    address: str | None,
) -> Run:
    plan = resolve(method, {k: v for k, v in tables.items() if v is not None} | settings)
    with tempfile.TemporaryDirectory() as scratch:
        place = Place.of(scratch) if out is None else Place.for_output(out)
        train(plan, place, resume, address)
        from raysst.workflow.predict import Saved

        return Run(Saved.open(place), None if out is None else str(place))
