"""Games on a grid are seen cell by cell, and other pictures are shifted in replay."""

import json
from functools import partial

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from snake import Snake

import pixelq
from pixelq.envs.lattice import lattice_of
from pixelq.replay.buffer import History
from pixelq.replay.layout import Layout, StreamLayout
from pixelq.runs.folder import RunFolder
from pixelq.steps import Choice, Step
from pixelq.training.plan import make_plan


class Chase:
    """A square is paid for reaching a disc, on a chequered board under a bar that counts steps."""

    actions = ("up", "down", "left", "right")
    MOVES = np.array([(-1, 0), (1, 0), (0, -1), (0, 1)])

    def __init__(self, cells=(9, 14), side=(10, 10), bar=13, stride=None):
        self.cells, self.side, self.bar = np.array(cells), np.array(side), bar
        self.stride = np.array(stride or side)

    def reset(self):
        self.player, self.disc, self.steps = self.anywhere(), self.anywhere(), 0

    def anywhere(self):
        return np.random.randint((self.cells - 1) * self.side // self.stride + 1) * self.stride

    def step(self, action):
        moved = self.player + self.MOVES[action] * self.stride
        self.player, self.steps = moved.clip(0, (self.cells - 1) * self.side), self.steps + 1
        reached = bool((self.player == self.disc).all())
        return float(reached), reached or self.steps == 25

    def draw(self):
        board = np.kron(np.indices(self.cells).sum(0) % 2 * 9, np.ones(self.side, np.uint8))
        board = np.repeat(board[..., None], 3, 2).astype(np.uint8)
        offsets = (np.indices(self.side).T + 0.5) / self.side - 0.5
        disc, player = (
            board[y : y + self.side[0], x : x + self.side[1]] for y, x in (self.disc, self.player)
        )
        disc[(offsets**2).sum(-1).T < 0.16] = 230, 40, 40
        player[:-1, :-1] = 40, 200, 90
        bar = np.full((self.bar, board.shape[1], 3), 70, np.uint8)
        bar[2:5, : self.steps] = 255
        return np.vstack([bar, board])


def films(game, frames=48):
    np.random.seed(0)
    for _ in range(frames // 4):
        game.reset()
        for action in np.random.randint(4, size=4):
            game.step(action)
            yield game.draw()


@given(
    cells=st.tuples(st.integers(4, 25), st.integers(4, 25)),
    side=st.tuples(st.integers(5, 17), st.integers(5, 17)),
    bar=st.integers(0, 30),
)
@settings(max_examples=25, deadline=None, derandomize=True)
def test_the_grid_is_found_whatever_its_cells_and_its_offset(cells, side, bar):
    found = lattice_of(np.stack([*films(Chase(cells, side, bar))]))
    assert found.periods == side
    # The square leaves a line of its cell empty, which may be counted with the next cell.
    assert (found.margins[0] + bar) % side[0] in (0, 1)
    assert found.cells[0] * side[0] == cells[0] * side[0] + bar + sum(found.margins[:2])
    assert (found.cells[1], found.margins[2:]) == (cells[1], (0, 0))


def test_no_grid_is_found_in_smooth_motion_noise_or_stillness():
    noise = np.random.default_rng(0).integers(2, size=(20, 60, 60, 1))
    smooth = np.stack([*films(Chase(stride=(1, 1)))])
    assert [lattice_of(one) for one in (smooth, noise, noise * 0, noise[:1])] == [None] * 4


def plan_for(game, **chosen):
    layer = {key.replace("__", "."): value for key, value in chosen.items()}
    return make_plan(game, "fast", [{"budget.steps": 40_000}, layer])


def test_a_thing_looks_the_same_in_each_cell():
    game, pictures = Chase(), plan_for(Chase).interface.pictures
    assert pictures.summary == "picture 44x56 (11x14 cells) in colour"
    game.reset()
    game.disc, tiles = np.array([80, 130]), []
    for row, column in (0, 0), (3, 5), (8, 12):
        game.player = np.array([row, column]) * 10
        tiles.append(pictures(game.draw()).reshape(3, 11, 4, 14, 4)[:, row + 2, :, column])
    assert tiles[0][1, 0, 0] == 200
    assert np.array_equal(tiles[0], tiles[1]) and np.array_equal(tiles[0], tiles[2])


@pytest.mark.parametrize(
    "chosen", [{"picture__cells": False}, {"network__kind": "nature"}, {"picture__size": [32, 32]}]
)
def test_cells_give_way_to_what_the_user_sets(chosen):
    assert plan_for(Snake).interface.pictures.cell == 4
    assert plan_for(Snake, **chosen).interface.pictures.cell == 0


def test_an_agent_keeps_its_cells_in_a_new_run():
    game = partial(Chase, cells=(7, 7))
    agent = pixelq.train(game, steps=1500, settings={"learning.steps_per_update": 96})
    assert agent.description.interface.pictures.margins == (7, 0, 0, 0)
    later = pixelq.train(game, steps=60, start_from=agent, out="later")
    assert later.description.interface == agent.description.interface
    for path in [*RunFolder(later.path.parent).checkpoints(), later.path]:  # as after an early kill
        path.unlink()
    assert pixelq.resume("later", env=game).description.interface == agent.description.interface


def test_the_same_game_at_twice_the_size_gives_the_same_pictures():
    game, interface = Chase(), plan_for(Chase).interface
    doubled = lambda picture: picture.repeat(2, 0).repeat(2, 1)  # noqa: E731
    larger = type("Larger", (Chase,), {"draw": lambda self: doubled(Chase.draw(self))})
    refitted = plan_for(larger).source.serving(interface).pictures
    game.reset()
    difference = refitted(doubled(game.draw())) - interface.pictures(game.draw()).astype(int)
    assert abs(difference).max() <= 1


def test_a_cell_of_a_large_grid_still_shows_a_shape():
    pictures = plan_for(partial(Chase, cells=(30, 38), side=(6, 6), bar=0)).interface.pictures
    assert (pictures.size, pictures.cell) == ((60, 76), 2)


def test_cells_that_do_not_fit_the_size_are_refused():
    stored = json.loads(plan_for(Snake).interface.model_dump_json())
    stored["streams"][0]["cell"] = 5
    with pytest.raises(pixelq.PixelqError, match="whole cells"):
        pixelq.envs.interface.Interface.checked(stored)


@given(st.sampled_from([1, 4]), st.sampled_from([1, 3]), st.integers(1, 3), st.integers(0, 99))
@settings(max_examples=30, deadline=None, derandomize=True)
def test_a_shifted_stack_is_the_stack_of_the_shifted_frames(tile, planes, depth, seed):
    random, stream = (
        np.random.default_rng(seed),
        StreamLayout("pictures", (planes, 8, 12), (), tile),
    )
    films = random.integers(256, size=(depth, 5, planes, 8, 12), dtype=np.uint8)
    moves = random.integers(-13, 14, (5, 2)) // random.integers(1, 6)

    def stacks(films, moves):
        history = History(Layout((stream,), depth, 0, (2,)), depth, 5)
        for age, frames in enumerate(films):
            step = Step.opening((frames,))._replace(first=np.full(5, age == 0))
            history.add(step, Choice(np.zeros((5, 1), int), None, None))
        return history.inputs(history.slots(), moves=moves).stacks[0]

    moved = films.copy()
    for copy, (down, right) in enumerate(moves):
        ys, xs = (np.arange(8) - down).clip(0, 7), (np.arange(12) - right).clip(0, 11)
        moved[:, copy] = films[:, copy][..., ys[:, None], xs]
    assert np.array_equal(stacks(films, moves), stacks(moved, None))


def test_pictures_are_shifted_only_where_steps_are_replayed_often_and_there_is_no_grid():
    smooth = partial(Chase, cells=(4, 5), side=(20, 20), stride=(1, 1))
    tiny = plan_for(partial(Chase, cells=(20, 20), bar=0, stride=(1, 1))).settings
    assert (tiny.replay.shift, tiny.network.frames) == ((0, 0), 3)
    assert plan_for(smooth).settings.replay.shift == (2, 2)
    assert (
        plan_for("flappy").settings.replay.shift[1]
        == 0
        < plan_for("flappy").settings.replay.shift[0]
    )
    assert plan_for(smooth, learning__steps_per_update=96).settings.replay.shift == (0, 0)
    assert plan_for(Snake).settings.replay.shift == (0, 0)
    assert "replay.shift" in plan_for(Snake, replay__shift=[1, 1]).idle
