"""Flappy Bird's artwork, painted from shapes."""

import cv2
import numpy as np

from pixelq.arrays import Array
from pixelq.games.game import Artwork

HEIGHT, WIDTH = 512, 288
GROUND_Y = 404
GROUND_PERIOD = 24
PIPE_HEIGHT = 284
# The scenery is even within each pixel of the default observation. Drawing straight at that size
# then gives what shrinking the full frame does; agents notice where it does not.
BLOCK = 8
# Where each kind of sprite begins in the list that `artwork` returns.
GROUND, FIRST_PIPE, FIRST_BIRD = 0, 1, 5

Colour = tuple[int, int, int]
INK = (46, 34, 54)
WHITE = (255, 255, 255)
BIRD_COLOURS = [(255, 206, 58), (240, 92, 84), (96, 150, 250)]
PIPE_COLOURS = [(88, 184, 84), (214, 112, 66)]


def artwork(background: bool) -> Artwork:
    black = np.zeros((HEIGHT, WIDTH, 3), np.uint8)
    lower_pipes = [_pipe(colour) for colour in PIPE_COLOURS]
    return Artwork(
        backdrops=[_day(), _night()] if background else [black, black],
        sprites=[
            _ground(),
            *(pipe for lower in lower_pipes for pipe in (lower[::-1], lower)),
            *(_bird(colour, wing) for colour in BIRD_COLOURS for wing in range(3)),
        ],
    )


def _shade(colour: Colour, amount: float) -> Colour:
    """Towards white for a positive amount, towards black for a negative one."""
    goal = 255 if amount > 0 else 0
    red, green, blue = (round(part + (goal - part) * abs(amount)) for part in colour)
    return red, green, blue


def _sky(top: Colour, horizon: Colour) -> Array:
    """One pixel for each block of the screen."""
    rows = np.linspace(top, horizon, GROUND_Y // BLOCK).round().astype(np.uint8)
    rows = np.pad(rows, ((0, HEIGHT // BLOCK - len(rows)), (0, 0)), mode="edge")
    return np.repeat(rows[:, None], WIDTH // BLOCK, axis=1)


def _orb(blocks: Array, colour: Colour) -> None:
    blocks[6:12, 26:30] = blocks[7:11, 25:31] = colour


def _landscape(blocks: Array, far: Colour, near: Colour, trees: Colour) -> Array:
    """Adds hills and trees, and enlarges the blocks to the screen."""
    y, x = np.indices(blocks.shape[:2])
    blocks[y > 40 + 2 * np.sin(x / 4 + 1) + np.sin(x / 1.7)] = far
    blocks[y > 45.5 + 1.4 * np.sin(x / 5.5 + 3.6)] = near
    for tree_x, top in ((3, 44), (12, 43), (17, 45), (25, 44), (32, 43)):
        blocks[top : top + 5, tree_x] = blocks[top + 2 : top + 4, tree_x - 1 : tree_x + 2] = trees
    return blocks.repeat(BLOCK, axis=0).repeat(BLOCK, axis=1)


def _day() -> Array:
    blocks = _sky((92, 184, 232), (200, 236, 240))
    _orb(blocks, (255, 244, 190))
    for x, y in ((2, 14), (19, 24), (28, 11), (6, 33)):
        for rise, (left, right) in enumerate(((0, 7), (1, 6), (2, 4))):
            blocks[y - rise, x + left : x + right] = (238, 248, 252)
    return _landscape(blocks, far=(156, 206, 208), near=(140, 204, 156), trees=(104, 176, 138))


def _night() -> Array:
    blocks = _sky((16, 22, 62), (66, 66, 124))
    _orb(blocks, (236, 234, 208))
    blocks[7, 27] = blocks[9:11, 28] = blocks[10, 26] = (212, 210, 188)
    picture = _landscape(blocks, far=(44, 50, 100), near=(32, 58, 84), trees=(22, 42, 64))
    for star in range(1, 60):  # too small to shift a block's mean by more than two shades
        spot = picture[star * 113 % 290, star * star * 37 % WIDTH]
        spot[:] = np.maximum(spot, (160, 164, 200))
    return picture


def _ground() -> Array:
    y, x = np.mgrid[: HEIGHT - GROUND_Y, : WIDTH + GROUND_PERIOD]
    across = x % GROUND_PERIOD
    picture = np.full((*x.shape, 4), 255, np.uint8)
    colours = picture[..., :3]
    colours[:] = (206, 164, 112)
    colours[y > 58] = (192, 148, 100)
    for pebble_x, pebble_y in ((5, 34), (17, 48), (9, 74), (19, 92)):
        colours[(across - pebble_x) ** 2 + 3 * (y - pebble_y) ** 2 < 11] = (168, 126, 88)
    grass_depth = 20 - abs(across - GROUND_PERIOD // 2) ** 2 // 20
    colours[y < grass_depth + 3] = (70, 138, 66)
    colours[y < grass_depth] = (118, 200, 84)
    colours[y < 5] = (170, 228, 112)
    colours[y < 2] = INK
    return picture


def _pipe(colour: Colour) -> Array:
    """A lower pipe: a shaft, and a wider collar at its mouth."""
    picture = np.zeros((PIPE_HEIGHT, 52, 4), np.uint8)
    for inset, height in ((2, PIPE_HEIGHT), (0, 24)):
        part = picture[:height, inset : 52 - inset]
        part[:] = (*INK, 255)
        light = np.interp(
            np.linspace(0, 1, part.shape[1] - 4), (0, 0.2, 0.45, 1), (0.1, 0.5, 0, -0.4)
        )
        part[2:-2, 2:-2, :3] = [_shade(colour, amount) for amount in light]
    picture[11:14, 8:48:11, :3] = _shade(colour, -0.55)
    return picture


def _bird(colour: Colour, wing: int) -> Array:
    zoom = 8  # painted large, then shrunk, for smooth edges
    picture = np.full((24 * zoom, 34 * zoom, 4), (*INK, 0), np.uint8)

    def oval(x: float, y: float, wide: float, high: float, fill: Colour, tilt: int = 0) -> None:
        box = ((x * zoom, y * zoom), (wide * zoom, high * zoom), tilt)
        cv2.ellipse(picture, box, (*fill, 255), cv2.FILLED)

    def inked(x: float, y: float, wide: float, high: float, fill: Colour, tilt: int = 0) -> None:
        oval(x, y, wide + 2.6, high + 2.6, INK, tilt)
        oval(x, y, wide, high, fill, tilt)

    inked(5, 9, 8, 4, _shade(colour, -0.25), tilt=30)
    inked(28.5, 12.5, 8, 3.6, (255, 150, 50), tilt=8)
    inked(16, 12, 23, 21, colour)
    oval(18, 17.5, 14, 8, _shade(colour, 0.65), tilt=-15)
    inked(21.5, 8.5, 6, 6.5, WHITE)
    oval(22.6, 8.7, 3, 3.6, INK)
    inked(10.5, 11 + 2 * wing, 10, 5, _shade(colour, 0.35), tilt=30 - 30 * wing)
    return cv2.resize(picture, (34, 24), interpolation=cv2.INTER_AREA)
