"""Tiny environments whose right answers are known."""

import os
import random
import threading
import time

import gymnasium
import numpy as np
import torch
from gymnasium.spaces import Box, Discrete
from torch import nn


class Toy(gymnasium.Env):
    """Subclasses give `observe` and `outcome`. `cue` is drawn afresh for each episode."""

    observation_space = Discrete(1)
    action_space = Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time, self.cue = 0, int(self.np_random.integers(2))
        return self.observe(), self.info()

    def step(self, action):
        assert self.action_space.contains(action)
        self.time += 1
        reward, terminated = self.outcome(action)
        return self.observe(), reward, terminated, False, self.info()

    def observe(self):
        return 0

    def info(self):
        return {}


class Bandit(Toy):
    """One step. Each action pays its reward, with its chance."""

    def __init__(self, rewards=(0, 1), chances=None, start=0):
        self.rewards, self.chances = rewards, chances or [1] * len(rewards)
        self.action_space = Discrete(len(rewards), start=start)

    def outcome(self, action):
        arm = action - self.action_space.start
        return self.rewards[arm] * (self.np_random.random() < self.chances[arm]), True


class Endless(Toy):
    def outcome(self, action):
        return 1, False


class Corridor(Toy):
    """Action 1 walks on and pays 1 after four steps. Action 0 gives up, for nothing."""

    observation_space = Discrete(5)

    def observe(self):
        return self.time

    def outcome(self, action):
        arrived = action == 1 and self.time == 4
        return int(arrived), arrived or action == 0


class Cue(Toy):
    """One step, which pays if the action is the cue that `show` turns into an observation."""

    def __init__(self, space=None, show=lambda cue, _: cue):
        self.observation_space, self.show = Discrete(2) if space is None else space, show

    def observe(self):
        return self.show(self.cue, self.np_random)

    def outcome(self, action):
        return int(action == self.cue), True


class Named(Cue):
    def __init__(self, name):
        super().__init__()


def lit_half(cue, shape=(40, 40)):
    picture = np.zeros(shape, np.uint8)
    np.split(picture, 2, axis=1)[cue][4:-4] = 255
    return picture


class PictureCue(Cue):
    def __init__(self):
        super().__init__(Box(0, 255, (40, 40), np.uint8), lambda cue, _: lit_half(cue))


class RenderedCue(Cue):
    """Only `render` shows the cue."""

    metadata = {"render_modes": ["rgb_array"], "render_fps": 4}  # noqa: RUF012

    def __init__(self, render_mode=None):
        super().__init__(Discrete(1), lambda *_: 0)
        self.render_mode = render_mode

    def render(self):
        return np.dstack([lit_half(self.cue)] * 3)


class Remember(Toy):
    """The cue is shown once, and asked for eight steps later."""

    observation_space = Discrete(4)

    def observe(self):
        return self.cue if self.time == 0 else 2 + (self.time >= 8)

    def outcome(self, action):
        return (int(action == self.cue), True) if self.time == 9 else (0, False)


class Masked(Toy):
    """Two steps. Action 2 pays 10 in the first, and is forbidden in the second."""

    action_space = Discrete(3)

    def outcome(self, action):
        assert (self.time, action) != (2, 2), "a forbidden action was taken"
        return [0, 1, 10][action], self.time == 2

    def info(self):
        return {"action_mask": np.array([1, 1, self.time == 0], np.int8)}


class Counting(Toy):
    """Observes its episode's length, 3 or 5, its episode's number and its step."""

    observation_space = Box(0, np.inf, (3,))

    def reset(self, *, seed=None, options=None):
        if seed is not None:
            self.length, self.episode = 3 + 2 * (seed % 2), 0
        self.episode += 1
        return super().reset(seed=seed)

    def observe(self):
        return np.array([self.length, self.episode, self.time], np.float32)

    def outcome(self, action):
        return 1, self.time == self.length


class Faulty(Toy):
    """Goes wrong at its `after`th step."""

    observation_space = Box(-1, 1, (2,))

    def __init__(self, fault="none", after=100, pause=0.0):
        self.fault, self.left, self.pause = fault, after, pause

    def observe(self):
        broken = self.left <= 0 and self.fault == "observation"
        return np.array([np.inf if broken else self.cue, self.time / 10], np.float32)

    def outcome(self, action):
        time.sleep(self.pause)
        self.left -= 1
        fault = self.fault if self.left <= 0 else "none"
        if fault == "raise":
            raise OSError("the joystick caught fire")
        if fault == "hang":
            open("hanging", "w").close()  # noqa: PTH123
            time.sleep(600)
        if fault == "unpicklable":
            raise RuntimeError("it holds a lock", threading.Lock())
        if fault == "exit":
            raise SystemExit
        if fault == "die":
            os._exit(3)
        return np.nan if fault == "reward" else int(action == self.cue), self.time == 7


def dense_encoder(shape):
    return nn.Sequential(
        nn.Flatten(), nn.Linear(int(np.prod(shape)), 16), nn.BatchNorm1d(16), nn.Dropout(0.1)
    )


for toy in (Bandit, Endless, Cue, PictureCue, RenderedCue, Faulty):
    gymnasium.register(f"{toy.__name__}-v0", toy)


class Quiz(Toy):
    """Ten questions. The right one of three answers pays 1, and a penalty falls by chance."""

    observation_space = Discrete(3)
    action_space = Discrete(3)

    def __init__(self, chance=0.0, penalty=-1000):
        self.chance, self.penalty = chance, penalty

    def observe(self):
        self.question = int(self.np_random.integers(3))
        return self.question

    def outcome(self, action):
        unlucky = self.np_random.random() < self.risk(action)
        return (action == self.question) + self.penalty * unlucky, self.time == 10

    def risk(self, action):
        return self.chance


class Dice(Toy):
    """One step, which pays a number from a global generator."""

    def __init__(self, library="random", pause=0.0):
        self.library, self.pause = library, pause

    def outcome(self, action):
        time.sleep(self.pause)
        draws = {"random": random.random, "numpy": np.random.normal, "module": SHARED.random}
        return float(draws.get(self.library, lambda: torch.rand(()))()), True


class Level(Toy):
    def __init__(self, pay=1, hard=False):
        self.pay, self.hard = pay, hard

    def outcome(self, action):
        return -self.pay if self.hard else self.pay, True


SHARED = np.random.default_rng()
gymnasium.register("Level-v0", Level)


class Cockpit(Toy):
    """A picture, a grid of codes and a number, and an action with three parts."""

    observation_space = gymnasium.spaces.Dict(
        screen=Box(0, 255, (8, 12), np.uint8), map=Box(0, 9, (3, 3), int), fuel=Box(0, 1)
    )
    action_space = gymnasium.spaces.MultiDiscrete([5, 2, 4])

    def observe(self):
        screen, grid = np.full((8, 12), 200 * self.cue), np.full((3, 3), self.time)
        return {"screen": screen, "map": grid, "fuel": [self.time / 4]}

    def outcome(self, action):
        return int(action[1] == self.cue), self.time == 4
