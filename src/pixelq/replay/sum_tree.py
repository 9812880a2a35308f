"""Draws items in proportion to their weights, in logarithmic time."""

import numpy as np

from pixelq.arrays import Array, compiled


class SumTree:
    def __init__(self, size: int) -> None:
        leaves = 1 << (size - 1).bit_length()
        self._sums = np.zeros(2 * leaves)  # node n has children 2n and 2n + 1
        self.weights = self._sums[leaves : leaves + size]

    @property
    def total(self) -> float:
        return float(self._sums[1])

    def set(self, items: Array, weights: Array) -> None:
        _set(self._sums, items, weights)

    def set_run(self, first: int, chosen: Array, weight: float) -> None:
        """Items from `first` on get this weight where `chosen` is above 0, and otherwise none."""
        _set_run(self._sums, first, chosen, weight)

    def spread(self, places: Array) -> Array:
        """Cuts the total weight into equal shares, and finds the item at a place in each."""
        return _spread(self._sums, places)


@compiled
def _set_one(sums: Array, item: int, weight: float) -> None:
    node = len(sums) // 2 + item
    sums[node] = weight
    while node > 1:
        node >>= 1
        sums[node] = sums[2 * node] + sums[2 * node + 1]  # summed afresh, so it never drifts


@compiled
def _set(sums: Array, items: Array, weights: Array) -> None:
    for index in range(len(items)):
        _set_one(sums, items[index], weights[index])


@compiled
def _set_run(sums: Array, first: int, chosen: Array, weight: float) -> None:
    for index in range(len(chosen)):
        _set_one(sums, first + index, weight if chosen[index] > 0 else 0.0)


@compiled
def _spread(sums: Array, places: Array) -> Array:
    items = np.empty(len(places), np.int64)
    for index in range(len(places)):
        node, rest = 1, (index + places[index]) / len(places) * sums[1]
        while 2 * node < len(sums):
            node *= 2
            if rest >= sums[node] and sums[node + 1] > 0:
                rest -= sums[node]
                node += 1
        items[index] = node - len(sums) // 2
    return items
