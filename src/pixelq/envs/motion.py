"""How much of a game's picture moves, and how fast."""

import cv2
import numpy as np

from pixelq.arrays import Array

MOST_IN_MOTION = 1 / 8  # Snake and Pong have under 7%, and Flappy Bird's scenery over 14%
TINY_IN_MOTION = 0.03  # Pong and Breakout have under 2%, and Boxing 5%
SAME_SHADE = 4
USUAL_MOVES = 0.85  # leaves out a new start or a thing that appears, but not a change of lane
BLUR = 1.5  # in pixels
SAMPLED_FRAMES = 100


def share_in_motion(frames: Array, are_codes: bool = False) -> float:
    """Of the places in these [time, plane, y, x] frames that differ from what is usually there."""
    frames = frames[:: 1 + len(frames) // SAMPLED_FRAMES].astype(np.float32)
    usual = np.sort(frames, 0)[len(frames) // 2]
    unusual = (abs(frames - usual) > (0 if are_codes else SAME_SHADE)).any(1)
    # A grid that turns with the player is mostly blank, so there only the cells in use count.
    places = unusual.any(0).sum() if are_codes else unusual[0].size
    return float(unusual.sum() / max(places * len(frames), 1))


def pixels_a_step(moves: list[tuple[Array, Array]]) -> float:
    """How far things move between two [plane, y, x] frames, at most; infinite if they never do."""
    distances = [_distance(*move) for move in moves if (move[0] != move[1]).any()]
    return float(np.quantile(distances, USUAL_MOVES)) if distances else np.inf


def _distance(before: Array, after: Array) -> float:
    """An edge that moves changes a pixel by its slope times the distance. Blurring widens the
    slope to a few pixels, and a thing that jumps further counts as moving about four.
    """
    first, second = (
        np.array([cv2.GaussianBlur(plane, (0, 0), BLUR) for plane in one.astype(np.float64)])
        for one in (before, after)
    )
    around = np.pad((first + second) / 2, [(0, 0), (1, 1), (1, 1)], "edge")
    slopes = np.concatenate(np.gradient(around, axis=(1, 2)))[:, 1:-1, 1:-1]
    change, slope = np.linalg.norm(second - first, axis=0), np.linalg.norm(slopes, axis=0)
    return float((change**3).sum() / max((change**2 * slope).sum(), 1e-9))
