"""Whether explanations, a precision under `--fast`, and the drift test do what they say."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

import raysst
from benchmarks.in_use.commands import unseen
from benchmarks.tasks import Case
from raysst.core.arrays import Array
from raysst.core.storage import StoragePath
from raysst.evaluate.drift import drift_between
from raysst.runs.saved import SavedModel

_FOREIGN = {"trec": "banking77", "ag-news": "crisis", "yelp": "amazon"}


def flips(case: Case, run: Path) -> dict[str, float]:
    """The percent of predictions that change without three words, wherever those stand."""
    model, rng = raysst.load(run), np.random.default_rng(0)
    texts = list(case.table("test")["text"].sample(100, random_state=0))
    before = np.array(model.predict(texts))

    def flipped(words: list[list[str]]) -> float:
        patterns = (rf"(?i)\b({'|'.join(map(re.escape, row[:3]))})\b" for row in words)
        shorter = [re.sub(pattern, "", text) for pattern, text in zip(patterns, texts, strict=True)]
        return 100 * float(np.mean(np.array(model.predict(shorter)) != before))

    every = [sorted(set(re.findall(r"\w+", text.lower()))) for text in texts]
    by_chance = np.mean([flipped([list(rng.permutation(row)) for row in every]) for _ in range(3)])
    strongest = flipped([words.split() for words in model.explain(texts)])
    return {"strongest": strongest, "random": float(by_chance)}


def precision(case: Case, run: Path) -> dict[str, float]:
    """Asked for 0.9, with `--fast`."""
    rows = case.table("test")[:1000]
    said = np.array(raysst.load(run, fast=True).predict(rows, precision=0.9))
    right = (said == rows["label"])[said != ""]
    return {"answered": 100 * float(np.mean(said != "")), "right": 100 * float(right.mean())}


def drift(case: Case, run: Path) -> dict[str, float]:
    """The percent of 100 draws that raise the alarm. Each text is encoded once, for all draws.

    A draw has 1,000 pool rows that the run was not given, and the run's own reference.
    """
    predictor = SavedModel.open(StoragePath.of(run)).predictor
    target, rng = predictor.target, np.random.default_rng(0)

    def alarm(now: Array) -> bool:
        labels = [target.encode(target.predict(predictor.logits([x])[0])) for x in (before, now)]
        return drift_between(before, now, labels, target.names)[0]["drifted"]

    other = replace(case, folder=case.folder.parent / _FOREIGN[case.folder.name]).table("test")
    tables = (
        pd.read_parquet(run / "reference.parquet"),
        unseen(case)[len(case.table("test")) :],
        other[:300],
    )
    before, fresh, foreign = (predictor.features(list(rows["text"][:2000]))[0] for rows in tables)
    false, found = [], []
    for _ in range(100):
        now = rng.permutation(fresh)[:1000]
        false.append(alarm(now))
        found.append(alarm(np.vstack([now[150:], rng.permutation(foreign)[:150]])))
    return {"false_alarms": sum(false), "found": sum(found), "reference": len(before)}
