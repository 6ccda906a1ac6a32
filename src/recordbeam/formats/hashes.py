"""Seeded hashes of row numbers, from which splits, shuffles and samples are drawn."""

import numpy as np
import xxhash

from recordbeam.wire.spans import Array


def salt(*parts: object) -> np.uint64:
    return np.uint64(xxhash.xxh3_64_intdigest("\0".join(map(str, parts)).encode(errors="replace")))


def mix(numbers: Array) -> Array:
    """SplitMix64's output for each counter: a bijection on uint64 that looks random."""
    z = numbers * np.uint64(0x9E3779B97F4A7C15)
    z = (z ^ z >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ z >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return np.asarray(z ^ z >> np.uint64(31))
