"""Every random draw comes from the run's seed and its place in the run."""

import zlib

import numpy as np

from raysst.core.arrays import Array

_GOLDEN = 0x9E3779B97F4A7C15  # 2**64 over the golden ratio


def generator(seed: int, *where: int | str) -> np.random.Generator:
    """The random stream of one place in a run, such as (member, round, "sample")."""
    return np.random.default_rng([seed, *(zlib.crc32(str(part).encode()) for part in where)])


def draw_seed(seed: int, *where: int | str) -> int:
    return int(generator(seed, *where).integers(2**31))


def spread(rows: Array, count: int, seed: int) -> Array:
    """Up to `count` of the rows, spread evenly over their numbers (Fibonacci hashing).

    A sorted table is sampled in proportion, and a few rows more or less change few of the others.
    """
    keys = (rows.astype(np.uint64) + np.uint64(draw_seed(seed, "spread"))) * np.uint64(_GOLDEN)
    return np.sort(rows[np.argsort(keys)[:count]])
