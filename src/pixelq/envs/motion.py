"""Tells a few things on a still background from a picture that moves as a whole."""

import numpy as np

from pixelq.arrays import Array

MOST_IN_MOTION = 1 / 8  # Snake and Pong have under 7%, and Flappy Bird's scenery over 14%
TINY_IN_MOTION = 0.03  # Pong and Breakout have under 2%, and Boxing 5%
SAME_SHADE = 4
SAMPLED_FRAMES = 100


def share_in_motion(frames: Array, are_codes: bool = False) -> float:
    """Of the places in these [time, plane, y, x] frames that differ from what is usually there."""
    frames = frames[:: 1 + len(frames) // SAMPLED_FRAMES].astype(np.float32)
    usual = np.sort(frames, 0)[len(frames) // 2]
    unusual = (abs(frames - usual) > (0 if are_codes else SAME_SHADE)).any(1)
    # A grid that turns with the player is mostly blank, so there only the cells in use count.
    places = unusual.any(0).sum() if are_codes else unusual[0].size
    return float(unusual.sum() / max(places * len(frames), 1))
