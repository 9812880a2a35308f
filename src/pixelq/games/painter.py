"""Draws scenes at the screen's size or straight at a smaller one.

Each sprite is shrunk once for every offset that it can have against the grid of output pixels.
A frame is then a few small copies, and equals the full frame averaged over each pixel's area,
except where edges of two sprites, or of a sprite and the scenery, share a pixel.
"""

from functools import lru_cache
from math import gcd

import cv2
import numpy as np

from pixelq.arrays import Array, compiled
from pixelq.games.game import Artwork

MOST_WORK = 2**23  # offsets times pixels; past this, shrinking the sprites takes over a second


@lru_cache
def can_draw_straight(screen: tuple[int, int], size: tuple[int, int]) -> bool:
    rows, columns = (full // gcd(full, small) for full, small in zip(screen, size, strict=True))
    return (
        size[0] <= screen[0]
        and size[1] <= screen[1]
        and rows * columns * size[0] * size[1] <= MOST_WORK
    )


@lru_cache(maxsize=32)
def _coverage(length: int, full: int, small: int) -> Array:
    """[offset, output pixel, sprite pixel]: the share of the one that the other covers."""
    offsets = np.arange(full // gcd(full, small))[:, None, None]
    edges = offsets * small % full + np.arange(length + 1) * small
    cells = np.arange(-(-edges.max() // full))[:, None] * full
    return np.asarray(np.diff(np.clip(edges - cells, 0, full)) / full, np.float32)


class Painter:
    def __init__(self, artwork: Artwork, size: tuple[int, int], colour: bool) -> None:
        screen = artwork.backdrops[0].shape[:2]
        self._channels = 3 if colour else 1
        self.shape = (*size, 3) if colour else size

        def planes(rgb: Array) -> Array:
            return rgb if colour else cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY)[..., None]

        def shrink(picture: Array) -> Array:
            """[row offset, column offset, row, column * channel]"""
            down = _coverage(picture.shape[0], screen[0], size[0])
            across = _coverage(picture.shape[1], screen[1], size[1])
            if size != screen:
                picture = np.einsum(
                    "ayi,ijc,bxj->abyxc", down, picture.astype(np.float32), across, optimize=True
                )
            stamps = picture.round().astype(np.uint8)
            return stamps.reshape(len(down), len(across), down.shape[1], -1)

        backdrops = [
            cv2.resize(planes(backdrop), size[::-1], interpolation=cv2.INTER_AREA)
            for backdrop in artwork.backdrops
        ]
        self._backdrops = np.stack(backdrops).reshape(len(backdrops), -1)
        inks, clears = [], []
        for sprite in artwork.sprites:
            opacity = np.repeat(sprite[..., 3:], self._channels, axis=2)
            inks.append(shrink(planes(np.ascontiguousarray(sprite[..., :3])) * (opacity / 255)))
            clears.append(255 - shrink(opacity.astype(np.float32)))
        starts = np.cumsum([0] + [ink.size for ink in inks[:-1]])
        self._stamps = np.column_stack([starts, [ink.shape[2:] for ink in inks]])
        self._ink = np.concatenate([ink.ravel() for ink in inks])
        self._clear = np.concatenate([clear.ravel() for clear in clears])
        self._grid = np.array([screen, size, inks[0].shape[:2]])

    def draw(self, scenes: Array) -> Array:
        flat = self._backdrops.take(scenes[:, 0, 0], axis=0, mode="clip")
        _stamp(flat, scenes, self._stamps, self._ink, self._clear, self._grid, self._channels)
        return flat.reshape(len(scenes), *self.shape)


@compiled
def _stamp(
    frames: Array,
    scenes: Array,
    stamps: Array,
    ink: Array,
    clear: Array,
    grid: Array,
    channels: int,
) -> None:
    height, width = grid[1, 0], grid[1, 1] * channels
    for index in range(len(frames)):
        frame = frames[index]
        for row in range(1, scenes.shape[1]):
            sprite, x, y = scenes[index, row, 0], scenes[index, row, 1], scenes[index, row, 2]
            if sprite < 0:
                break
            rows, columns = stamps[sprite, 1], stamps[sprite, 2]
            top, left = y * grid[1, 0] // grid[0, 0], x * grid[1, 1] // grid[0, 1] * channels
            hidden = max(-left, 0)
            visible = min(columns, width - left) - hidden
            if visible <= 0:
                continue
            offset = y % grid[2, 0] * grid[2, 1] + x % grid[2, 1]
            stamp = stamps[sprite, 0] + offset * rows * columns + hidden
            for line in range(max(-top, 0), min(rows, height - top)):
                # Unsigned indices spare a wrap-around check that would stop vectorisation.
                source = np.uint64(stamp + line * columns)
                goal = np.uint64((top + line) * width + left + hidden)
                for step in range(visible):
                    at = np.uint64(step)
                    behind = np.uint16(frame[goal + at]) * np.uint16(clear[source + at]) + 255
                    frame[goal + at] = ink[source + at] + (np.uint16(behind) >> 8)
