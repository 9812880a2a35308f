"""What a game must supply, and the random numbers that its rules draw."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from pixelq.arrays import Array, compiled

DEATH_REWARD = -5.0


@dataclass(frozen=True)
class Artwork:
    backdrops: list[Array]  # RGB, each the size of the screen
    sprites: list[Array]  # RGBA


@dataclass(frozen=True)
class Game:
    """Each function works on a whole batch: `games` is an array of `state` records.

    A course is a tuple of integer arrays, each fixing the first draws of one kind.
    """

    screen: tuple[int, int]
    actions: tuple[str, str]
    state: np.dtype[Any]
    # Option name -> the (lowest, highest) value of each number in one of its entries.
    course_options: dict[str, list[tuple[int, int]]]
    start: Callable[..., None]  # (games, chosen, course)
    advance: Callable[..., None]  # (games, chosen, course, actions, points, dead)
    # A scene is rows of (picture, left, top): a backdrop, then sprites from back to front, then -1.
    scene: Callable[..., None]  # (games, scenes)
    scene_rows: int
    player_row: int
    features: Callable[..., None]  # (games, features)
    feature_count: int
    artwork: Callable[[bool], Artwork]  # (background)


@compiled
def uniform(game: Any) -> float:
    """SplitMix64. Each game owns its generator, so its course is the same in any batch."""
    game.random += np.uint64(0x9E3779B97F4A7C15)
    bits = game.random
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return float((bits ^ (bits >> np.uint64(31))) >> np.uint64(11)) / 2.0**53


@compiled
def whole_number(game: Any, lowest: int, highest: int) -> int:
    return lowest + int(uniform(game) * (highest - lowest + 1))


@compiled
def fixed_or(game: Any, course: tuple[Array, ...], kind: int, drawn: int) -> int:
    """The course's next number of this kind, or `drawn` once its list has run out."""
    used = game.course_used[kind]
    if used == len(course[kind]):
        return drawn
    game.course_used[kind] += 1
    return int(course[kind][used])


@compiled
def place(scene: Array, row: int, picture: int, left: int, top: int) -> None:
    scene[row, 0] = picture
    scene[row, 1] = left
    scene[row, 2] = top
