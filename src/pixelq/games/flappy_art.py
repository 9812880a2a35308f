"""Flappy Bird's artwork, painted from shapes."""

import cv2
import numpy as np

from pixelq.arrays import Array
from pixelq.games.game import Artwork

HEIGHT, WIDTH = 512, 288
GROUND_Y = 404
GROUND_PERIOD = 24
PIPE_HEIGHT = 280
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


def _disc(picture: Array, x: int, y: int, radius: int, colour: Colour) -> None:
    cv2.circle(picture, (x, y), radius, colour, cv2.FILLED, cv2.LINE_AA)


def _sky(top: Colour, horizon: Colour) -> Array:
    rows = np.linspace(top, horizon, GROUND_Y).round().astype(np.uint8)
    rows = np.pad(rows, ((0, HEIGHT - GROUND_Y), (0, 0)), mode="edge")
    return np.repeat(rows[:, None], WIDTH, axis=1)


def _landscape(picture: Array, far: Colour, near: Colour, trees: Colour) -> None:
    x, y = np.arange(WIDTH), np.arange(HEIGHT)[:, None]
    picture[y > 322 + 16 * np.sin(x / 31 + 1) + 7 * np.sin(x / 13)] = far
    ridge = 366 + 10 * np.sin(x / 44 + 3.6)
    picture[y > ridge] = near
    for tree_x in (14, 33, 102, 121, 137, 204, 251, 272):
        foot, height = int(ridge[tree_x]) + 12, 26 + tree_x % 11
        outline = np.array([(tree_x - 8, foot), (tree_x + 8, foot), (tree_x, foot - height)])
        cv2.fillConvexPoly(picture, outline, trees, cv2.LINE_AA)


def _day() -> Array:
    picture = _sky((92, 184, 232), (200, 236, 240))
    _disc(picture, 226, 70, 25, (255, 244, 190))
    for x, y in ((44, 112), (178, 196), (250, 92), (70, 262)):
        for right, down, radius in ((-17, 4, 9), (-4, -2, 14), (12, 2, 11), (24, 6, 7)):
            _disc(picture, x + right, y + down, radius, (238, 248, 252))
    _landscape(picture, far=(156, 206, 208), near=(140, 204, 156), trees=(104, 176, 138))
    return picture


def _night() -> Array:
    picture = _sky((16, 22, 62), (66, 66, 124))
    for star in range(1, 60):
        x, y = star * star * 37 % WIDTH, star * 113 % 290
        picture[y : y + 1 + star % 2, x : x + 1 + star % 2] = (226, 228, 250)
    _disc(picture, 226, 70, 21, (236, 234, 208))
    for x, y, radius in ((219, 63, 4), (233, 76, 5), (220, 79, 2)):
        _disc(picture, x, y, radius, (212, 210, 188))
    _landscape(picture, far=(44, 50, 100), near=(32, 58, 84), trees=(22, 42, 64))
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
