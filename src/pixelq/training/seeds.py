"""Separate streams from one seed, so that evaluation never meets a training episode."""

from enum import IntEnum

import numpy as np


class Use(IntEnum):
    WEIGHTS = 0
    CHOICES = 1
    TRAINING = 2
    EVALUATION = 3
    REPLAY = 4
    CHECKS = 5


def derived(seed: int, use: Use, restart: int = 0) -> int:
    """Below 2**30: the Atari emulator adds each copy's number and needs an int32."""
    return int(np.random.SeedSequence([seed, use, restart]).generate_state(1)[0] >> 2)
