"""The figures of a report, a sweep and a comparison, as SVG in which a label stays text."""

import io
import re
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import matplotlib as mpl
import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from sklearn.metrics import confusion_matrix

from raysst.core.arrays import Array
from raysst.evaluate.reliability import reliability

_STYLE: Any = {
    "svg.fonttype": "none",
    "svg.hashsalt": "raysst",
    "text.parse_math": False,
    "font.size": 9,
    "font.family": "sans-serif",
    "axes.spines.top": False,
    "axes.spines.right": False,
}
_MOST_CLASSES = 20


@contextmanager
def _axes(
    svg: io.BytesIO, width: float = 4.8, height: float = 3.8, kind: str = "svg"
) -> Iterator[Any]:
    # The browser draws the text, so a glyph that matplotlib's font lacks does no harm.
    with mpl.rc_context(_STYLE), warnings.catch_warnings(action="ignore", category=UserWarning):
        figure = Figure((width, height), layout="constrained")
        yield figure.subplots()
        figure.savefig(svg, format=kind, dpi=150, metadata={"Date": None})


def _short(name: object) -> str:
    text = re.sub(r"[\x00-\x1f]", " ", str(name))
    return text if len(text) <= 24 else text[:23] + "…"


def _grid(axes: Any, counts: Array, rows: Sequence[object], columns: Sequence[object]) -> None:
    axes.imshow(counts, cmap="Blues", aspect="auto", vmin=0)
    axes.set_xticks(range(len(columns)), [_short(name) for name in columns])
    axes.set_yticks(range(len(rows)), [_short(name) for name in rows])
    for (row, column), count in np.ndenumerate(counts):
        if count:
            shade = "white" if count > counts.max() * 0.6 else "black"
            axes.text(column, row, str(count), ha="center", va="center", color=shade, size=8)


def confusion(labels: Array, predicted: Array, names: Sequence[str]) -> bytes:
    counts = confusion_matrix(labels, predicted, labels=range(len(names)))
    mistakes = counts.sum(0) + counts.sum(1) - 2 * counts.diagonal()
    shown = np.sort(np.argsort(-mistakes, kind="stable")[:_MOST_CLASSES])
    side, svg = 3.5 + 0.2 * len(shown), io.BytesIO()
    with _axes(svg, side + 0.5, side - 0.5) as axes:
        _grid(axes, counts[np.ix_(shown, shown)], *[[names[code] for code in shown]] * 2)
        axes.tick_params("x", rotation=90 if len(shown) > 4 else 0)
        cut = f": the {len(shown)} most confused classes" if len(shown) < len(names) else ""
        axes.set(xlabel="predicted", ylabel="true", title=f"Confusion{cut}")
    return svg.getvalue()


def calibration(curves: Mapping[str, tuple[Array, Array]]) -> bytes:
    """Each curve has the rows' confidence, and which of them are right."""
    svg = io.BytesIO()
    with _axes(svg) as axes:
        axes.plot([0, 1], [0, 1], ":", color="grey")
        for name, outcomes in curves.items():
            axes.plot(*reliability(*outcomes)[1:], "o-", label=name)
        axes.set(xlabel="confidence", ylabel="share correct", title="Calibration")
        axes.legend(frameon=False)
    return svg.getvalue()


def precision(coverage: Array, right: Array, bound: Array | None) -> bytes:
    svg, shown = io.BytesIO(), slice(None, None, len(coverage) // 500 + 1)
    with _axes(svg) as axes:
        axes.plot(coverage[shown], right[shown], label="measured")
        if bound is not None:
            axes.plot(
                coverage[shown], np.where(bound, bound, np.nan)[shown], "--", label="lower bound"
            )
        lowest = (right if bound is None else bound)[-1]
        axes.set(xlabel="coverage: the share of rows answered", ylabel="precision", xlim=(0, 1))
        axes.set(title="Answering only the surest rows", ylim=(min(0.8, lowest - 0.02), 1.005))
        axes.legend(frameon=False)
    return svg.getvalue()


def pseudo_labels(by_round: Sequence[Mapping[str, int]]) -> bytes:
    counts = pd.DataFrame(by_round)
    shown = counts[counts.sum().nlargest(_MOST_CLASSES).index]
    svg = io.BytesIO()
    with _axes(svg, 7, 1.8 + 0.22 * shown.shape[1]) as axes:
        group = -(-len(shown) // 12)  # rounds to a column
        summed = shown.groupby(shown.index // group).sum()
        _grid(axes, summed.T.to_numpy(), list(shown), list(summed.index * group + 1))
        cut = f": the {shown.shape[1]} largest" if shown.shape != counts.shape else ""
        axes.set(xlabel="round" if group == 1 else "from round", title=f"Rows added by class{cut}")
    return svg.getvalue()


def data_map(rows: pd.DataFrame) -> bytes:
    rated = rows.dropna(subset="confidence")
    shown, svg = rated.iloc[:: len(rated) // 5000 + 1], io.BytesIO()
    with _axes(svg, 6, 4) as axes:
        style = {"s": 5, "cmap": "coolwarm_r", "vmin": 0, "vmax": 1, "rasterized": True}
        points = axes.scatter(shown.variability, shown.confidence, c=shown.correctness, **style)
        axes.figure.colorbar(points, label="correctness")
        axes.set(xlabel="variability", ylabel="chance of the label", title="Data map")
    return svg.getvalue()


def counts(table: pd.DataFrame, dated: bool, kind: str) -> bytes:
    """A panel for each of the largest classes, with the share and interval of each group."""
    chart, grouped = io.BytesIO(), "group" in table
    largest = table.drop_duplicates("class").nlargest(_MOST_CLASSES if grouped else 100, "share")
    panels = {name: table[table["class"] == name][1:] for name in largest["class"] if grouped}
    panels = panels or {"": largest.assign(group=largest["class"])}
    columns, size = min(len(panels), 3), len(next(iter(panels.values())))
    lines, height = -(-len(panels) // columns), 2.2 if dated else 0.9 + 0.2 * min(size, 100)
    with _axes(chart, 4 * columns + 1, height * lines, kind) as whole:
        figure = whole.figure
        whole.remove()
        for at, (name, rows) in enumerate(panels.items(), 1):
            axes = figure.add_subplot(lines, columns, at, title=_short(name))
            share, low, high = (100 * rows[key] for key in ("share", "low", "high"))
            if dated:
                dates = pd.to_datetime(rows["group"], format="ISO8601", errors="coerce")
                axes.plot(dates, share, "o-", markersize=3)
                axes.fill_between(dates, low, high, alpha=0.25)
                axes.set(ylabel="share, %", ylim=(0, None))
                axes.tick_params("x", rotation=45)
            else:
                axes.hlines(range(size), low, high)
                axes.plot(share, range(size), "o")
                axes.set_yticks(range(size), list(map(_short, rows["group"])))
                axes.set(xlabel="share, % (95% interval)", xlim=(0, None), ylim=(size - 0.5, -0.5))
    return chart.getvalue()


def sensitivity(setting: str, values: pd.Series, scores: pd.Series, whole: pd.Series) -> bytes:
    """Each trial as a point, and the mean at each value as a line.

    The scale spans the `whole` sweep's scores, so that a setting with no effect looks flat.
    """
    svg = io.BytesIO()
    if not pd.api.types.is_numeric_dtype(values) or pd.api.types.is_bool_dtype(values):
        values = values.map(_short)
    means = (100 * scores).groupby(values).mean()
    with _axes(svg, 3.6, 2.6) as axes:
        axes.plot(means.index, means, "-")
        axes.plot(values, 100 * scores, "o", color="C0")
        limits = (100 * whole.min() - 0.5, 100 * whole.max() + 0.5)
        axes.set(xlabel=setting, ylabel="macro-F1", ylim=limits)
    return svg.getvalue()


def comparison(table: pd.DataFrame, trials: pd.DataFrame, baseline: str) -> bytes:
    """Each method's mean as a bar across its seeds' points, beside a line at the baseline's."""
    svg, names = io.BytesIO(), list(table["method"])
    with _axes(svg, 6, 1 + 0.3 * len(names)) as axes:
        axes.axvline(100 * table["macro_f1"][names.index(baseline)], linestyle=":", color="grey")
        axes.plot(100 * trials["macro_f1"], trials["method"].map(names.index), "o", alpha=0.4)
        axes.plot(100 * table["macro_f1"], range(len(names)), "k|", markersize=12)
        marks = [" (failed)" if failed else "" for failed in table["failed"]]
        axes.set_yticks(range(len(names)), [n + m for n, m in zip(names, marks, strict=True)])
        axes.set(xlabel="macro-F1", ylim=(len(names) - 0.5, -0.5))
    return svg.getvalue()


def drift(curves: pd.DataFrame) -> bytes:
    svg = io.BytesIO()
    with _axes(svg, 5.4, 3.4) as axes:
        for name, curve in curves.groupby("method", sort=False):
            axes.plot(curve["pseudo_labels"], 100 * curve["macro_f1"], "o-", label=name)
        axes.set(xlabel="pseudo-labels added", ylabel="macro-F1")
        axes.legend(frameon=False)
    return svg.getvalue()
