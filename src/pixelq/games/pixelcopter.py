"""The rules and the scene of Pixelcopter, frame for frame as in PyGame Learning Environment."""

from typing import Any

import numpy as np

from pixelq.arrays import Array, compiled
from pixelq.games.game import Artwork, Game, fixed_or, place, uniform, whole_number

SIZE = 48
COPTER_X = 16
SPEED = 0.0004 * 48 * (1000 / 30)  # a hair over 0.64, and positions land on the thresholds
RUN = 48
FEWEST_COLUMNS = 13
BLOCK_X, BLOCK_Y = (48, 71), (12, 35)
COPTER, BLOCK, COLUMN = 0, 1, 2
COLUMN_DEPTH = 20  # of the rock above and below the tunnel: enough to reach the screen's edge
SCENE_ROWS = 5 + 2 * FEWEST_COLUMNS + 2

STATE = np.dtype(
    [
        ("random", np.uint64),
        ("course_used", np.int64, (2,)),
        ("y", np.float64),
        ("velocity", np.float64),
        ("blocks", np.int64),
        ("block", np.float64, (2, 2)),  # x, y
        ("columns", np.int64),
        ("column", np.float64, (FEWEST_COLUMNS + RUN, 2)),  # x, the tunnel's centre line
    ]
)
Course = tuple[Array, Array]


@compiled
def _add_block(game: Any, course: Course) -> None:
    block = game.block[game.blocks]
    block[0] = fixed_or(game, course, 0, whole_number(game, BLOCK_X[0], BLOCK_X[1]))
    block[1] = fixed_or(game, course, 0, whole_number(game, BLOCK_Y[0], BLOCK_Y[1]))
    game.blocks += 1


@compiled
def _add_run(game: Any, course: Course, first_x: int) -> None:
    frequency = 4.5 / 48 + 0.02 * uniform(game) - 0.01
    for x in range(first_x, first_x + 4 * RUN, 4):
        centre = int(24 + 6 * np.sin(frequency * x + 0.5 * uniform(game)))
        game.column[game.columns, 0] = x
        game.column[game.columns, 1] = fixed_or(game, course, 1, centre)
        game.columns += 1


@compiled
def _scroll(things: Array, count: int) -> int:
    """Move things left and drop those that are gone. Returns how many remain."""
    kept = 0
    for thing in range(count):
        x = things[thing, 0] - SPEED
        if x > -4:
            things[kept, 0], things[kept, 1] = x, things[thing, 1]
            kept += 1
    return kept


@compiled
def start(games: Array, chosen: Array, course: Course) -> None:
    for index in range(len(games)):
        if not chosen[index]:
            continue
        game = games[index]
        game.y, game.velocity = 24.0, 0.0
        game.blocks = game.columns = 0
        _add_block(game, course)
        _add_run(game, course, 2)


@compiled
def _crashed(game: Any) -> bool:
    y = game.y
    for block in range(game.blocks):
        x, centre = game.block[block, 0], game.block[block, 1]
        if 13.5 <= x < 18.5 and centre - 4.5 <= y < centre + 5.5:
            return True
    for column in range(game.columns):
        x, centre = game.column[column, 0], game.column[column, 1]
        if 13.5 <= x < 18.5 and not centre - 9.6 < y < centre + 12:
            return True
    return not 6 <= y <= 42


@compiled
def advance(
    games: Array, chosen: Array, course: Course, actions: Array, points: Array, dead: Array
) -> None:
    for index in range(len(games)):
        if not chosen[index]:
            continue
        game = games[index]
        game.velocity = 0.99 * (game.velocity + (-0.56 if actions[index] == 1 else 0.0576))
        game.y += game.velocity

        blocks_before, columns_before = game.blocks, game.columns
        game.blocks = _scroll(game.block, game.blocks)
        game.columns = _scroll(game.column, game.columns)
        dead[index] = _crashed(game)
        points[index] += columns_before - game.columns
        if blocks_before == 1 and game.block[0, 0] <= COPTER_X:
            points[index] += 1
            _add_block(game, course)
        if game.columns <= FEWEST_COLUMNS:
            _add_run(game, course, 50)


@compiled
def _nearest_pixel(position: float) -> int:
    return int(np.floor(position + 0.5))


@compiled
def scene(games: Array, scenes: Array) -> None:
    for index in range(len(games)):
        game, rows = games[index], scenes[index]
        place(rows, 0, 0, 0, 0)
        place(rows, 1, COPTER, COPTER_X - 1, _nearest_pixel(game.y) - 1)
        row = 2
        for block in range(game.blocks):
            x, y = game.block[block, 0], game.block[block, 1]
            place(rows, row, BLOCK, _nearest_pixel(x) - 2, int(y) - 4)
            row += 1
        for column in range(game.columns):
            left, centre = _nearest_pixel(game.column[column, 0]) - 2, game.column[column, 1]
            if left < SIZE:
                place(rows, row, COLUMN, left, int(centre) - 12 - COLUMN_DEPTH)
                row += 1
        rows[row, 0] = -1


@compiled
def features(games: Array, values: Array) -> None:
    for index in range(len(games)):
        game, row = games[index], values[index]
        row[0], row[1] = game.y, game.velocity
        block = 0 if game.block[0, 0] >= 13.5 else game.blocks - 1
        row[2], row[3] = game.block[block, 0] - COPTER_X, game.block[block, 1] - game.y
        column = 0
        while game.column[column, 0] < 13.5:
            column += 1
        for ahead in range(3):
            row[4 + ahead] = game.column[column + 2 * ahead, 1] - game.y


def artwork(background: bool) -> Artwork:
    """The background is black with or without `background`."""
    rock = (120, 240, 80, 255)
    column = np.full((2 * COLUMN_DEPTH + 26, 4, 4), rock, np.uint8)
    column[COLUMN_DEPTH:-COLUMN_DEPTH] = 0
    return Artwork(
        backdrops=[np.zeros((SIZE, SIZE, 3), np.uint8)],
        sprites=[np.full((2, 2, 4), 255, np.uint8), np.full((9, 4, 4), rock, np.uint8), column],
    )


GAME = Game(
    screen=(SIZE, SIZE),
    actions=("fall", "climb"),
    state=STATE,
    course_options={"blocks": [BLOCK_X, BLOCK_Y], "columns": [(18, 30)]},
    start=start,
    advance=advance,
    scene=scene,
    scene_rows=SCENE_ROWS,
    player_row=1,
    features=features,
    feature_count=7,
    artwork=artwork,
)
