"""BDD (Li et al. 2021): self-training on angles whose variance is the same for every class.

A class whose texts lie close together would otherwise lose its border to a scattered one.
"""

import numpy as np

from raysst.core.arrays import Array, unit
from raysst.members.committee import Committee
from raysst.methods.baselines.self_training import Grown, SelfTraining

_SCALE = 20.0  # from cosines to logits


class Bdd(SelfTraining):
    def logits(self, rows: Array, state: Grown, member: int, committee: Committee) -> Array:
        learned = self.split[0] + state.chosen[0].hard
        known, unknown = (committee.embed({0: part})[0] for part in (learned.rows, rows))
        return _SCALE * np.cos(balanced_angles(known, learned.labels, unknown))


def balanced_angles(known: Array, labels: Array, features: Array) -> Array:
    """To each class's prototype, (n, classes), stretched about the class's own mean angle."""
    centre, classes = known.mean(0), range(labels.max() + 1)
    prototypes = unit(np.stack([known[labels == k].mean(0) - centre for k in classes]))
    seen, angles = (
        np.arccos(np.clip(unit(part - centre) @ prototypes.T, -1, 1)) for part in (known, features)
    )
    means, variances = (
        np.array([of(seen[labels == k, k]) for k in classes]) for of in (np.mean, np.var)
    )
    # One row of the usual variance steadies a class that has only one or two.
    counts, usual = np.bincount(labels), variances.mean() + 1e-9
    stretch = np.sqrt(usual * counts / (variances * (counts - 1) + usual))
    balanced: Array = np.clip(means + stretch * (angles - means), 0, np.pi)
    return balanced
