"""Observations a second: drawn straight at their size, and drawn in full then shrunk by OpenCV."""

import time

import cv2
import numpy as np

from pixelq.games.batch import GameBatch

GAMES = 96  # as in training


def straight(batch, size):
    return batch.draw(size, colour=False)


def shrunk(batch, size):
    greys = (cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY) for frame in batch.draw())
    return np.stack([cv2.resize(grey, size[::-1], interpolation=cv2.INTER_AREA) for grey in greys])


def rate(game, observe, size, seconds=2.0):
    """Times the rules and the drawing. A steering rule keeps obstacles on the screen."""
    batch = GameBatch(game, GAMES, 10_000, background=True)
    batch.reset(np.random.default_rng(0))
    spent, steps = 0.0, -100
    while spent < seconds:
        state = batch.features()
        low = state[:, 4] < -62 if game == "flappy" else state[:, 4] < 0
        actions = (low & (state[:, 1] >= 0)).astype(np.int64)
        started = time.perf_counter()
        batch.step(actions)
        if steps >= -1:
            observe(batch, size)
        steps += 1
        spent += (time.perf_counter() - started) * (steps > 0)
    return steps * GAMES / spent


if __name__ == "__main__":
    for game, size in (("flappy", (64, 36)), ("flappy", (80, 80)), ("pixelcopter", (48, 48))):
        fast, slow = rate(game, straight, size), rate(game, shrunk, size)
        print(f"{game} {size}: {fast:,.0f} against {slow:,.0f} a second, {fast / slow:.1f}x")
