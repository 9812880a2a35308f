"""Epsilon's schedules, and the random actions that epsilon calls for."""

import math

import numpy as np

from pixelq.arrays import Array, State, compiled
from pixelq.config.settings import ExplorationSettings


def epsilon_at(settings: ExplorationSettings, position: float) -> float:
    """`position` is counted in the schedule's unit, from the start of the epoch."""
    if settings.schedule == "linear":
        return settings.end + (settings.start - settings.end) * max(
            0, 1 - position / settings.length
        )
    epsilon: float = settings.start * settings.decay**position
    if settings.schedule == "sinusoidal":
        epsilon *= (1 + math.cos(2 * math.pi * position * settings.cycles / settings.length)) / 2
    return max(epsilon, settings.end)


def minima_passed(settings: ExplorationSettings, position: float) -> int:
    if settings.schedule != "sinusoidal":
        return 0
    return math.floor(position * settings.cycles / settings.length + 0.5)


class Explorer:
    """Epsilon-greedy, where a random action is held for k or more steps with chance 1 / k."""

    def __init__(self, copies: int, longest_hold: int) -> None:
        self._longest_hold = longest_hold
        self._held = np.zeros((copies, 2), np.int64)  # the action, and the steps it has left

    def choose(
        self, q_values: Array, first: Array, epsilon: float, random: np.random.Generator
    ) -> Array:
        draws = random.random((len(q_values), 3))
        return _choose(q_values, first, epsilon, draws, self._held, self._longest_hold)

    def state(self) -> State:
        return {"held": self._held}


@compiled
def _choose(
    q_values: Array, first: Array, epsilon: float, draws: Array, held: Array, longest_hold: int
) -> Array:
    actions = np.zeros(len(q_values), np.int64)
    for copy in range(len(q_values)):
        values, allowed = q_values[copy], 0
        for action in range(len(values)):
            allowed += values[action] != -np.inf
            if values[action] > values[actions[copy]]:
                actions[copy] = action
        if first[copy] or values[held[copy, 0]] == -np.inf:
            held[copy, 1] = 0
        if held[copy, 1] == 0 and draws[copy, 0] < epsilon:
            held[copy, 1] = min(int(1 / (1 - draws[copy, 1])), longest_hold)
            skip = int(draws[copy, 2] * allowed)
            for action in range(len(values)):
                if values[action] != -np.inf:
                    if skip == 0:
                        held[copy, 0] = action
                    skip -= 1
        if held[copy, 1]:
            actions[copy] = held[copy, 0]
            held[copy, 1] -= 1
    return actions
