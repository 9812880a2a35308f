"""The rules and the scene of Flappy Bird, frame for frame as in PyGame Learning Environment."""

from typing import Any

import numpy as np

from pixelq.arrays import Array, compiled
from pixelq.games import flappy_art as art
from pixelq.games.game import Game, fixed_or, place, whole_number

BIRD_X = 57
OPENING = 100
LOWEST_GAP, HIGHEST_GAP = 25, 192
SPEED = 4
PIPES = 3
BIRD_ROW = 8


STATE = np.dtype(
    [
        ("random", np.uint64),
        ("course_used", np.int64, (1,)),
        ("frame", np.int64),
        ("y", np.int64),
        ("velocity", np.int64),
        ("just_flapped", np.int64),
        ("pipe_x", np.float64, (PIPES,)),
        ("gap", np.int64, (PIPES,)),
        ("backdrop", np.int64),
        ("bird_colour", np.int64),
        ("pipe_colour", np.int64),
    ]
)


@compiled
def _put_pipe(game: Any, course: tuple[Array], pipe: int, x: float) -> None:
    game.pipe_x[pipe] = x
    game.gap[pipe] = fixed_or(game, course, 0, whole_number(game, LOWEST_GAP, HIGHEST_GAP))


@compiled
def start(games: Array, chosen: Array, course: tuple[Array]) -> None:
    for index in range(len(games)):
        if not chosen[index]:
            continue
        game = games[index]
        game.frame = game.velocity = game.just_flapped = 0
        game.y = 256
        game.backdrop = whole_number(game, 0, 1)
        game.bird_colour = whole_number(game, 0, 2)
        game.pipe_colour = whole_number(game, 0, 1)
        for pipe in range(PIPES):
            _put_pipe(game, course, pipe, 340.0 + 144 * pipe)


@compiled
def advance(
    games: Array, chosen: Array, course: tuple[Array], actions: Array, points: Array, dead: Array
) -> None:
    for index in range(len(games)):
        if not chosen[index]:
            continue
        game = games[index]
        dead[index] = game.y <= 0 or game.y >= 381
        for pipe in range(PIPES):
            x, gap = game.pipe_x[pipe], game.gap[pipe]
            if 31 < x < 100 and not gap < game.y <= gap + 76:
                dead[index] = True
            if 79 < x <= 83:
                points[index] += 1
            if x < -52:
                _put_pipe(game, course, pipe, 397.6)
            game.pipe_x[pipe] -= SPEED

        pressed = actions[index] == 1 or game.frame == 0
        if game.just_flapped:
            game.just_flapped = 0
            if pressed:
                game.velocity = 0
        elif pressed:
            game.just_flapped = 1
            game.velocity = -8
        else:
            game.velocity = min(game.velocity + 1, 10)
        game.y += game.velocity
        game.frame += 1


@compiled
def scene(games: Array, scenes: Array) -> None:
    for index in range(len(games)):
        game, rows = games[index], scenes[index]
        place(rows, 0, game.backdrop, 0, 0)
        upper = art.FIRST_PIPE + 2 * game.pipe_colour
        for pipe in range(PIPES):
            left = int(np.floor(game.pipe_x[pipe] + 0.5)) - 26
            place(rows, 1 + 2 * pipe, upper, left, game.gap[pipe] - art.PIPE_HEIGHT)
            place(rows, 2 + 2 * pipe, upper + 1, left, game.gap[pipe] + OPENING)
        place(rows, 7, art.GROUND, -(game.frame * SPEED % art.GROUND_PERIOD), art.GROUND_Y)
        wing = abs(game.frame // 3 % 4 - 2)
        place(rows, BIRD_ROW, art.FIRST_BIRD + 3 * game.bird_colour + wing, BIRD_X, game.y)


@compiled
def features(games: Array, values: Array) -> None:
    for index in range(len(games)):
        game, row = games[index], values[index]
        row[0], row[1], row[2] = game.y, game.velocity, game.just_flapped
        nearest, nearest_x = 0, np.inf
        for pipe in range(PIPES):
            if 31 < game.pipe_x[pipe] < nearest_x:
                nearest, nearest_x = pipe, game.pipe_x[pipe]
        for ahead in range(2):
            pipe = (nearest + ahead) % PIPES
            row[3 + 2 * ahead] = game.pipe_x[pipe] - BIRD_X
            row[4 + 2 * ahead] = game.gap[pipe] - game.y


GAME = Game(
    screen=(art.HEIGHT, art.WIDTH),
    actions=("fall", "flap"),
    state=STATE,
    course_options={"gaps": [(LOWEST_GAP, HIGHEST_GAP)]},
    start=start,
    advance=advance,
    scene=scene,
    scene_rows=BIRD_ROW + 1,
    player_row=BIRD_ROW,
    features=features,
    feature_count=7,
    artwork=art.artwork,
)
