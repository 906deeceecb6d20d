"""Giving a finished model its early exits, and measuring what `--fast` then changes."""

from dataclasses import replace
from typing import Any

import numpy as np

from raysst.core.arrays import Array
from raysst.core.labels import same
from raysst.core.seeds import spread
from raysst.data.blocks import Blocks
from raysst.predict.bert import Bert, can_run
from raysst.predict.exits import FEWEST_ROWS, Exits, inner_features
from raysst.predict.predictor import NEAR_TIE, Predictor
from raysst.predict.tokens import lengths_of

_TOKENS, _ROWS = 120_000, (600, 3000)  # to learn from


def with_exits(
    predictor: Predictor, rows: Array, features: Array, blocks: Blocks, seed: int
) -> tuple[Predictor, dict[str, Any]]:
    """From some of the pool's rows and their features. Also what metrics.json says of the exits."""
    [classifier, *others], target = predictor.classifiers, predictor.target
    featurizer = classifier.featurizer
    if others or not can_run(featurizer) or len((bert := Bert(featurizer)).stages) < 2:
        return predictor, {}
    usual = lengths_of(blocks.tokens(spread(rows, 100, seed), featurizer.tokenizer)).mean()
    chosen = spread(rows, int(np.clip(_TOKENS / usual, *_ROWS)), seed)
    # A text's copy would vouch for it.
    chosen = chosen[~blocks.texts(chosen).duplicated(["text", "text_pair"]).to_numpy()]
    if len(chosen) < FEWEST_ROWS:
        return predictor, {}
    inner, last = inner_features(bert, blocks.tokens(chosen, featurizer.tokenizer))
    exact = classifier.logits(features[np.searchsorted(rows, chosen)])
    exits, taken, logits = Exits.of(inner, exact, target)
    logits[taken == len(inner)] = classifier.logits(last[taken == len(inner)])
    again = target.leads(logits) < NEAR_TIE
    agreement = float((again | same(target.predict(logits), target.predict(exact))).mean())
    depths = np.array([stage.stop for stage in bert.stages])
    layers = float((depths[taken] / depths[-1] + again).mean())
    sentence = (
        f"With --fast, a CPU computes {layers:.0%} of the layers, in 8 bits, and gives the same "
        f"answer for {agreement:.1%} of {len(chosen):,} cross-validated pool rows."
    )
    measured = {"agreement": agreement, "layers": layers, "rows": len(chosen)}
    return replace(predictor, exits=exits), {"fast": measured | {"sentence": sentence}}
