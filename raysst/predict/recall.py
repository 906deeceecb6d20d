"""How low a class's probability must be allowed to go, to catch as much of it as is asked."""

from dataclasses import dataclass

import numpy as np

from raysst.core.arrays import Array

_MISSED = 0.1  # the chance that a threshold falls short


@dataclass(frozen=True)
class Recall:
    """An entry for each class of each held-out row."""

    codes: Array
    places: Array  # the row's, among those held out
    chances: Array  # the row's probability of that class, on the saved model's own scale
    rows: Array  # (1,) how many were held out

    @classmethod
    def of(cls, truth: Array, held: Array, theirs: Array, ours: Array) -> "Recall":
        """All are (n, classes). `theirs` and `ours` are probabilities of the same pool rows.

        Other models gave `held` and `theirs`, so a row takes what stands at its rank in `ours`.
        """
        carried = [
            np.interp(held[has > 0, code], np.sort(theirs[:, code]), np.sort(ours[:, code]), left=0)
            for code, has in enumerate(truth.T)
            if has.any()
        ]
        codes, places = np.nonzero(truth.T)
        return cls(codes, places, np.concatenate([[], *carried]), np.array([len(truth)]))

    def threshold(self, codes: Array, recall: float) -> float | None:
        """For these classes as one. Of n rows, the k-th lowest is a binomial tolerance bound."""
        chances = self._of_any(codes)
        rows, below = len(chances), np.arange(len(chances))
        steps = np.log((rows - below) / (below + 1) * (1 - recall) / recall)
        binomial = np.exp(rows * np.log(recall) + steps.cumsum() - steps).cumsum()
        allowed = int((binomial <= _MISSED).sum())
        return float(chances[allowed - 1]) if allowed else None

    def shortfall(self, codes: Array, recall: float) -> str:
        have, [rows] = len(self._of_any(codes)), self.rows
        fewest = int(np.ceil(np.log(_MISSED) / np.log(recall)))
        said = (
            f"A recall of {recall:g} takes {fewest:,} held-out rows of the class, and the run "
            f"has {have:,}."
        )
        if not have:
            return f"{said} Train again with labeled rows of it, drawn at random."
        more = int(np.ceil((fewest / have - 1) * rows / 10) * 10)
        less = np.floor(100 * _MISSED ** (1 / have)) / 100
        return (
            f"{said} About {more:,} more labeled rows, drawn at random, would do."
            + f" A recall of {less:g} can be had now." * bool(less >= 0.5)
        )

    def _of_any(self, codes: Array) -> Array:
        """Rising chances, one a row. A row with several of these classes has its highest."""
        best, inside = np.full(self.rows[0], -1.0), np.isin(self.codes, codes)
        np.maximum.at(best, self.places[inside], self.chances[inside])
        return np.sort(best[best >= 0])
