"""Atari: one protocol, whichever way a game is run."""

import itertools
import sys
from importlib import import_module

import gymnasium
import numpy as np
import pytest

import pixelq
from pixelq import PixelqError
from pixelq.envs import atari, atari_protocol
from pixelq.steps import Step
from pixelq.training.plan import make_plan
from pixelq.viewing.playback import Playback

COPY_BY_COPY = {"env.args.mode": 0, "env.stepping": "serial"}
both_ways = pytest.mark.parametrize("way", [{}, COPY_BY_COPY], ids=["vector", "copy by copy"])


def atari_steps(env_id, count=1, **layer):
    plan = make_plan(env_id, "fast", [{"replay.capacity": 5000} | layer])
    envs, random = plan.source.open(plan.interface, count, cores=1), np.random.default_rng(0)
    yield envs.reset(0)
    while True:
        envs.send(random.integers(plan.interface.actions.choices[0], size=(count, 1)))
        yield envs.receive()


@both_ways
def test_atari_scores_are_unclipped_and_per_game(way):
    steps = list(
        itertools.takewhile(lambda s: not s.terminated, atari_steps("ALE/MsPacman-v5", **way))
    )
    assert sum(step.life_lost[0] for step in steps[1:]) >= 2
    assert sum(step.first[0] for step in steps) == 1
    assert max(step.rewards[0] for step in steps) >= 10


@both_ways
def test_a_stuck_atari_game_is_cut_and_starts_again_alone(monkeypatch, way):
    def play():
        plan = make_plan("ALE/Breakout-v5", "fast", [{"replay.capacity": 5000}, way])
        envs, random = plan.source.open(plan.interface, 2, cores=1), np.random.default_rng(3)
        steps = [envs.reset(0)]
        for time in range(400):
            # The first copy loses a life and never serves again; the second plays.
            envs.send(np.array([[time < 5], [random.integers(4)]], np.int64))
            steps.append(envs.receive())
        return Step(
            *map(np.array, zip(*((*step.frames, *step[1:5]) for step in steps), strict=True))
        )

    patient = play()
    for module in (atari, atari_protocol):
        monkeypatch.setattr(module, "STUCK_FRAMES", 4 * 190)
    cut = play()
    assert np.flatnonzero(cut.truncated[:, 0]).tolist() == [190, 381]
    assert np.flatnonzero(cut.first[:, 0]).tolist() == [0, 191, 382]
    lives_shown = cut.frames[:, 0, 0, :5]
    assert (lives_shown[191] == lives_shown[0]).all()
    assert (lives_shown[190] != lives_shown[0]).any()
    assert (cut.frames[:, 1] == patient.frames[:, 1]).all()
    assert (cut.rewards[:, 1] == patient.rewards[:, 1]).all()


@pytest.mark.parametrize(
    ("env_id", "layer", "sticky"),
    [
        ("ALE/Pong-v5", {}, 0.25),
        ("ALE/Pong-v5", {"env.args.repeat_action_probability": 0}, 0),
        ("PongNoFrameskip-v4", {}, 0),
    ],
)
def test_atari_honours_sticky_actions(monkeypatch, env_id, layer, sticky):
    ale_py, given = import_module("ale_py"), {}
    real = ale_py.ALEVectorInterface
    monkeypatch.setattr(ale_py, "ALEVectorInterface", lambda **kw: given.update(kw) or real(**kw))
    next(atari_steps(env_id, **layer))
    assert (given["repeat_action_probability"], given["frame_skip"]) == (sticky, 4)


@pytest.mark.parametrize("colour", [False, True])
@pytest.mark.parametrize("game", ["Pong", "Asteroids", "AirRaid", "YarsRevenge"])
def test_training_sees_what_act_sees_of_a_wrapped_game(train, game, colour):
    env_id, steady = f"ALE/{game}-v5", {"repeat_action_probability": 0}
    agent = train(env_id, 2, env_args=steady, env__count=1, picture__colour=colour)
    plan = make_plan(env_id, "fast", [{"env.args": steady, "picture.colour": colour}], here=False)
    envs = plan.source.open(plan.interface, 1, cores=1)
    envs.reset(0)
    for _ in range(40):
        envs.send(np.zeros((1, 1), np.int64))
        seen = envs.receive().frames[0][0].astype(int)

    env, gaps = agent.wrap(gymnasium.make(env_id, **steady)), []
    for idle_frames in range(4):  # with the steps below, every number that a start can have
        env.reset(seed=0)
        for _ in range(idle_frames):
            env.unwrapped.ale.act(0)
        gaps += [abs(agent.preprocess(env.step(0)[0]) - seen).max() for _ in range(48)]
    assert min(gaps) <= 2


def rocks_in(frame):
    """Lit pixels between the score and the ship."""
    return np.count_nonzero(frame[len(frame) // 8 : 3 * len(frame) // 8] > 20)


@pytest.mark.parametrize(
    ("env_id", "layer"),
    [
        ("ALE/Asteroids-v5", {}),
        ("ALE/Asteroids-v5", {"env.args.difficulty": 0, "env.stepping": "serial"}),
        ("AsteroidsNoFrameskip-v4", {}),
        ("Asteroids-v4", {"env.stepping": "serial"}),
    ],
)
def test_the_rocks_are_seen_in_every_frame(env_id, layer):
    steps = list(itertools.islice(atari_steps(env_id, count=4, **layer), 10, 30))
    assert all(rocks_in(frame[0]) for step in steps for frame in step.frames[0])


def test_the_rocks_are_seen_in_a_video_and_through_act(train, monkeypatch):
    agent = train("AsteroidsNoFrameskip-v4", 2, env__count=1)
    moments = list(Playback(agent, None, None, 30, seed=0).episode())[10:]
    assert all(rocks_in(moment.picture) and rocks_in(moment.seen) for moment in moments)

    seen, see = [], agent._actor.see
    monkeypatch.setattr(agent._actor, "see", lambda step: see(step) or seen.append(step.frames[0]))
    env = agent.wrap(gymnasium.make("AsteroidsNoFrameskip-v4"))
    observation, _ = env.reset(seed=0)
    for _ in range(120):
        observation, *_ = env.step(agent.act(observation))
    assert len(seen) == 30
    assert all(rocks_in(frames[0, 0]) for frames in seen[10:])


def test_an_unwrapped_game_is_played_and_pointed_out(train):
    agent = train("ALE/Pong-v5", 2, env__count=1)
    with pytest.warns(UserWarning, match=r"agent\.wrap"):
        assert 0 <= agent.act(gymnasium.make("ALE/Pong-v5").reset()[0]) < 6


@pytest.mark.parametrize(
    ("env_id", "arguments"),
    [
        ("ALE/Freeway-v5", {}),
        ("ALE/Freeway-v5", {"mode": 0}),
        ("FreewayNoFrameskip-v4", {"mode": 0}),
    ],
)
def test_every_id_starts_after_its_own_number_of_idle_frames(env_id, arguments):
    steps = atari_steps(env_id, count=6, **{"env.args": arguments, "env.stepping": "serial"})
    assert len({frame.tobytes() for frame in next(steps).frames[0]}) > 3


def test_atari_trains_and_evaluates(train):
    agent = train("PongNoFrameskip-v4", 1000, env__count=4)
    assert pixelq.evaluate(agent, episodes=2, max_steps=30).capped == 2
    assert agent.description.interface.action_repeat == 4


@pytest.mark.parametrize(("bins", "rewards"), [(0, "scaled"), (51, "sign")])
def test_a_starting_agent_keeps_its_kind_of_rewards(train, bins, rewards):
    start = train("ALE/Pong-v5", 10, env__count=1, network__bins=bins, learning__rewards=rewards)
    plan = make_plan("ALE/Pong-v5", "fast", [{"replay.capacity": 5000}], start=start)
    assert (plan.settings.network.bins, plan.settings.learning.rewards) == (bins, rewards)


def test_a_missing_atari_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "ale_py", None)
    monkeypatch.setattr(gymnasium, "registry", {})
    with pytest.raises(PixelqError, match=r'pip install "\.\[atari\]"'):
        pixelq.train("ALE/Pong-v5")
