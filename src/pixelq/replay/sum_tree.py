"""Draws items in proportion to their weights, in logarithmic time."""

import numpy as np

from pixelq.arrays import Array, compiled


class SumTree:
    def __init__(self, size: int) -> None:
        self._leaves = 1 << (size - 1).bit_length()
        self._sums = np.zeros(2 * self._leaves)  # node n has children 2n and 2n + 1
        self.weights = self._sums[self._leaves : self._leaves + size]

    @property
    def total(self) -> float:
        return float(self._sums[1])

    def set(self, items: Array, weights: Array) -> None:
        _set(self._sums, items + self._leaves, weights)

    def find(self, shares: Array) -> Array:
        """The items at these shares, from 0 to 1, of the total weight."""
        return _find(self._sums, shares) - self._leaves


@compiled
def _set(sums: Array, leaves: Array, weights: Array) -> None:
    for index in range(len(leaves)):
        node = leaves[index]
        sums[node] = weights[index]
        while node > 1:
            node >>= 1
            sums[node] = sums[2 * node] + sums[2 * node + 1]  # summed afresh, so it never drifts


@compiled
def _find(sums: Array, shares: Array) -> Array:
    leaves = np.empty(len(shares), np.int64)
    for index in range(len(shares)):
        node, rest = 1, shares[index] * sums[1]
        while 2 * node < len(sums):
            node *= 2
            if rest >= sums[node] and sums[node + 1] > 0:
                rest -= sums[node]
                node += 1
        leaves[index] = node
    return leaves
