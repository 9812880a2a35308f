"""Finds whether a game's things are harder to tell apart in grey."""

import numpy as np

from pixelq.arrays import Array
from pixelq.envs.motion import MOST_IN_MOTION, share_in_motion

LUMA = np.array([0.299, 0.587, 0.114], np.float32)
SAMPLED_PIXELS, REGIONS = 48 * 48, 3
SHADES = 16  # colours are sorted into cubes this wide
FEWEST_PIXELS = 4
# Two colours are confused if their hues lie this far apart, and their greys an eighth as far.
CLEAR_HUE, GREY_SHARE = 32, 1 / 8
MOST_COLOURS = 512


def colour_helps(pictures: Array, black: float, white: float) -> bool:
    """Whether two such colours come and go in one region of these [time, y, x, RGB] pictures, or
    things of several colours move on a still background: by its hue the player is found far sooner.
    """
    stride = max(1, round((pictures[0, ..., 0].size / SAMPLED_PIXELS) ** 0.5))

    def sampled(offset: int) -> Array:
        pixels = pictures[:, offset::stride, offset::stride].astype(np.float32)
        return ((pixels - black) * (255 / (white - black))).clip(0, 255)

    pixels = sampled(0)
    is_still = share_in_motion(pixels.transpose(0, 3, 1, 2)) <= MOST_IN_MOTION
    cubes = pixels.astype(np.int32) // SHADES @ np.array([SHADES**2, SHADES, 1], np.int32)
    counted = np.broadcast_to((cubes != cubes[0]).any(0), cubes.shape).copy()
    if stride > 1:  # the blends along smoothed edges are no thing's colour
        beside = sampled(1)
        rows, columns = beside.shape[1:3]
        counted[:, :rows, :columns] &= abs(pixels[:, :rows, :columns] - beside).max(-1) < 2 * SHADES
    _, ys, xs = np.nonzero(counted)
    regions = ys * REGIONS // cubes.shape[1] * REGIONS + xs * REGIONS // cubes.shape[2]
    cubes, pixels = cubes[counted], pixels[counted]

    counts = np.bincount(cubes)
    common = np.argsort(-counts)[: min(MOST_COLOURS, np.count_nonzero(counts >= FEWEST_PIXELS))]
    sums = [np.bincount(cubes, pixels[:, channel])[common] for channel in range(3)]
    colours = np.stack(sums, 1) / counts[common, None]
    found_in = np.zeros((len(counts), REGIONS**2), np.bool_)
    found_in[cubes, regions] = True
    greys = colours @ LUMA
    hues = colours - greys[:, None]
    hue_gaps, grey_gaps = abs(hues[:, None] - hues).max(-1), abs(greys[:, None] - greys)
    meet = found_in[common] @ found_in[common].T
    confused = meet & (grey_gaps < GREY_SHARE * hue_gaps)
    return bool(((hue_gaps > CLEAR_HUE) & (confused | (is_still and len(colours) > 2))).any())
