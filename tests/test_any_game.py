"""Games as people bring them. Each is a quiz, judged by a loop of its own over `agent.act`."""

import os
import random
import sys
import time
import types
from contextlib import closing
from functools import partial
from pathlib import Path

import gymnasium
import numpy as np
import onnxruntime
import pygame
import pytest
import snake
import toys
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Text, Tuple
from hypothesis import given
from hypothesis import strategies as st
from pages import Page
from test_viewing import frames_of, press  # noqa: F401

import pixelq
from pixelq import PixelqError
from pixelq.envs.actions import Actions
from pixelq.envs.game import Game
from pixelq.training.plan import make_plan
from pixelq.viewing.controls import Controls
from pixelq.viewing.playing import Match

PICTURE = Box(0, 255, (40, 40), np.uint8)


def marks(agent, env, episodes=30):
    """The share of one-step episodes that paid 1."""
    total = 0
    for seed in range(episodes):
        observation, info = env.reset(seed=seed)
        agent.reset()
        masks = getattr(env, "action_masks", lambda info=info: info.get("action_mask"))
        action = agent.act(observation, masks())
        assert env.action_space.contains(action)
        total += env.step(action)[1]
    return total / episodes


def works_everywhere(agent, game, run="run"):
    assert pixelq.evaluate(run, game, episodes=4).mean_return > 0.7
    pixelq.resume(run, steps=50, env=game)
    assert "No clip" not in Page(pixelq.report(run, env=game)).text


class OnTheDisplay:
    """Uses `random`, and all copies draw on one surface."""

    actions = ("left", "right")

    def __init__(self):
        pygame.display.init()
        self.screen = pygame.display.get_surface() or pygame.display.set_mode((40, 40))

    def reset(self):
        self.side = random.randrange(2)

    def step(self, action):
        return int(action == self.side), True

    def draw(self):
        self.screen.fill("black")
        self.screen.fill("white", (20 * self.side, 5, 20, 30))
        return self.screen


class InGlobals(OnTheDisplay):
    """Its state is shared by all copies in a process."""

    def reset(self):
        InGlobals.side = random.randrange(2)

    def step(self, action):
        return int(action == InGlobals.side), True


@pytest.mark.parametrize("game", [OnTheDisplay, "test_any_game:InGlobals"])
def test_a_plain_class_is_learned(train, game, monkeypatch, request):
    request.addfinalizer(pygame.display.quit)
    agent = train(game, 2500, out="run", env__count=4)
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    own = OnTheDisplay()
    for own.side in (0, 1):
        agent.reset()
        assert agent.act(own.draw()) == own.side
    works_everywhere(agent, game)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"actions": None}, r'no list of actions.*actions = \["left", "right"\]'),
        ({"actions": 4}, "no list of actions"),
        ({"draw": None}, r"no draw method.*def draw\(self\)"),
        ({"draw": lambda self: None}, "draw that returned None"),
        ({"step": lambda self: (0, False)}, r"other arguments.*def step\(self, action\)"),
        ({"step": lambda *_: (0, False, 3)}, r"returned \(0, False, 3\).*return reward, done"),
        ({"step": lambda *_: (False, 0)}, "return reward, done"),
        ({"reset": None}, r"no reset method.*def reset\(self\)"),
    ],
)
def test_a_missing_or_wrong_method_is_shown_the_right_one(train, changes, message):
    with pytest.raises(PixelqError, match=message):
        train(type("Mine", (snake.Snake,), changes))


SCRIPT = """
import os, pygame, snake
pygame.font.init()
FONT = pygame.font.Font(None, 12)

class Game(snake.Snake):
    def __init__(self, level):
        super().__init__()
    def reset(self):
        assert os.environ["SDL_VIDEODRIVER"]
        super().reset()
    def draw(self):
        super().draw().blit(FONT.render("hi", False, "white"), (0, 0))
        return self.screen
    def close(self):
        pygame.quit()
"""


def test_a_students_script_trains_and_its_slips_are_named(cli):
    Path("my-game.py").write_text(SCRIPT)
    Path("quits.py").write_text("raise SystemExit")
    assert cli("train", "my-game:Game", "--env-arg=level=1", "--steps=20", "--episodes=0")[0] == 0
    for name, message in {
        "my-game:Game": "--env-arg level=VALUE",
        "my-game": "as my-game:CLASS",
        "games/mine.py:Game": "name it as mine:Game",
        "quits:Game": '__name__ == "__main__"',
    }.items():
        status, _, errors = cli("train", name)
        assert (status, message in errors) == (1, True)


@pytest.mark.parametrize("stepping", ["serial", "parallel"])
def test_an_environment_is_not_told_that_there_is_no_screen(train, monkeypatch, stepping):
    class Shy(toys.Bandit):
        def observe(self):
            assert "SDL_VIDEODRIVER" not in os.environ
            return 0

        def __init__(self):
            super().__init__([self.observe(), 1])

    monkeypatch.delenv("SDL_VIDEODRIVER", raising=False)
    assert train(Shy, 50, env__stepping=stepping, env__count=2).description.steps >= 50


def test_the_example_snake_trains_by_name_and_is_played_beside_its_ghost(cli, press):  # noqa: F811
    words = "--steps=300", "--set=replay.warmup=200", "--episodes=0"
    status, _, errors = cli("train", "snake:Snake", *words)
    assert (status, errors.splitlines()[1]) == (0, "Acts: 4 actions")
    assert errors.startswith("Sees: picture 32x32 (8x8 cells)")
    assert (
        cli("watch", "runs/Snake-1", "--env=snake:Snake", "--video=a.mp4", "--max-steps=3")[0] == 0
    )
    assert len(frames_of("a.mp4")) == 3

    shown = press([], [pygame.K_UP], [], [], [], [], [], [pygame.K_q])
    assert cli("play", "snake:Snake", "--ghost=runs/Snake-1", "--seed=0")[0] == 0
    heads = [picture[32:512:64, 3 * 64 + 32].sum(1).argmax() for picture in shown]
    assert heads == [4, 4, 3, 2, 1, 0, 0, 0]


def test_keys_come_from_the_actions_names_or_the_games_table(monkeypatch):
    def played(controls, *keys):
        return [controls.next_action(one, (), started=True) for one in keys]

    assert played(Controls(["left", "stay", "right"], {}), ["right"], []) == [2, 1]
    assert played(Controls(["up", "down"], {}), ["down"], []) == [1, 1]
    assert played(Controls(["hit", "stick"], {}), ["2"], []) == [1, None]
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    pygame.display.init()
    table = Controls("abcd", {(): 0, ("w",): 1, (pygame.K_LEFT,): 2, ("w", " "): 3})
    pygame.display.quit()
    assert played(table, ["w"], ["left"], ["space", "w"], []) == [1, 2, 3, 0]


def board(cue, random, shape=(7, 7, 3), codes=(2, 3)):
    """The two codes are neighbours, and lie among larger ones."""
    cells = np.zeros(shape, np.uint8)
    cells[0, random.integers(7)] = random.integers(4, 11)
    cells[3, 3] = codes[cue]
    return cells


def either(cue, random):
    """Neither half tells alone."""
    other = int(random.integers(2))
    return toys.lit_half(other), other ^ cue


OBSERVATIONS = {
    "picture and numbers": (
        Dict(screen=PICTURE, ammo=Box(0, 1), mission=Text(9)),
        lambda cue, r: (lambda p, n: {"screen": p, "ammo": [n], "mission": "go"})(*either(cue, r)),
        ["pictures", "features"],
    ),
    "two pictures": (
        Tuple([PICTURE, PICTURE]),
        lambda cue, r: (lambda p, n: (p, toys.lit_half(n)))(*either(cue, r)),
        ["pictures", "pictures"],
    ),
    "codes declared as shades": (Box(0, 255, (7, 7, 3), np.uint8), board, ["codes"]),
    "a board of floats": (Box(0, 10, (9, 9)), lambda *a: np.float32(board(*a, (9, 9))), ["codes"]),
    "wrong bounds": (Box(0, 1, (40, 40), np.uint8), lambda c, _: toys.lit_half(c), ["pictures"]),
}


@pytest.mark.parametrize("kind", OBSERVATIONS)
@pytest.mark.filterwarnings("ignore:left out")
def test_observations_of_every_kind_are_learned(train, kind):
    space, show, kinds = OBSERVATIONS[kind]
    game = partial(toys.Cue, space, show)
    agent = train(game, 4000, out="run")
    assert [stream.kind for stream in agent.network.layout.streams] == kinds
    assert marks(pixelq.load("run"), game()) == 1
    works_everywhere(agent, game)
    if kind in ("picture and numbers", "codes declared as shades"):
        same_through_onnx(agent, game())


def same_through_onnx(agent, env):
    pixelq.export(agent, "a.onnx")
    model = onnxruntime.InferenceSession("a.onnx")
    shapes = {one.name: one.shape[1:] for one in model.get_inputs()}
    for seed in range(4):
        observation, _ = env.reset(seed=seed)
        frames = agent.preprocess(observation)
        named = (
            {f"frames.{k}": v for k, v in frames.items()}
            if type(frames) is dict
            else {"frames": frames}
        )
        inputs = {name: np.array([[frame] * shapes[name][0]]) for name, frame in named.items()}
        inputs |= {name: np.full([1, *shapes[name]], -1) for name in shapes.keys() - named.keys()}
        (action,), (q_values,) = model.run(None, inputs)
        agent.reset()
        assert np.array_equal(action, agent.act(observation))
        assert q_values == pytest.approx(agent.q_values, abs=1e-3)


def test_text_is_left_out_and_the_run_says_so_once(train):
    with pytest.warns(UserWarning, match="left out.*'mission'") as said:
        train(partial(toys.Cue, *OBSERVATIONS["picture and numbers"][:2]), 600)
    assert sum("left out" in str(one.message) for one in said) == 1


def stream_of(space, show, **settings):
    return make_plan(partial(toys.Cue, space, show), "fast", [settings]).interface.streams[0]


def test_codes_that_the_trial_never_saw_stay_apart_or_are_refused():
    stream = stream_of(Box(0, 2**16, (7, 7, 3), int), board)
    values = [*range(-32, 192), 255, *(2**power for power in range(8, 20))]
    assert len({stream(np.full((7, 7, 3), one)).tobytes() for one in values}) == len(values)
    for other in (251, 0.5, -33, 1e20):
        with pytest.raises(PixelqError, match=r"env\.codes=false"):
            stream(np.full((7, 7, 3), other))


@pytest.mark.parametrize(
    ("space", "values", "settings", "kind"),
    [
        (Box(0, 100, (3, 4)), [0, 1, 5], {}, "features"),
        (Box(0, 1000, (3, 4), int), [0, 1, 5], {}, "features"),
        (Box(0, 255, (32, 32, 3), np.uint8), [10, 10, 30], {}, "pictures"),
        (Box(-1, 1, (3, 3), int), [0], {}, "codes"),
        (Box(-1, 1, (3, 3), int), [0], {"env.codes": False}, "features"),
        (Box(0, 100, (3, 4)), [0, 1, 5], {"env.codes": True}, "codes"),
    ],
)
def test_counts_and_dark_pictures_are_no_codes(space, values, settings, kind):
    assert stream_of(space, lambda *_: np.resize(values, space.shape), **settings).kind == kind


def test_an_agent_that_took_a_grid_for_features_can_be_started_from(train):
    game = partial(toys.Cue, Box(0, 255, (7, 7, 3), np.uint8), board)
    start = train(game, 50, env__codes=False)
    assert train(game, 50, start_from=start).description.interface == start.description.interface


@pytest.mark.filterwarnings("ignore:left out")
def test_a_helper_thread_changes_no_result_with_several_streams(train):
    game = partial(toys.Cue, *OBSERVATIONS["picture and numbers"][:2])
    alone, helped = (train(game, 1500, machine__threads=threads).path for threads in (1, 2))
    assert alone.read_bytes() == helped.read_bytes()


def test_a_registered_game_knows_its_spec(train):
    knows = type("Knows", (toys.Bandit,), {"outcome": lambda env, _: (len(env.spec.id), True)})
    gymnasium.register("Knows-v0", knows)
    assert pixelq.evaluate(train("Knows-v0", 50), episodes=1).returns == [8]


class Controller(toys.Cue):
    """Pays the share of the action's entries that are right for the cue."""

    def __init__(self, space, right):
        super().__init__()
        self.action_space, self.right = space, right

    def outcome(self, action):
        entries = np.hstack(list(action.values())) if isinstance(action, dict) else np.ravel(action)
        return float(np.isclose(entries, self.right[self.cue]).mean()), True


ACTIONS = {
    "twelve buttons": (MultiBinary(12), [[0, 1] * 6, [1, 1, 0] * 4]),
    "uneven parts": (MultiDiscrete([9, 2, 5], start=[-4, 1, 10]), [[-4, 2, 12], [4, 1, 14]]),
    "few combinations": (MultiDiscrete([2, 3]), [[0, 2], [1, 0]]),
    "steering": (Box(-2, 2), [[-2], [1]]),
    "pedals": (
        Box(np.float32([-1, 0, 0, 5]), np.float32([1, 1, 1, 6])),
        [[-1, 0, 0.5, 6], [0, 1, 0, 5]],
    ),
    "named": (Dict(fire=Discrete(2), turn=Box(-1, 1)), [[0, 1], [1, -1]]),
}


@pytest.mark.parametrize("kind", ACTIONS)
def test_actions_of_every_kind_are_learned(train, kind):
    game = partial(Controller, *ACTIONS[kind])
    agent = train(game, 4000, out="run")
    assert marks(pixelq.load("run"), game()) == 1
    assert pixelq.evaluate(pixelq.resume("run", steps=50, env=game), episodes=4).mean_return == 1
    if kind in ("uneven parts", "few combinations", "pedals"):
        same_through_onnx(agent, game())


def test_the_cost_of_parts_grows_with_their_sum_and_they_can_be_watched(train):
    game = type(
        "Console",
        (toys.PictureCue,),
        {"action_space": MultiBinary(40), "outcome": lambda *_: (1, False)},
    )
    agent = train(game, 600, network__dueling=False)
    assert agent.network.head.out_features == 2 * 80
    pixelq.watch(agent, video="a.mp4", max_steps=3)
    assert len(frames_of("a.mp4")) == 3


bounds = st.floats(-1e6, 1e6, width=32)
leaf_spaces = st.one_of(
    st.builds(Discrete, st.integers(1, 9), start=st.integers(-9, 9)),
    st.builds(MultiBinary, st.sampled_from([1, 5, (2, 3)])),
    st.builds(MultiDiscrete, st.lists(st.integers(1, 6), min_size=1, max_size=3)),
    st.builds(
        lambda a, b, shape: Box(min(a, b), max(a, b), shape),
        bounds,
        bounds,
        st.sampled_from([(), (2, 2)]),
    ),
    st.builds(lambda top: Box(-3, top, (2,), np.int32), st.integers(-2, 500)),
)


@given(leaf_spaces | st.builds(Tuple, st.lists(leaf_spaces, min_size=1, max_size=2)), st.randoms())
@pytest.mark.filterwarnings("ignore:.*minimum and maximum values are equal")
def test_any_choice_is_an_action_of_the_space(space, draws):
    actions = Actions.of(space)
    assert Actions.checked(actions.model_dump(mode="json")) == actions
    for chosen in ([draws.randrange(n) for n in actions.choices], [n - 1 for n in actions.choices]):
        assert space.contains(actions.for_the_game(chosen))


class Forbidding(toys.Toy):
    """Action 2 would pay most, but is forbidden for cue 1. The cue shows only in the mask."""

    action_space = Discrete(3)

    def allowed(self):
        return np.array([True, True, not self.cue])

    def outcome(self, action):
        assert self.allowed()[action], "a forbidden action was taken"
        return int(action == 2 - self.cue), True


class ByMethod(Forbidding):
    action_masks = Forbidding.allowed


class InObservation(Forbidding):
    observation_space = Dict(observation=Discrete(2), action_mask=MultiBinary(3))

    def observe(self):
        return {"observation": self.cue, "action_mask": self.allowed()}


class Jointly(ByMethod):
    action_space = MultiDiscrete([3, 2])
    observation_space = Discrete(2)

    def observe(self):
        return self.cue

    def action_masks(self):
        return [*self.allowed(), False, True]

    def outcome(self, action):
        assert action[1] == 1
        return super().outcome(action[0])


@pytest.mark.parametrize("game", [ByMethod, InObservation, Jointly])
def test_a_forbidden_action_is_never_played(train, game):
    assert marks(train(game, 2000), game()) == 1
    wrapped = train(lambda: gymnasium.wrappers.TimeLimit(game(), 5), 100)
    assert wrapped.description.interface.masked


def test_a_mask_by_name_is_read_by_name():
    actions = Actions.of(Dict(move=Discrete(2), fire=Discrete(2)))
    (allowed,) = np.flatnonzero(actions.mask({"move": [1, 0], "fire": [0, 1]}))
    assert actions.for_the_game([allowed]) == {"move": 0, "fire": 1}


def test_a_mask_that_comes_late_is_not_ignored(train):
    class Late(toys.Endless):
        def info(self):
            return {"action_mask": [1, 0]} if self.time > 20 else {}

    with pytest.raises(PixelqError, match="no action mask at first"):
        train(Late)


def old_gym_space(name, **fields):
    return type(name, (), fields)()


class OldGym:
    observation_space = old_gym_space("Box", low=0, high=9, shape=(2,), dtype=np.float32)
    action_space = old_gym_space("Discrete", n=2)

    def seed(self, seed):
        self.random = np.random.default_rng(seed)

    def reset(self):
        self.cue = int(self.random.integers(2))
        return np.float32([self.cue, 0])

    def step(self, action):
        return np.float32([self.cue, 0]), int(action == self.cue), True, {}

    def render(self, mode="human"):
        assert mode == "rgb_array"
        return np.dstack([toys.lit_half(self.cue)] * 3)


def test_the_old_gym_interface_is_learned(train, monkeypatch):
    spec = types.SimpleNamespace(
        entry_point="test_any_game:OldGym", max_episode_steps=7, _kwargs={}
    )
    registry = types.SimpleNamespace(registry=types.SimpleNamespace(env_specs={"Old-v0": spec}))
    monkeypatch.setitem(sys.modules, "gym.envs.registration", registry)
    agent = train("Old-v0", 2000, out="run")
    assert [agent.act([cue, 0]) for cue in (0, 1)] == [0, 1]
    assert pixelq.evaluate(agent, episodes=1).max_steps == 7
    works_everywhere(agent, "Old-v0")


@pytest.mark.parametrize("cut", [False, True])
def test_the_old_gyms_time_limit_is_no_death(cut):
    old = type("Cut", (OldGym,), {"step": lambda *_: (0, 1, True, {"TimeLimit.truncated": cut})})
    outcome = Game(old()).step(0)
    assert (outcome.terminated, outcome.truncated) == (not cut, cut)


class Emulator(toys.PictureCue):
    """As in retro, a process can have only one open."""

    is_open = False

    def __init__(self):
        if Emulator.is_open:
            raise RuntimeError("cannot create multiple emulator instances per process")
        Emulator.is_open = True
        super().__init__()

    def close(self):
        Emulator.is_open = False


def test_one_emulator_a_process_works_by_default(train):
    agent = train(Emulator, 2000)
    assert pixelq.evaluate(agent, episodes=12).mean_return == 1
    with closing(Emulator()) as env:
        assert marks(agent, env) == 1
    with closing(Match(Emulator, agent, seed=0)) as match:
        match.refresh(["1"])
        assert match.ghosts[0].score == 1


class Device(toys.PictureCue):
    def __init__(self):
        Path("port").touch(exist_ok=False)
        super().__init__()

    def close(self):
        Path("port").unlink()


def test_a_game_that_exists_only_once_works_with_one_copy(cli):
    words = "train", "test_any_game:Device", "--steps=1500", "--set=replay.warmup=200", "--out=run"
    status, _, errors = cli(*words)
    assert (status, "set env.count=1" in errors.splitlines()[-1]) == (1, True)
    assert not Path("run").exists()
    Path("port").unlink(missing_ok=True)
    status, output, _ = cli(*words, "--set=env.count=1", "--set=learning.steps_per_update=10")
    assert (status, "mean return      1 " in output) == (0, True)
    works_everywhere(pixelq.load("run"), "test_any_game:Device")
    study = {"games": "test_any_game:Device", "steps": 100, "seeds": 2, "episodes": 1}
    assert not pixelq.study(study | {"settings": {"env.count": 1}}).failures


def pace(budget, game="CartPole-v1"):
    settings = make_plan(game, "fast", [budget]).settings
    return settings.env.count, settings.replay.warmup, settings.learning.steps_per_update


def test_a_budget_of_steps_alone_decides_the_pace():
    assert pace({"budget.steps": 10**6}) == (16, 5000, 16)
    slow = partial(toys.Faulty, pause=0.005)
    assert pace({"budget.steps": 8000}) == pace({"budget.steps": 8000}, slow) == (8, 800, 4)
    assert pace({"budget.steps": 8000, "env.count": 1}) == (1, 800, 4)


def test_a_slow_game_spends_a_tenth_of_its_seconds_on_the_warm_up_and_learns_often():
    slow = partial(toys.Faulty, pause=0.01)
    _, warmup, steps_per_update = pace({"budget.seconds": 120, "env.count": 1}, slow)
    assert (0 < warmup <= 1500, steps_per_update) == (True, 2)


def test_a_pause_between_episodes_counts_towards_a_games_slowness():
    class Pausing(toys.Cue):
        def reset(self, **options):
            time.sleep(0.02 * (random.random() < 0.5))
            return super().reset(**options)

    assert pace({"budget.seconds": 10, "env.count": 1}, Pausing)[1] < 1000
