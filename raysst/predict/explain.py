"""The words that decided: those without which the model's answer loses most of its lead."""

from collections.abc import Iterable, Sequence
from itertools import accumulate, chain

import numpy as np

from raysst.core.arrays import Array
from raysst.core.words import is_word, segments
from raysst.predict.chunks import BETWEEN_COLUMNS
from raysst.predict.predictor import Predictor

_SHOWN, _SINGLY = 5, 18  # words. More than that are first narrowed down in groups
_GROUPS, _KEPT, _RIVALS = 12, 4, 9


def because(
    predictor: Predictor, texts: Sequence[str], pairs: Sequence[str] | None, probabilities: Array
) -> list[str]:
    """For each row, up to five words for the decision in `probabilities`, the weightiest first."""
    rows = zip(texts, pairs, strict=True) if pairs is not None else zip(texts, strict=True)
    target = predictor.target
    answers = target.encode(target.decide(probabilities[:, : len(target)])) > 0
    return [" ".join(_words(predictor, *each)) for each in zip(rows, answers, strict=True)]


def _words(predictor: Predictor, row: Sequence[str], answer: Array) -> list[str]:
    spec, target = predictor.classifiers[0].featurizer.tokenizer, predictor.target
    read = spec.chunking.most * (spec.chunking.width if spec.chunking.cuts else 8 * spec.max_tokens)
    columns = list(map(spec.chunking.cells, row))
    spellings: dict[str, str] = {}
    for cell in chain.from_iterable(columns):
        parts = segments(cell[: 2 * read])
        for word, start in zip(parts, accumulate(map(len, parts), initial=0), strict=False):
            if start < read and is_word(word):
                spellings.setdefault(word.casefold(), word)
    split = [segments(BETWEEN_COLUMNS.join(cell[: 2 * read] for cell in part)) for part in columns]

    def leads(groups: Sequence[Iterable[str]]) -> Array:
        """The answer's lead without each group of words, wherever they stand."""
        edited = [[_without(part, set(group)) for group in groups] for part in split]
        return target.support(answer, predictor.logits(predictor.features(*edited)).mean(0))

    words = np.array(list(spellings), object)
    while len(words) > _SINGLY:
        groups = np.array_split(words, _GROUPS)
        words = np.concatenate([groups[at] for at in np.sort(np.argsort(leads(groups))[:_KEPT])])
    # Words can stand in for each other, so each is chosen with the earlier ones already gone.
    chosen: list[str] = []
    rivals, left = list(words), np.inf
    while rivals and len(chosen) < _SHOWN:
        together = leads([[*chosen, word] for word in rivals])
        if together.min() >= left:
            break
        best, *rivals = (rivals[at] for at in np.argsort(together, kind="stable")[:_RIVALS])
        chosen, left = [*chosen, best], together.min()
    return [spellings[word] for word in chosen]


def _without(parts: Sequence[str], words: set[str]) -> str:
    return "".join(part for part in parts if part.casefold() not in words)
