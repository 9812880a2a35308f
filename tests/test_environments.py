"""Outside environments: every kind of space, and the ways that they are stepped."""

import multiprocessing
import sys
from contextlib import closing
from dataclasses import replace
from functools import partial

import gymnasium
import numpy as np
import pytest
import toys
from gymnasium.envs.registration import WrapperSpec
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Text, Tuple

import pixelq
from pixelq import PixelqError
from pixelq.config.settings import EnvSettings, PictureSettings
from pixelq.envs.builtin import BuiltinEnvs
from pixelq.envs.outside import OutsideEnvs
from pixelq.envs.pictures import Pictures, is_picture
from pixelq.envs.sources import source_of
from pixelq.envs.spaces import Part
from pixelq.training import evaluation
from pixelq.training.plan import make_plan
from pixelq.training.session import open_session


def rgb(picture, alpha=False):
    return np.dstack([picture] * 3 + [np.full_like(picture, 255)] * alpha)


# The space's bounds, and how a grey uint8 picture is put into the form.
FORMS = {
    "one channel last": (0, 255, lambda p: p[..., None]),
    "one channel first": (0, 255, lambda p: p[None]),
    "rgb": (0, 255, rgb),
    "rgb first": (0, 255, lambda p: rgb(p).transpose(2, 0, 1)),
    "rgb by columns": (0, 255, lambda p: rgb(p).swapaxes(0, 1).copy().swapaxes(0, 1)),
    "rgba": (0, 255, lambda p: rgb(p, alpha=True)),
    "rgba first in 0..1": (0, 1, lambda p: rgb(p, alpha=True).transpose(2, 0, 1) / 255),
    "0..1": (0, 1, lambda p: np.float32(p / 255)),
    "0..255": (0, 255, np.float64),
    "-1..1": (-1, 1, lambda p: rgb(p) / 127.5 - 1),
    "0..1 declared 0..255": (0, 255, lambda p: p / 255),
    "0..255 declared 0..1": (0, 1, np.float32),
    "0..255 integers declared 0..1": (0, 1, rgb),
    "0..255 declared -1..1": (-1, 1, lambda p: np.float32(rgb(p))),
    "-1..1 declared 0..1": (0, 1, lambda p: rgb(p) / 127.5 - 1),
    "0..65535 declared 0..255": (0, 255, lambda p: np.uint16(p) * 257),
    "unbounded": (-np.inf, np.inf, lambda p: rgb(p) / 255),
    "int64": (0, 255, np.int64),
    "unbounded integers": (0, np.inf, lambda p: np.int64(p)[..., None]),
    "ready-made stack": (0, 255, lambda p: np.stack([rgb(0 * p), rgb(p)])),
}


def preprocessed(observation, low=0, high=255, **settings):
    space = Box(low, high, observation.shape, observation.dtype)
    assert is_picture(space, space.shape)
    return Pictures.of(
        Part(shape=space.shape), space, [observation], PictureSettings(size="auto", **settings)
    )(observation)


@pytest.mark.parametrize("shape", [(40, 40), (30, 100), (10, 12)])
@pytest.mark.parametrize("form", FORMS)
def test_a_picture_gives_the_same_frame_in_any_form(form, shape):
    picture = np.random.default_rng(0).integers(256, size=shape, dtype=np.uint8)
    low, high, convert = FORMS[form]
    assert np.array_equal(preprocessed(convert(picture), low, high), preprocessed(picture))


def test_the_same_picture_in_another_form_learns_the_same_weights(train):
    def weights(space, convert):
        make = partial(toys.Cue, space, lambda cue, _: convert(toys.lit_half(cue)))
        return train(make, 1500).network.head.weight

    plain = weights(Box(0, 255, (40, 40), np.uint8), np.asarray)
    assert weights(Box(0, 1, (3, 40, 40)), lambda p: np.float32([p / 255] * 3)).equal(plain)
    assert weights(MultiBinary((40, 40, 1)), lambda p: p[..., None] > 0).equal(plain)


@pytest.mark.parametrize("planes", [2, 3, 4, 10])
def test_boolean_planes_stay_apart(planes):
    board = np.random.default_rng(0).random((10, 10, planes)) < 0.5
    assert np.array_equal(preprocessed(board, 0, 1), board.transpose(2, 0, 1) * 255)


def test_colour_can_be_kept():
    picture = np.full((8, 8, 3), (200, 10, 30), np.uint8)
    assert preprocessed(picture, colour=True)[:, 0, 0].tolist() == [200, 10, 30]


def test_a_picture_that_outgrows_its_range_is_not_clipped_in_silence():
    pictures = Pictures.of(
        Part(shape=(8, 8)), Box(0, 1, (8, 8)), [np.zeros((8, 8))], PictureSettings()
    )
    with pytest.raises(PixelqError, match=r"from 0 to 1, got 200 to 200; picture\.white"):
        pictures(np.full((8, 8), 200.0))


@pytest.mark.parametrize(
    ("space", "show"),
    [
        (Discrete(2, start=-7), lambda cue, _: cue - 7),
        (MultiDiscrete([3, 2], start=[0, 5]), lambda cue, r: np.array([r.integers(3), cue + 5])),
        (MultiBinary(3), lambda cue, r: np.int8([r.integers(2), cue, 1])),
        (Box(-np.inf, np.inf, (2,)), lambda cue, r: np.array([1e-6 * cue, 1e6 * r.normal()])),
        (Box(-np.inf, np.inf, (2, 2)), lambda cue, _: np.array([[1e5 + cue, 3], [0, 0]])),
        (Box(0, 1, ()), lambda cue, _: float(cue)),
        (Tuple([Discrete(3), Box(0, 1)]), lambda cue, r: (r.integers(3), [cue])),
        (
            Dict(a=Box(0, 1), b=Dict(c=Discrete(2))),
            lambda cue, r: {"b": {"c": cue}, "a": r.random(1)},
        ),
    ],
    ids=range(8),
)
def test_features_of_every_kind_are_learned(train, space, show):
    agent = train(partial(toys.Cue, space, show), 2500)
    reloaded, random = pixelq.load(agent.path), np.random.default_rng(0)
    assert [reloaded.act(show(cue, random)) for cue in (0, 1, 1, 0)] == [0, 1, 1, 0]


def test_pixels_come_from_render(train):
    agent = train("toys:RenderedCue-v0", 3000, pixels=True)
    assert pixelq.evaluate(agent, episodes=20).mean_return == 1


@pytest.mark.parametrize(
    ("env", "options", "message"),
    [
        (type("Wild", (toys.Toy,), {"action_space": Box(-np.inf, 1)}), {}, "has no ends"),
        (partial(toys.Cue, Text(4)), {}, "cannot learn from a Text"),
        (toys.Bandit, {"pixels": True}, "rgb_array"),
        (toys.Bandit(), {}, "a function that makes an environment"),
        (lambda: None, {}, r"not a gymnasium\.Env"),
        ("nowhere:Game-v0", {}, "cannot import 'nowhere'"),
        ("CartPole-v1", {"env_args": {"gravty": 1}}, "gravty"),
        ("CartPole-v1", {"env_args": {"a": None}}, "env.args takes only"),
        (partial(toys.Bandit, ["x", "y"]), {}, "the reward must be one number"),
        (partial(toys.Cue, Box(0, 255, (9, 9)), lambda *_: np.zeros((9, 9))), {}, "picture.white"),
        (
            type("Old", (toys.Toy,), {"step": lambda *_: (0, 1, False)}),
            {},
            r"step\(\) must return",
        ),
        (type("Mute", (toys.Bandit,), {"observe": lambda _: None}), {}, "expected numbers"),
        (lambda only=toys.Bandit(): only, {}, "a new environment each time"),  # noqa: B008
        ("toys:Cue-v0", {"pixels": True}, "to be seen.*render_mode"),
        ("toys:Cue-v", {}, "nearest is 'toys:Cue-v0'"),
        ("toys:Corridoor", {}, "nearest is 'toys:Corridor'"),
        ("MiniGrid-Empty-5x5-v0", {}, "minigrid:MiniGrid-Empty-5x5-v0"),
        ("Unheard-v3", {}, "PACKAGE:Unheard-v3"),
        ("toys.py", {}, "toys:ID"),
        ("CartPole-v1", {"network__kind": "nature"}, "needs pictures"),
        ("CartPole-v1", {"picture__threshold": "binary"}, "need pictures"),
        (toys.PictureCue, {"picture__remove_background": True}, "built-in games"),
        (toys.PictureCue, {"network__kind": "nature", "picture__size": [20, 20]}, "at least 36"),
        (toys.PictureCue, {"encoder": lambda shape: toys.dense_encoder((5,))}, r"\(2, 40, 40\)"),
    ],
)
def test_refusals_name_the_cause_and_leave_nothing(train, tmp_path, env, options, message):
    with pytest.raises(PixelqError, match=message):
        train(env, **options)
    assert not list(tmp_path.iterdir())


def test_no_stored_transition_spans_a_reset():
    chosen = {"network": {"frames": 2, "two_returns": False}, "replay.n_step": 3}
    plan = make_plan(toys.Counting, "fast", [{"budget.steps": 600}, chosen])
    with open_session(plan, None) as session:
        for _ in session.trainer.run():
            pass
        replay = session.trainer.replay
    batch = replay.sample(0, 2000).batch
    now, later = (inputs.stacks[0].reshape(-1, 2, 3) for inputs in batch[:2])
    length, time = now[:, 1, 0], now[:, 1, 2]
    assert set(zip(length, time, strict=True)) == {(n, t) for n in (3, 5) for t in range(n)}
    assert (np.hstack([now, later])[..., :2] == now[:, :1, :2]).all()
    assert np.array_equal(later[:, 1, 2], np.minimum(time + 3, length))
    assert np.array_equal(batch.discounts == 0, later[:, 1, 2] == length)


def test_an_endless_environment_is_capped_and_says_so(cli):
    one_copy = "--set", "env.count=1", "--set", "learning.steps_per_update=1000"
    status, output, errors = cli(
        "train", "toys:Endless-v0", "--steps", 10_500, "--episodes", 1, *one_copy
    )
    assert status == 0
    assert "1 capped" in errors
    assert "1, of which 1 capped" in output
    assert "mean return      10,000 " in output


def test_a_picture_that_never_changes_is_reported_early(train):
    still = partial(toys.Cue, Box(0, 255, (40, 40), np.uint8), lambda *_: toys.lit_half(0))
    with pytest.warns(UserWarning, match="has not changed in 5.. steps"):
        train(still, 600)


@pytest.mark.parametrize(
    ("observation", "message"),
    [
        (np.zeros((84, 84)), r"\(40, 40\), got \(84, 84\)"),
        ((np.zeros((40, 40)), {}), "got tuple"),
        (np.full((40, 40), 0.5), "from 0 to 255, got 0 to 1"),
    ],
)
def test_act_says_what_it_expected_and_what_it_got(train, observation, message):
    with pytest.raises(PixelqError, match=message):
        train(toys.PictureCue, 100).act(observation)


def test_a_run_that_ends_in_its_warm_up_says_so(train):
    with pytest.warns(UserWarning, match="nothing was learned"):
        train("toys:Bandit-v0", 100, env_args={"rewards": (1, 2)})


def test_parallel_stepping_gives_the_same_agent_as_serial(train):
    serial, parallel = (
        train("CartPole-v1", 1500, env__count=3, env__stepping=stepping).network.head.weight
        for stepping in ("serial", "parallel")
    )
    assert serial.equal(parallel)


@pytest.mark.parametrize(
    ("pause", "waits", "cores", "where"),
    [
        (0, True, 2, ""),
        (2e-3, False, 1, ""),
        (2e-3, False, 2, "2 other"),
        (2e-3, True, 1, "4 other"),
    ],
)
def test_slow_games_get_a_process_a_core_and_waiting_ones_one_each(pause, waits, cores, where):
    plan = make_plan("toys:Faulty-v0", "fast", [{"env.args.pause": pause}])
    plan.source.trial = replace(plan.source.trial, step_seconds=pause, waits=waits and pause > 0)
    with closing(plan.source.open(plan.interface, 4, cores)) as envs:
        assert envs.whereabouts == (where and f" in {where} processes")


@pytest.mark.parametrize(
    ("game", "copies", "cores", "daemon", "where"),
    [
        ("CartPole-v1", 16, 8, False, " in 1 other process"),
        ("CartPole-v1", 16, 8, True, ""),
        ("CartPole-v1", 16, 1, False, ""),
        ("CartPole-v1", 10, 8, False, ""),
        ("toys:Faulty-v0", 16, 8, False, ""),
    ],
)
def test_many_quick_copies_step_beside_the_learner_if_they_can_share_nothing(
    monkeypatch, game, copies, cores, daemon, where
):
    monkeypatch.setattr(multiprocessing.current_process(), "daemon", daemon)
    plan = make_plan(game, "fast", [])
    plan.source.trial = replace(plan.source.trial, step_seconds=1e-5, waits=False)
    with closing(plan.source.open(plan.interface, copies, cores)) as envs:
        assert envs.whereabouts == where


def test_a_users_wrapper_keeps_a_quick_game_in_this_process(monkeypatch):
    wrapper = WrapperSpec("Mine", "gymnasium_of_mine:Mine", {})
    wrapped = replace(gymnasium.spec("CartPole-v1"), additional_wrappers=(wrapper,))
    monkeypatch.setitem(gymnasium.registry, "Wrapped-v0", wrapped)
    assert not source_of("Wrapped-v0", EnvSettings()).shares_nothing


def test_evaluation_does_not_favour_short_episodes(train):
    returns = pixelq.evaluate(train(toys.Counting, 100), episodes=40).returns
    assert sorted(returns) == [3] * 20 + [5] * 20


def test_evaluation_steps_no_copy_that_has_played_its_episodes(train, monkeypatch):
    agent, steps = train(toys.Counting, 100), []
    monkeypatch.setattr(
        toys.Counting, "outcome", lambda env, _: (steps.append(1) or 1, env.time == env.length)
    )
    before_playing, reset = [], OutsideEnvs.reset
    monkeypatch.setattr(
        OutsideEnvs, "reset", lambda *a: before_playing.append(len(steps)) or reset(*a)
    )
    returns = pixelq.evaluate(agent, episodes=40, baseline=False).returns
    assert len(steps) == before_playing[0] + sum(returns)


@pytest.mark.parametrize(
    ("env", "layer"),
    [
        ("pixelcopter", {}),
        ("pixelcopter", {"picture__threshold": "adaptive"}),
        ("CartPole-v1", {"env__stepping": "parallel", "env__count": 2}),
        ("Taxi-v4", {}),
    ],
)
def test_retiring_copies_changes_no_result(train, monkeypatch, env, layer):
    monkeypatch.setattr(evaluation, "RANDOM_SECONDS", 600)  # a busy machine would cut random play
    agent = train(env, 1000, **layer)
    retiring = pixelq.evaluate(agent, episodes=13)
    for kind in (BuiltinEnvs, OutsideEnvs):
        monkeypatch.delattr(kind, "retire")
    assert pixelq.evaluate(agent, episodes=13) == retiring


def test_evaluation_repeats_for_a_seed_and_takes_another_cap(train):
    agent = train("CartPole-v1", 100)
    assert (
        pixelq.evaluate(agent, seed=1) == pixelq.evaluate(agent, seed=1) != pixelq.evaluate(agent)
    )
    assert pixelq.evaluate(agent, episodes=7, max_steps=3).returns == [3] * 7


@pytest.mark.parametrize("env", [toys.PictureCue, toys.Cue])
def test_a_users_encoder_is_trained_and_must_be_given_again(train, env):
    agent = train(env, 3000, encoder=toys.dense_encoder)
    reloaded = pixelq.load(agent.path, encoder=toys.dense_encoder)
    assert pixelq.evaluate(reloaded, env, episodes=20).mean_return == 1
    with pytest.raises(PixelqError, match="pass encoder="):
        pixelq.load(agent.path)


@pytest.mark.skipif(sys.platform != "linux", reason="only there are workers forked")
def test_on_linux_a_game_that_cannot_be_pickled_steps_in_other_processes(train):
    lock = multiprocessing.Lock()  # which also fixes Python's start method
    agent = train(lambda: lock and toys.Cue(), 600, env__stepping="parallel")
    assert agent.description.steps >= 600
