"""What a run says in words: its score, the one thing to do next, and what it found in the pool."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from raysst.core.measures import points
from raysst.core.problem import Labeled, OutOfScope, Shares

_SOURCES = {
    "estimated": "estimated from the pool",
    "labeled": "the labeled rows'",
    "given": "given",
    "noisy": "the noisy labels'",
    "names": "a guess",
}


def headline(metrics: Mapping[str, Any]) -> str:
    if not metrics["scores"]:
        return "There is no score: no row with a label could be held out."
    own, majority = metrics["scores"][metrics["kept"]], metrics["majority"]

    def figure(key: str) -> str:
        low, high = (points(end, key) for end in own["interval"][key])
        return f"{points(own[key], key)} (95% interval {low} to {high})"

    said = f"Macro-F1 {figure('macro_f1')}, accuracy {figure('accuracy')}."
    theirs = f"{100 * majority['macro_f1']:.1f} and {100 * majority['accuracy']:.1f}"
    if metrics["scores_measure"] == "agreement":
        said = (
            f"The model agrees with {figure('accuracy')} percent of the held-out noisy labels. "
            "Its accuracy is unknown."
        )
        theirs = f"{100 * majority['accuracy']:.1f}"
    said += f' Always answering "{majority["label"]}" gets {theirs}.'
    if "kappa" in own and metrics["scores_measure"] != "agreement":
        said = f"Kappa {figure('kappa')}, mean error {figure('mean_error')}. {said}"
    if own["macro_f1"] <= majority["macro_f1"]:
        return f"{said} The model is no better than that."
    if own["accuracy"] < majority["accuracy"]:
        return f"{said} The model is less often right than that."
    return said


def next_step(metrics: Mapping[str, Any], trusted: bool) -> str:
    verdict, again = metrics["verdict"], "and run again with it as a --labeled table."
    if not trusted:
        return f"Next: for a true score, label the random rows of label-next.csv, {again}"
    if metrics["out_of_scope"]["share"]:
        return (
            f"Next: about {metrics['out_of_scope']['share']:.0%} of the pool is unlike the labeled "
            f'rows. Give each row of label-next.csv its class, a new one or "other", {again}'
        )
    if "noise" in metrics:
        return "Next: read audit.csv from the top, where the most suspect labels are."
    if verdict["rows_to_settle"] and verdict["kept"] != metrics["method"]:
        return "Next: to be sure of the better model, label disputed.csv for `raysst settle`."
    return f"Next: for a better model, label label-next.csv, {again}"


def scope_found(scope: OutOfScope, pool: Labeled) -> dict[str, Any]:
    left_out = int(np.isin(scope.flagged, pool.rows, invert=True).sum())
    sentence = "It was not tested whether the labeled rows miss a part of the pool."
    if scope.tested_on:
        sentence = (
            "No part of the pool was found that the labeled rows miss. With "
            f"{scope.tested_on:,} of them, the test can overlook {1.4 / scope.tested_on**0.5:.0%} "
            "of the pool, and more if those texts resemble the others."
        )
    if scope.share:
        sentence = (
            f"About {scope.share:.0%} of the pool is unlike the labeled rows, and may belong to no "
            "class. Held-out scores do not cover that part. "
            + f"Rows kept out of training for it: {left_out:,}. " * bool(left_out)
            + 'label-next.csv has some: give each its class, a new one, or "other".'
        )
    return {"share": scope.share, "left_out": left_out, "sentence": sentence}


def shares_used(shares: Shares, names: Sequence[str]) -> dict[str, Any]:
    largest = [
        f"{names[code]} {shares.values[code]:.0%}" for code in np.argsort(-shares.values)[:6]
    ]
    return {
        "from": shares.source,
        "values": dict(zip(names, map(float, shares.values), strict=True)),
        "sentence": f"The class shares are {_SOURCES[shares.source]}"
        + (f", as {shares.why}" if shares.why else "")
        + f": {', '.join(largest)}{', and so on' * (len(names) > 6)}.",
    }
