"""raysst from Python."""

import io
import os
import re
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from raysst.console import progress
from raysst.core.arrays import Array
from raysst.core.errors import InputError, worded_for_python
from raysst.core.storage import StoragePath
from raysst.core.target import Ordered
from raysst.data.sources import Source, rereadable
from raysst.data.writers import exact, unescaped
from raysst.predict.renaming import Renames
from raysst.runs.folder import JOINT, REFERENCE, TABLES, RunFolder

if TYPE_CHECKING:
    from raysst.project.project import Project
    from raysst.runs.saved import SavedModel

Location = str | os.PathLike[str]


class Run:
    """A finished run with one of its models in memory. Get one from `rst`, `wct` or `load`.

    `texts` is a list of texts or of pairs, a DataFrame, a dataset or a path. `columns` takes
    text_column, pair_column, label_column, label_separator, empty_list, classes and encoding.
    """

    def __init__(
        self,
        saved: "SavedModel",
        path: str | None,
        folder: "RunFolder | _InMemory",
        gpus: int | None = None,
        fast: bool = False,
        rename: Renames = None,
    ) -> None:
        self._saved = saved = saved.running(fast, gpus).renamed(rename)
        self._folder, self._gpus, self._rename = folder, gpus, rename
        self.path = path
        self.labels: list[str] = list(saved.predictor.target.names)
        self.metrics: dict[str, Any] = saved.metrics

    def __repr__(self) -> str:
        return f"<raysst.Run {self.path or 'in memory'}: {self.verdict}>"

    def _repr_html_(self) -> str | None:
        from raysst.evaluate.report import render

        return render("notebook.html", run=self.metrics) if self.metrics else None

    @property
    def verdict(self) -> str:
        """One line on whether the extra data helped. Empty for a bare model folder."""
        return str(self.metrics.get("verdict", {}).get("sentence", ""))

    @property
    def audit(self) -> pd.DataFrame:
        """The pool's labels, the most suspect first."""
        return exact(pd.read_parquet(io.BytesIO(self._folder.read("audit.parquet"))))

    @property
    def label_next(self) -> pd.DataFrame:
        """Rows worth labeling. Fill in `label`, and list the table beside the labeled one."""
        return self._table("label-next.csv")

    @property
    def disputed(self) -> pd.DataFrame:
        """Rows on which the two models differ. Fill in `label`, and give them to `settle`."""
        return self._table("disputed.csv")

    @worded_for_python()
    def settle(self, answers: Source, **columns: Any) -> dict[str, Any]:
        """Which model is better: outcome, difference in accuracy, interval, use and sentence."""

        from raysst.evaluate.disputes import settle

        return settle(self._folder.metrics, self._folder.read, answers, columns)

    @worded_for_python()
    def use(self, name: str) -> "Run":
        """The same run with another of the models in `metrics["scores"]`."""
        from raysst.runs.saved import SavedModel

        folder = self._folder
        saved = (
            SavedModel.open(folder.place, name)
            if isinstance(folder, RunFolder)
            else folder.model(name)
        )
        return Run(saved, self.path, folder, self._gpus, self._saved.predictor.fast, self._rename)

    def predict_proba(self, texts: Source, **columns: Any) -> Array:
        """(rows, labels), in the order of `labels`. An empty text gets NaN."""
        return self._outputs(texts, columns)

    @worded_for_python()
    def predict(
        self, texts: Source, *, precision: float | None = None, **columns: Any
    ) -> list[Any]:
        """A label for each row. An empty text gets "", as does one too unsure for `precision`.

        With several labels a row, each row gets a list, and those get an empty one.
        """
        from raysst.predict.gate import Gate

        gate, target = Gate.of(self._saved.predictor, precision), self._saved.predictor.target
        outputs = self._outputs(texts, columns, gate.reads_unfamiliar, gate.is_open)
        return target.answers(gate.labels_for(outputs, target))

    @worded_for_python()
    def flagged(self, texts: Source, *, recall: str | Mapping[str, float], **columns: Any) -> Array:
        """True for enough rows to hold a share of one class, as in `recall={"spam": 0.95}`."""
        from raysst.predict.gate import Gate

        gate, target = Gate.of(self._saved.predictor, None, recall), self._saved.predictor.target
        return gate.further_answers(self._outputs(texts, columns, early=False), target)["flagged"]

    @worded_for_python()
    def expected(self, texts: Source, **columns: Any) -> Array:
        """With ordered classes, each row's expected level."""
        if not isinstance(target := self._saved.predictor.target, Ordered):
            raise InputError("The model's classes have no order. Train it with --ordered.")
        return target.further_answers(self._outputs(texts, columns))["expected"]

    @worded_for_python()
    def count(
        self,
        texts: Source,
        *,
        by: str | None = None,
        every: str | None = None,
        labeled: Source = None,
        address: str | None = None,
        **columns: Any,
    ) -> dict[str, Any]:
        """Each class's share with its interval, in `shares` and `groups`. See `raysst count`."""
        from raysst.runs.count import Question, count
        from raysst.runs.predict import Where

        place = self._folder.place if isinstance(self._folder, RunFolder) else None
        asked, where = Question(by, every, rereadable(labeled)), Where(False, address, self._gpus)
        return count(self._saved, _table_of(texts), asked, columns, place, where)

    @worded_for_python()
    def unfamiliar(self, texts: Source, **columns: Any) -> Array:
        """For each row, from 0 to 1, how unlike the training texts it is."""
        from raysst.predict.gate import require_novelty

        require_novelty(self._saved.predictor)
        return self._outputs(texts, columns, unfamiliar=True)[:, -1]

    @worded_for_python()
    def explain(self, texts: Source, **columns: Any) -> list[str]:
        """For each row, up to five words that decided, the weightiest first."""
        from raysst.runs.predict import reasons_for

        return reasons_for(
            self._saved, texts := _table_of(texts), self._saved.reading(texts, columns)
        )

    @worded_for_python()
    def evaluate(
        self,
        labeled: Source,
        *,
        against: "Run | Location | None" = None,
        rename: Renames = None,
        **columns: Any,
    ) -> dict[str, Any]:
        """macro_f1, accuracy and per_class, from 0 to 1. With several labels, micro_f1 too.

        `against` another run, it gives outcome, difference, interval, scores and changed.
        """
        from raysst.runs import scoring

        if against is None:
            return scoring.evaluate(self._saved.renamed(rename), rereadable(labeled), columns)
        other = against if isinstance(against, Run) else load(against, gpus=self._gpus)
        first, second = ((run.path or "the run", run._saved) for run in (self, other))
        place = self._folder.place if isinstance(self._folder, RunFolder) else None
        return scoring.against(first, second, rereadable(labeled), columns, place, rename)

    @worded_for_python()
    def drift(self, texts: Source, *, reference: Source = None, **columns: Any) -> dict[str, Any]:
        """Whether these texts differ from the pool: drifted, and how. See `raysst drift`."""
        from raysst.runs.drift import drift

        before = self._folder.reference() if reference is None else _table_of(reference)
        return drift(self._saved, _table_of(texts), before, columns)

    @worded_for_python()
    def _outputs(
        self, texts: Source, columns: dict[str, Any], unfamiliar: bool = False, early: bool = True
    ) -> Array:
        from raysst.runs.predict import outputs_for

        reading = self._saved.reading(texts := _table_of(texts), columns)
        return outputs_for(self._saved, texts, reading, unfamiliar, early)

    def _table(self, name: str) -> pd.DataFrame:
        table = pd.read_csv(io.BytesIO(self._folder.read(name)), dtype=str, na_filter=False)
        numbers = {column: float for column in ("confidence", "margin") if column in table}
        return unescaped(table).astype(numbers)


def _table_of(texts: Source) -> Source:
    if isinstance(texts, str) and not (
        os.path.exists(texts) or re.search(r"://|/\S*$|\.\w+$", texts)
    ):
        raise InputError("Put one text in a list: [text]. A string by itself names a file.")
    return rereadable(texts)


class _InMemory:
    """What a run with no `out` keeps of its folder."""

    def __init__(self, place: StoragePath) -> None:
        from raysst.runs.saved import SavedModel
        from raysst.runs.teachers import Joint

        folder = RunFolder(place)
        self._names = list(folder.metrics()["models"])
        self._joint = {k: Joint.read(Path(place.path, k)) for k in self._names if k in JOINT}
        self._models = {k: SavedModel.open(place, k) for k in self._names if k not in JOINT}
        self._files: Mapping[str, bytes] = {name: folder.read(name) for name in TABLES}
        self.kept = self._models[folder.metrics()["kept"]]

    def metrics(self) -> dict[str, Any]:
        return self.kept.metrics

    def read(self, name: str) -> bytes:
        if name not in self._files:
            raise InputError(f"The run has no {name}.")
        return self._files[name]

    def reference(self) -> bytes:
        return self._files[REFERENCE]

    def model(self, name: str) -> "SavedModel":
        if name not in self._names:
            raise InputError(f'The run has no model "{name}". It has: {", ".join(self._names)}.')
        if joint := self._joint.get(name):
            return self._models[joint.base].joined(joint)
        return self._models[name]


@worded_for_python()
def load(
    run: Location,
    use: str | None = None,
    *,
    gpus: int | None = None,
    fast: bool = False,
    rename: Renames = None,
) -> Run:
    """Open a run folder, or a model folder from one. `use` names another than the kept model.

    With `gpus=0`, it predicts on the CPU. `fast` is as `raysst predict --fast`. `rename` has new
    names by old ones, and classes with one new name are merged.
    """
    from raysst.runs.saved import SavedModel

    place = StoragePath.of(run)
    return Run(SavedModel.open(place, use), os.fspath(run), RunFolder(place), gpus, fast, rename)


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
    `labeled` that have no label. With no `labeled`, `classes` must name or describe the classes.
    With no `out`, only cached features stay on disk. `settings` takes `classes`, `preset`,
    `config`, the column names and any setting, such as `frozen=True` or `lambda_=0.5`.
    """
    tables = {"labeled": labeled, "unlabeled": unlabeled, "test": test, "dev": dev}
    return _train("rst", tables, settings, out, resume, address)


def wct(
    labeled: Source = None,
    noisy: Source = None,
    out: Location | None = None,
    *,
    unlabeled: Source = None,
    test: Source = None,
    dev: Source = None,
    resume: bool = False,
    address: str | None = None,
    **settings: Any,
) -> Run:
    """Train on noisy labels and any clean ones, by weighted co-training.

    For several votes a row, give `source_column` or `vote_columns`. The rest is as for `rst`.
    """
    tables = {"labeled": labeled, "noisy": noisy, "unlabeled": unlabeled, "test": test, "dev": dev}
    return _train("wct", tables, settings, out, resume, address)


@worded_for_python()
def annotate(
    pool: Source,
    out: Location,
    *,
    classes: Any = None,
    labeled: Source = None,
    noisy: Source = None,
    find: str | None = None,
    **settings: Any,
) -> "Project":
    """Make a labeling project in the folder `out`, or open the one that is there.

    `labeled` rows are learned from the start. With `noisy` labels, it asks about the suspect ones.
    With `find`, it asks about the likeliest rows of that class. `settings` is as for `rst`.
    """
    from raysst.project.opening import open_project

    place = StoragePath.of(out)
    return open_project(pool, place, labeled, noisy, find, settings | {"classes": classes})


@worded_for_python()
def _train(
    method: str,
    tables: dict[str, Source],
    settings: dict[str, Any],
    out: Location | None,
    resume: bool,
    address: str | None,
) -> Run:
    from raysst.train.run import train

    given = {role: table for role, table in tables.items() if table is not None} | settings
    with tempfile.TemporaryDirectory() as scratch:
        place = StoragePath.of(scratch) if out is None else StoragePath.for_output(out)
        with progress(in_logs=False) as listener:
            plan = train(method, given, place, resume, address, listener)
        if out is None:
            memory = _InMemory(place)
            return Run(memory.kept, None, memory, plan.settings.gpus)
    from raysst.runs.saved import SavedModel

    return Run(SavedModel.open(place), str(place), RunFolder(place), plan.settings.gpus)
