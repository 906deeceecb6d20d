"""How far a project has come: the score on its random rows, the noise, and what a search found."""

import json
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from raysst.core.arrays import Array
from raysst.core.target import Target, target_from
from raysst.evaluate.scores import Gain, scores_of
from raysst.project.classes import ClassList
from raysst.project.find import CONFIDENCE, RECALL, likely_left, stopping_p
from raysst.project.model import Heads, target_of
from raysst.project.rows import Rows
from raysst.project.store import Store
from raysst.project.vectors import Vectors

_FEWEST = 20  # random rows, for a score
_GROWTH = 1.2  # of the labels, from one point of the curve to the next
_MOST_TAKEN = 0.1  # of the draw, that may have been labeled out of turn


def remember(heads: Heads, labels: int, store: Store) -> None:
    """Keep this model for the curve, unless an earlier one had nearly as many labels."""
    if labels >= _GROWTH * store.read("SELECT coalesce(max(labels), 8) FROM models")[0][0]:
        stored = labels, json.dumps(heads.target.stored()), heads.stored()
        store.write("REPLACE INTO models VALUES (?, ?, ?)", [stored])


def scored(
    heads: Heads | None,
    answers: pd.DataFrame,
    classes: ClassList,
    rows: Rows,
    vectors: Vectors,
    store: Store,
) -> dict[str, Any]:
    """Each earlier model is scored on today's random rows too, so the curve's points compare."""
    drawn = answers[answers["picked"] == "random"]
    if heads is None or len(drawn) < _FEWEST:
        why = f"A score takes two classes, and {_FEWEST} random rows. There are {len(drawn)}."
        return {"score": None, "curve": [], "sentence": why}
    reached = rows.draw[: np.flatnonzero(np.isin(rows.draw, drawn["row"])).max(initial=0)]
    taken = answers["row"][answers["picked"].isin(("likely", "searched"))].isin(reached).sum()
    if taken > _MOST_TAKEN * len(drawn):
        why = "There is no score: searching has taken too many of the rows that were to be drawn."
        return {"score": None, "curve": [], "sentence": why}
    target, at = target_of(list(classes.described), classes.several), drawn["row"].to_numpy()
    labels, curve = classes.labels(drawn["label"].tolist(), target), []

    def predicted(own: Heads) -> Array:
        listed = own.target.listed(own.held_out(vectors.matrix[at], rows.folds[at]))
        cells = {names: classes.cell_of(names) for names in set(map(tuple, listed))}
        return classes.labels([cells[tuple(names)] for names in listed], target)

    for count, stored, arrays in store.read("SELECT * FROM models WHERE labels < ?", len(answers)):
        earlier = predicted(Heads.read(target_from(json.loads(stored)), arrays))
        curve.append({"labels": count, "macro_f1": target.macro_f1(labels, earlier)})
    score = _scores(labels, predicted(heads), target)
    curve.append({"labels": len(answers), "macro_f1": score["macro_f1"]})
    low, high = (100 * end for end in score["interval"]["macro_f1"])
    sentence = (
        f"Macro-F1 {100 * score['macro_f1']:.0f} (95% interval {low:.0f} to {high:.0f}), "
        f"on {len(drawn):,} random rows."
    )
    return {"score": score | {"rows": len(drawn)}, "curve": curve, "sentence": sentence}


def _scores(labels: Array, predicted: Array, target: Target) -> dict[str, Any]:
    return scores_of(labels, predicted, np.ones(len(labels)), target, Gain.none(target), 0)


def noise_in(answers: pd.DataFrame, noisy: pd.Series, classes: ClassList) -> dict[str, Any]:
    """Counted on the random rows, with Wilson's interval."""
    drawn = answers[(answers["picked"] == "random") & answers["row"].isin(noisy.index)]
    if drawn.empty:
        return {"rows": 0, "sentence": "No random row with a noisy label is checked yet."}
    both = drawn["label"].tolist(), noisy[drawn["row"]].tolist()
    ours, theirs = (classes.marks(cells, list(classes.described)) for cells in both)
    wrong = int((ours != theirs).any(1).sum())
    low, high = map(float, stats.binomtest(wrong, len(drawn)).proportion_ci(method="wilson"))
    sentence = (
        f"{wrong:,} of {len(drawn):,} random noisy labels are wrong: {wrong / len(drawn):.0%} "
        f"(95% interval {low:.0%} to {high:.0%})."
    )
    share = {"wrong_share": wrong / len(drawn), "interval": [low, high]}
    return {"rows": len(drawn), "wrong": wrong, **share, "sentence": sentence}


def found_in(answers: pd.DataFrame, name: str, classes: ClassList, rows: Rows) -> dict[str, Any]:
    """Only rows that the ranking or the draw offered show how many are left."""
    hits = classes.marks(answers["label"].tolist(), [name])[:, 0]
    offered = answers["picked"].isin(("likely", "random")).to_numpy()
    unread = int((~np.isin(rows.groups[rows.askable], rows.groups[answers["row"]])).sum())
    in_pool = np.isin(rows.groups[answers["row"]], rows.groups[rows.askable])
    p = stopping_p(hits[offered], int((hits & in_pool & ~offered).sum()), unread)
    found, left = int((hits & in_pool).sum()), likely_left(hits[offered], unread)
    sentence = f'Found {found:,} of "{name}", with {unread:,} rows unread.'
    sentence += f" About {left:,} may be left." if left is not None else ""
    goal = f"{RECALL:.0%} of them, at {CONFIDENCE:.0%} confidence"
    stop = bool(p < 1 - CONFIDENCE)
    sentence += f" You may stop: you have {goal}." if stop else f" Read on, to have {goal}."
    return {"found": found, "left": left, "stop": stop, "stop_p": p, "sentence": sentence}
