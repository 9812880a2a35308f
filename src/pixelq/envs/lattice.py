"""Finds the grid of a game whose things move from cell to cell, such as Snake.

Where a cell is one tile of the picture, a thing looks the same wherever it stands.
"""

from functools import reduce
from itertools import pairwise
from typing import NamedTuple

import cv2
import numpy as np

from pixelq.arrays import Array

SAMPLED_FRAMES = 48
FEWEST_MOVES, AGREEING = 4, 0.9  # of which this share must be by whole cells
SMALLEST = 0.1  # the share of things that must fit in one cell
FEWEST_CELLS, MOST_CELLS = 9, 1200


class Lattice(NamedTuple):
    periods: tuple[int, ...]  # a cell's height and width, in pixels
    margins: tuple[int, ...]  # top, bottom, left, right: what the edges' cells lack
    cells: tuple[int, ...]


def lattice_of(pictures: Array) -> Lattice | None:
    """From [time, y, x, channel] pictures."""
    pictures, sides = pictures[:: 1 + len(pictures) // SAMPLED_FRAMES], pictures.shape[1:3]
    patches = np.concatenate([np.zeros((0, 7), int), *map(_changed, pairwise(pictures))])
    if not 0 < len(patches) <= MOST_CELLS * len(pictures):
        return None
    patches = patches[patches[:, 4] >= np.median(patches[:, 4]) / 2]  # a sprite's specks repeat
    corners, sizes = patches[:, 1::-1].T, patches[:, 3:1:-1].T
    # Patches of one shape are taken to be one thing, in several places.
    things = np.unique(patches[:, 2:], axis=0, return_inverse=True)[1].ravel()
    moves, movers = zip(*(_distances(things, places) for places in corners), strict=True)
    if len(all_moves := np.concatenate(moves)) < FEWEST_MOVES:
        return None
    # Where an axis shows too little, cells are taken to be square.
    periods = [_period(one if len(one) >= FEWEST_MOVES else all_moves) for one in moves]
    on_board = np.isin(things, np.concatenate(movers))  # unlike a score that changes in its place
    if (np.quantile(sizes[:, on_board], SMALLEST, axis=1) > periods).any():
        return None  # these are the strides of larger things
    axes = zip(corners[:, on_board], sizes[:, on_board], periods, strict=True)
    before = np.array([_margin(*axis) for axis in axes])
    after = -(before + sides) % periods
    cells = (before + sides + after) // periods
    if not FEWEST_CELLS <= cells.prod() <= MOST_CELLS:
        return None
    margins = np.stack([before, after], 1).ravel()
    return Lattice(tuple(periods), tuple(margins.tolist()), tuple(cells.tolist()))


def _changed(pair: tuple[Array, Array]) -> Array:
    """For each patch: left, top, width, height, area, and its pixels' summed places within it."""
    differs = reduce(np.logical_or, np.moveaxis(pair[0] != pair[1], 2, 0))
    mask = np.ascontiguousarray(differs, np.uint8)
    boxes, centres = (one[1:] for one in cv2.connectedComponentsWithStats(mask)[2:])
    return np.hstack([boxes, np.rint((centres - boxes[:, :2]) * boxes[:, 4:]).astype(int)])


def _distances(things: Array, places: Array) -> tuple[Array, Array]:
    """Between the neighbouring places of each thing, and the things that they are of."""
    things, places = np.unique(np.stack([things, places]), axis=1)
    same = things[1:] == things[:-1]
    return np.diff(places)[same], things[1:][same]


def _period(moves: Array) -> int:
    longest_first = range(int(np.median(moves)), 0, -1)
    return next(one for one in longest_first if (moves % one == 0).mean() >= AGREEING)


def _margin(starts: Array, lengths: Array, period: int) -> int:
    """The least that lays nearly all patches on as few cells as they need."""
    fitting = ((starts + np.arange(period)[:, None]) % period <= -lengths % period).sum(1)
    return int(np.argmax(fitting >= AGREEING * fitting.max()))
