"""Where a game creeps, each action is held for several of its steps."""

from contextlib import closing
from functools import partial, reduce
from pathlib import Path

import gymnasium
import numpy as np
import pytest
import toys
from hypothesis import given, settings
from hypothesis import strategies as st

import pixelq
from pixelq import PixelqError
from pixelq.envs.game import Game
from pixelq.envs.motion import pixels_a_step
from pixelq.envs.shrinking import resized
from pixelq.runs.folder import RunFolder
from pixelq.studies.design import Design
from pixelq.studies.jobs import plan_jobs
from pixelq.training.plan import make_plan
from pixelq.viewing.playback import Playback
from pixelq.viewing.playing import Match

ZOOM = 4  # of the game's pixels in one of the agent's


def with_a_square(y, x):
    picture = np.zeros((48 * ZOOM, 48 * ZOOM), np.uint8)
    picture[y : y + 20, x : x + 20] = 255
    return picture


class Creep:
    """A square drifts. An episode lasts `length` steps, of which the last pays the last action."""

    actions = ("left", "right")

    def __init__(self, speed=1, length=400, pay=0):
        self.speed, self.length, self.pay = speed, length, pay

    def reset(self):
        self.taken = []

    def step(self, action):
        self.taken.append(action)
        self.score = sum(age * one for age, one in enumerate(self.taken))
        is_over = len(self.taken) == self.length
        return self.pay + is_over * action, is_over

    def draw(self):
        return with_a_square(80, abs(len(self.taken) * self.speed % 320 - 160))


class Lanes(Creep):
    """A second square jumps a lane with each step, so a held action would pass the middle one."""

    actions = ("left", "stay", "right")

    def draw(self):
        lane = reduce(lambda lane, one: min(max(lane + one - 1, 0), 2), self.taken, 1)
        return super().draw() | with_a_square(150, 30 + 50 * lane)


@given(st.integers(0, 4), st.integers(1, 4), st.integers(24, 140), st.booleans())
@settings(max_examples=30, deadline=None, derandomize=True)
def test_the_distance_that_a_thing_moves_is_found_in_fractions_of_a_pixel(down, across, x, dark):
    pictures = with_a_square(50, x), with_a_square(50 + down, x + across)
    before, after = (resized((one ^ 255 * dark)[..., None], (48, 48)) for one in pictures)
    found = pixels_a_step([(before, before), (before, after)])
    assert found == pytest.approx(np.hypot(down, across) / ZOOM, rel=0.3)
    assert pixels_a_step([(before, before)]) == np.inf


@pytest.mark.parametrize(
    ("game", "repeat"),
    [
        (Creep, 5),
        (partial(Creep, pay=0.1), 5),
        (partial(Creep, length=140, pay=0.1), 3),
        (partial(Creep, length=60), 1),
        (partial(Creep, speed=2), 3),
        (partial(Creep, speed=5), 1),
        (partial(Creep, speed=0), 1),
        (Lanes, 1),
        ("MountainCar-v0", 1),
        ("flappy", 1),
    ],
)
def test_actions_are_held_only_where_things_creep_and_rewards_are_far_apart(game, repeat):
    plan = make_plan(game, "fast", [{"budget.steps": 100_000}])
    assert plan.settings.env.action_repeat == plan.interface.action_repeat == repeat


def test_a_users_choice_and_an_earlier_agents_hold_as_they_are(train):
    long = {"budget.steps": 100_000}
    assert make_plan(Creep, "fast", [long, {"env.action_repeat": 1}]).interface.action_repeat == 1
    assert make_plan(Creep, "dqn", [long]).interface.action_repeat == 1
    start = train(Creep, 50, env__action_repeat=3)
    assert make_plan(Creep, "fast", [long], start=start).interface.action_repeat == 3


@pytest.mark.parametrize(("budget", "repeats"), [("steps", [1, 1, 2]), ("seconds", [5, 1, 2])])
def test_arms_with_as_many_steps_see_as_much_of_the_game_unless_they_ask(budget, repeats):
    arms = {"fast": {}, "textbook": {"preset": "dqn"}, "own": {"env.action_repeat": 2}}
    design = Design(games=["test_repeats:Creep"], seeds=1, arms=arms, **{budget: 100_000})
    assert [job.settings.env.action_repeat for job in plan_jobs(design, here=False)] == repeats


@pytest.mark.parametrize("pixels", [False, True])
def test_a_held_step_is_its_single_steps_up_to_the_end_of_the_episode(pixels):
    held, single = (
        Game(gymnasium.make("CartPole-v1", render_mode="rgb_array"), pixels) for _ in range(2)
    )
    found, expected = held.reset(0), single.reset(0)
    while not found.terminated:
        found, paid = held.step(1, 3), []
        while len(paid) < 3 and not expected.terminated:
            paid.append((expected := single.step(1)).reward)
        assert (found.reward, found.terminated) == (sum(paid), expected.terminated)
        np.testing.assert_array_equal(found.observation, expected.observation)
    assert len(paid) < 3


@pytest.mark.filterwarnings("ignore:.*picture has not changed")
def test_every_way_of_playing_holds_the_same_actions(train):
    maker = partial(Creep, speed=5, length=50, pay=1)
    train(maker, 600, out="run", env__action_repeat=4, env__count=2)
    agent, game = pixelq.load("run"), maker()
    assert "each held for 4 steps" in agent._repr_html_()
    agent.network.head.weight.data[1::3] = 0  # so that its choice changes from picture to picture
    game.reset()
    while not game.step(agent.act(game.draw()))[1]:
        pass
    assert game.taken == np.repeat(game.taken[::4], 4)[:50].tolist()

    assert pixelq.evaluate(agent, maker, episodes=1).mean_score == game.score
    moments = list(Playback(agent, maker, None, None, seed=0).episode())
    assert [one.chosen[0] for one in moments[:50]] == game.taken
    assert len({one.picture.tobytes() for one in moments[:20]}) == 20
    with closing(Match(maker, agent, seed=0)) as match:
        for _ in range(50):
            match.refresh(["left"])
        assert (match.ghosts[0].is_over, match.ghosts[0].score) == (True, game.score)


def test_limits_count_the_games_steps_and_budgets_count_decisions(train):
    maker = partial(Creep, pay=1)
    agent = train(maker, 300, out="run", env__action_repeat=4, env__count=1, env__training_limit=10)
    last = RunFolder(Path("run")).last_metrics()
    assert (last["episodes"], last["mean_return"]) == (100, 10)
    result = pixelq.evaluate(agent, episodes=2, max_steps=7)
    assert (result.returns, result.random_return) == ([7, 7], 7)
    cut = pixelq.evaluate(agent, episodes=1, seconds=1e-9)
    assert cut.returns == [cut.max_steps] == [8]


def test_it_is_refused_where_it_cannot_hold(train):
    for game, cause in (toys.Masked, "with masks"), ("flappy", "no effect on the built-in games"):
        with pytest.raises(PixelqError, match=f"env.action_repeat.*{cause}"):
            train(game, 50, env__action_repeat=2)
    train("CartPole-v1", 50, out="run", env__action_repeat=2)
    file = Path("run/settings.toml")
    file.write_text(file.read_text().replace("action_repeat = 2", "action_repeat = 3"))
    with pytest.raises(PixelqError, match=r"made with env\.action_repeat = 2"):
        pixelq.resume("run", steps=50)
