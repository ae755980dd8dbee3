"""Helps an adapter to notice that its source has changed."""

import zlib

import numpy as np

from .._core.typing import Array

# Odd and unequal, so that changing or moving any one word of a block changes the block's sum.
WEIGHTS = np.arange(1, 1024, 2, dtype=np.uint64) ** 3 * np.uint64(0x9E3779B97F4A7C15)


def fingerprint(array: Array) -> int:
    """Return a checksum of an array's bytes, at about the speed of reading them."""
    data = np.ascontiguousarray(array).reshape(-1).view(np.uint8)
    whole = len(data) - len(data) % WEIGHTS.nbytes
    sums = data[:whole].view(np.uint64).reshape(-1, len(WEIGHTS)) @ WEIGHTS if whole else b""
    return zlib.crc32(data[whole:].data, zlib.crc32(bytes(sums)))
