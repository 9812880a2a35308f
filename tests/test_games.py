import json
from pathlib import Path

import cv2
import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

from pixelq import PixelqError
from pixelq.games import GAME_IDS
from pixelq.games.batch import GameBatch

RECORDED = [
    pytest.param(game, json.loads(line), id=f"{game}-{number}")
    for game in GAME_IDS
    for number, line in enumerate(
        (Path(__file__).parent / "data" / f"{game}.jsonl").read_text().splitlines()
    )
]
each_game = pytest.mark.parametrize("game", GAME_IDS)


def make(game, **arguments):
    return gymnasium.make(f"pixelq:{GAME_IDS[game]}", **arguments)


def played(game, count, steps, background=True):
    """A batch in assorted positions, kept alive long enough to meet obstacles."""
    batch = GameBatch(game, count, 10_000, background)
    random = np.random.default_rng(0)
    batch.reset(random)
    height = random.uniform(0.3, 0.6, count) * (400 if game == "flappy" else 48)
    for _ in range(steps):
        y, velocity = batch.features()[:, :2].T
        batch.step(((y > height) & (velocity > 0)).astype(np.int64))
    return batch


@pytest.mark.parametrize(("game", "episode"), RECORDED)
def test_recorded_episodes_replay_exactly(game, episode):
    env = make(game, observation="features")
    env.reset(options={k: episode[k] for k in ("gaps", "blocks", "columns") if k in episode})
    heights, rewards, ended = zip(
        *((o[0], r, end) for o, r, end, _, _ in map(env.step, episode["actions"])), strict=True
    )
    assert heights == pytest.approx(episode["y"], abs=1e-5)
    assert list(rewards) == episode["rewards"]
    assert list(ended) == [False] * (len(ended) - 1) + [episode["terminated"]]


@each_game
@pytest.mark.parametrize("observation", ["pixels", "features"])
def test_passes_check_env(game, observation):
    check_env(make(game, observation=observation, render_mode="rgb_array").unwrapped)


@pytest.mark.parametrize(
    ("game", "shape"), [("flappy", (512, 288, 3)), ("pixelcopter", (48, 48, 3))]
)
def test_frames_are_full_rgb_by_default(game, shape):
    frame, _ = make(game).reset(seed=0)
    assert (frame.shape, frame.dtype) == (shape, np.uint8)


@each_game
def test_vector_env_plays_like_the_single_one(game):
    single = make(game)
    vector = gymnasium.make_vec(f"pixelq:{GAME_IDS[game]}", num_envs=3)
    assert np.array_equal(single.reset(seed=5)[0], vector.reset(seed=5)[0][0])
    ended = False
    while not ended:
        frame, reward, ended, _, _ = single.step(0)
        frames, rewards, terminated, _, _ = vector.step(np.array([0, 1, 0]))
        assert np.array_equal(frame, frames[0])
        assert (reward, ended) == (rewards[0], terminated[0])
    _, rewards, terminated, _, info = vector.step(np.zeros(3, int))
    assert (rewards[0], terminated[0], info["score"][0]) == (0, False, 0)


def test_episodes_are_truncated_at_the_limit():
    vector = gymnasium.make_vec(GAME_IDS["flappy"], num_envs=1, max_episode_steps=5)
    vector.reset(seed=0)
    assert [vector.step([0])[3][0] for _ in range(12)] == ([False] * 4 + [True, False]) * 2
    assert make("flappy").spec.max_episode_steps == 10_000


@pytest.mark.parametrize(("climb_chance", "published"), [(0.5, -4.8), (0, -2.6)])
def test_pixelcopter_matches_the_known_mean_returns(climb_chance, published):
    batch, random = GameBatch("pixelcopter", 2000, 10_000, True), np.random.default_rng(1)
    batch.reset(random)
    returns, playing = np.zeros(2000), np.ones(2000, bool)
    while playing.any():
        rewards, dead, _ = batch.step((random.random(2000) < climb_chance).astype(np.int64))
        returns += rewards * playing
        playing &= ~dead
    assert returns.mean() == pytest.approx(published, abs=0.25)


def test_flappy_gaps_cover_their_whole_range():
    batch = played("flappy", 4000, 0)
    assert set(batch.features()[:, 4] + 256) == set(range(25, 193))


@pytest.mark.parametrize(
    ("game", "size", "background"),
    [
        ("flappy", (64, 36), True),
        ("flappy", (64, 32), True),
        ("flappy", (80, 80), False),
        ("pixelcopter", (48, 48), True),
        ("pixelcopter", (24, 32), True),
    ],
)
def test_drawing_straight_agrees_with_shrinking_the_full_frame(game, size, background):
    batch = played(game, 40, 75, background)
    shrunk = [
        cv2.resize(cv2.cvtColor(f, cv2.COLOR_RGB2GRAY), size[::-1], interpolation=cv2.INTER_AREA)
        for f in batch.draw()
    ]
    error = np.abs(batch.draw(size, colour=False).astype(int) - shrunk)
    if size == (24, 32):  # neighbouring columns share pixels here
        assert error.mean() < 6
    else:
        assert error.mean() < 0.3
        assert (error > 8).mean() < 0.004


def test_at_the_default_size_only_a_bird_touching_a_pipe_is_drawn_differently():
    for steps in (60, 71, 82, 133):
        batch = played("flappy", 40, steps)
        greys = (cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY) for frame in batch.draw())
        shrunk = [cv2.resize(grey, (36, 64), interpolation=cv2.INTER_AREA) for grey in greys]
        error = np.abs(batch.draw((64, 36), colour=False).astype(int) - shrunk)
        assert np.delete(error, np.s_[7:12], axis=2).max() <= 3
        assert (error > 3).sum() < len(error)  # under one pixel a frame, crashes included


def test_pixelcopter_is_drawn_where_the_rules_say():
    frame, _ = make("pixelcopter").reset(options={"blocks": [[48, 20]], "columns": [20] * 48})
    expected = np.zeros((48, 48, 3), np.uint8)
    expected[:8] = expected[34:] = expected[16:25, 46:] = (120, 240, 80)
    expected[23:25, 15:17] = 255
    assert np.array_equal(frame, expected)


def test_flappy_without_background_has_a_black_sky():
    frame, _ = make("flappy", background=False).reset(seed=0)
    assert not frame[:250].any()
    assert frame[256:280, 57:91].any()


@pytest.mark.parametrize(
    ("options", "message"),
    [({"gap": [30]}, "'gaps'"), ({"gaps": [500]}, "25 to 192"), ({"gaps": "x"}, "25 to 192")],
)
def test_bad_courses_are_refused(options, message):
    with pytest.raises(PixelqError, match=message):
        make("flappy").reset(options=options)


def test_bad_actions_are_refused():
    env = make("flappy")
    env.reset()
    with pytest.raises(PixelqError, match="0 or 1"):
        env.step(2)
