"""Giving a finished model its early exits, and measuring what `--fast` then changes."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.linear_model import RidgeCV

from raysst.core.arrays import Array
from raysst.core.labels import same
from raysst.core.seeds import spread
from raysst.core.target import Target
from raysst.data.blocks import Blocks
from raysst.predict.bert import Bert, can_run
from raysst.predict.exits import Exits
from raysst.predict.featurizer import Featurizer
from raysst.predict.predictor import NEAR_TIE, Predictor
from raysst.predict.tokens import Corpus, lengths_of

_TOKENS, _ROWS = 120_000, (600, 3000)  # to learn from
_FEWEST_ROWS = 300
_BUDGET = 0.006  # the share of answers that exits may change. Fewer bits change some more
_MOST_LAYERS = 0.95  # that exits may leave to compute
_RIDGE = np.geomspace(1e-3, 1, 7)


def rows_for_exits(
    featurizer: Featurizer, pool: Array, corpus: Corpus, shared: Array | Sequence[int] = ()
) -> Array:
    """The pool rows whose inner features to keep. A `shared` one would skip the lower exits."""
    if len(pool) < _FEWEST_ROWS or not can_run(featurizer) or len(Bert(featurizer).stages) < 2:
        return pool[:0]
    places = np.arange(len(pool))
    usual = lengths_of(corpus.tokens(pool[spread(places, 100, 0)], featurizer.tokenizer)).mean()
    fresh = places[~np.isin(pool, shared)]
    fresh = fresh if len(fresh) >= _ROWS[0] else np.union1d(fresh, spread(places, _ROWS[0], 0))
    return pool[spread(fresh, int(np.clip(_TOKENS / usual, *_ROWS)), 0)]


def with_exits(
    predictor: Predictor, rows: Array, inner: Array, exact: Array, blocks: Blocks
) -> tuple[Predictor, dict[str, Any]]:
    """From pool rows, their features at each exit and their logits. Also what metrics.json says."""
    if len(predictor.classifiers) > 1 or len(rows) < _FEWEST_ROWS:
        return predictor, {}
    # A text's copy would vouch for it.
    distinct, target = ~blocks.texts(rows).duplicated(["text", "text_pair"]), predictor.target
    if distinct.sum() < _FEWEST_ROWS:
        return predictor, {}
    exits, taken, logits = fit_exits(inner[:, distinct], exact := exact[distinct], target)
    again = target.leads(logits) < NEAR_TIE
    agreement = float((again | same(target.predict(logits), target.predict(exact))).mean())
    depths = np.array([stage.stop for stage in Bert(predictor.classifiers[0].featurizer).stages])
    layers = float((depths[taken] / depths[-1]).mean())
    if layers > _MOST_LAYERS:
        sentence = "Too few rows could leave early, so there are no exits: --fast only uses 8 bits."
        return predictor, {"fast": {"layers": 1.0, "rows": len(exact), "sentence": sentence}}
    sentence = (
        f"With --fast, a CPU computes {layers:.0%} of the layers in 8 bits, and {again.mean():.0%} "
        f"of the rows again in 32. The exits give the model's own answer for {agreement:.1%} of "
        f"{len(exact):,} cross-validated pool rows."
    )
    measured = {"agreement": agreement, "layers": layers, "rows": len(exact)}
    return replace(predictor, exits=exits), {"fast": measured | {"sentence": sentence}}


def fit_exits(inner: Array, logits: Array, target: Target) -> tuple[Exits, Array, Array]:
    """From the rows' features at each exit, (exits, n, width), and the model's logits.

    Also each row's exit and its logits there, as if no head had learned that row. A row that
    takes none has the number after the last, and the model's logits.
    """
    centred = target.centred(logits)
    heads = (_ridge(features.astype(float), centred) for features in inner)
    weights, biases, held = map(np.array, zip(*heads, strict=True))
    # A lead counts in units of its exit's own error, so that one threshold serves all.
    errors = np.sqrt(np.square(held - centred).mean((1, 2))).clip(1e-6)
    sure = np.array([target.leads(each) for each in held]) / errors[:, None]
    sure, held = np.vstack([sure, np.full(len(logits), np.inf)]), np.vstack([held, [centred]])
    wrong = np.array([~same(target.predict(each), target.predict(logits)) for each in held])
    rows, threshold = np.arange(len(logits)), 1e9

    def first_exits(threshold: float) -> Array:
        return np.asarray((sure >= threshold).argmax(0))

    for lower in np.geomspace(20, 1, 120):
        if wrong[first_exits(lower), rows].sum() + 1 > _BUDGET * len(rows):
            break
        threshold = lower
    taken = first_exits(threshold)
    exits = Exits(weights.astype("f"), biases.astype("f"), threshold * errors)
    return exits, taken, held[taken, rows]


def _ridge(features: Array, targets: Array) -> tuple[Array, Array, Array]:
    """The weights, the bias, and each row's leave-one-out prediction, at the best penalty."""
    penalties = _RIDGE * features.var(0).sum() * len(features) / min(features.shape) + 1e-12
    # With a `scoring`, the stored results are predictions, and not their errors.
    ridge = RidgeCV(penalties, scoring="neg_mean_squared_error", store_cv_results=True)
    held = ridge.fit(features, targets).cv_results_[..., penalties.tolist().index(ridge.alpha_)]
    return ridge.coef_.T, ridge.intercept_, held
