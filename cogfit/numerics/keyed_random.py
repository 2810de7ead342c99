"""Counter-based random numbers. Each is a pure function of its key, so batching does not change any entry's stream."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri

from .arrays import FloatArray

RandomKeys = NDArray[np.uint64]

# The constants of SplitMix64.
_INCREMENT = np.uint64(0x9E3779B97F4A7C15)
_SHIFTS_AND_MULTIPLIERS = (
    (np.uint64(30), np.uint64(0xBF58476D1CE4E5B9)),
    (np.uint64(27), np.uint64(0x94D049BB133111EB)),
)
_FINAL_SHIFT = np.uint64(31)

_MANTISSA_BITS = 52


def derive_random_key(*components: Any) -> RandomKeys:
    """Hash `components`, which are keys or numbers, into one key for each element of their broadcast shape."""
    key = np.zeros(1, np.uint64)
    for component in map(np.atleast_1d, components):
        bits = component if component.dtype == np.uint64 else component.astype(float).view(np.uint64)
        key = (key + _INCREMENT) ^ bits
        for shift, multiplier in _SHIFTS_AND_MULTIPLIERS:
            key = (key ^ (key >> shift)) * multiplier
        key = key ^ (key >> _FINAL_SHIFT)
    return key


def draw_keyed_uniform(key: RandomKeys, *shape: int) -> FloatArray:
    """Return uniform random numbers strictly between 0 and 1, of shape (*key.shape, *shape)."""
    counters = np.arange(np.prod(shape, dtype=int), dtype=np.uint64)
    mantissas = derive_random_key(key[..., None], counters) >> np.uint64(64 - _MANTISSA_BITS)
    return ((mantissas + 0.5) / 2.0**_MANTISSA_BITS).reshape(*key.shape, *shape)


def draw_keyed_normal(key: RandomKeys, *shape: int) -> FloatArray:
    """Return standard normal random numbers of shape (*key.shape, *shape)."""
    return ndtri(draw_keyed_uniform(key, *shape))
