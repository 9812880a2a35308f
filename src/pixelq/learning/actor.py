"""The one way to act, in training, in evaluation, in a window and in `Agent.act`."""

from collections.abc import Callable
from typing import Any

import numpy as np

from pixelq.arrays import Array, State, fill
from pixelq.learning.exploration import EpsilonGreedy, Explore
from pixelq.replay.buffer import History
from pixelq.replay.layout import Inputs, Layout
from pixelq.steps import Choice, Step

Predict = Callable[[Inputs], tuple[Array, Any]]


class Explorer:
    """Plays at random through the warm-up, and by its rule after that."""

    def __init__(self, rule: Explore, longest_hold: Array, seed: int) -> None:
        """`longest_hold` has an entry for each row of values."""
        self._rule, self._at_random = rule, EpsilonGreedy()
        self._random = np.random.default_rng(seed)
        self._held = np.zeros((2, len(longest_hold), 2), np.int64)
        for one, held in zip((self._rule, self._at_random), self._held, strict=True):
            if isinstance(one, EpsilonGreedy):
                one.held, one.longest_hold = held, longest_hold
        self.follow(0, 1, warming_up=True)
        self._counts = np.zeros(2, np.int64)  # actions that explored, and all actions

    def follow(self, progress: float, epsilon: float, warming_up: bool) -> None:
        self._progress, self._epsilon, self._warming_up = progress, epsilon, warming_up

    @property
    def follows_epsilon(self) -> bool:
        return self._warming_up or isinstance(self._rule, EpsilonGreedy)

    def choose(self, q_values: Array, first: Array) -> Array:
        rule = self._at_random if self._warming_up else self._rule
        if isinstance(rule, EpsilonGreedy):
            rule.epsilon, rule.first = self._epsilon, first
        actions = rule(q_values, self._progress, self._random)
        explored = (
            rule.held[:, 1] >= 0
            if isinstance(rule, EpsilonGreedy)
            else actions != q_values.argmax(1)
        )
        self._counts[0] += np.count_nonzero(explored)
        self._counts[1] += len(actions)
        return actions

    def take_random_share(self) -> float | None:
        """Of the actions since the last call; under a user's rule, those that were not the best."""
        explored, chosen = self._counts.tolist()
        self._counts[:] = 0
        return explored / chosen if chosen else None

    def state(self) -> State:
        return self._arrays() | {"random": self._random.bit_generator.state}

    def _arrays(self) -> State:
        return {"held": self._held[0], "held_in_warm_up": self._held[1], "counts": self._counts}

    def restore(self, state: State) -> None:
        fill(self._arrays(), state)
        self._random.bit_generator.state = state["random"] or self._random.bit_generator.state


class Actor:
    """Plays several copies at once, greedily unless it has an explorer.

    It acts on the mean of its returns' values. In training, so that each meets its own mistakes,
    only every third copy does, and the others act on one return each.
    """

    def __init__(
        self, layout: Layout, predict: Predict, copies: int, explorer: Explorer | None = None
    ) -> None:
        self._layout, self.predict, self._explorer = layout, predict, explorer
        self.history = History(layout, layout.reach, copies)
        self.q_values = np.zeros((copies, layout.parts, layout.widest), np.float32)
        self._rows = np.arange(copies * layout.parts)
        self.choice = Choice(
            np.zeros((copies, layout.parts), np.int64),
            np.zeros(copies, np.float32),
            np.zeros((copies, layout.memory), np.float32),
        )

    def see(self, step: Step) -> None:
        self.history.add(step, self.choice)

    def choose(self, playing: Array | slice = slice(None)) -> Array:
        """[copy, part]. Copies that are not `playing` cost nothing, and get any action."""
        history, parts = self.history, self._layout.parts
        inputs = history.inputs(history.slots()[playing])
        q_values, memories = self.predict(inputs)
        each, returns = q_values, self._layout.returns
        q_values = each.sum(1) / returns if returns > 1 else each[:, 0]
        for one in range(returns if self._explorer and returns > 1 else 0):
            q_values[one + 1 :: returns + 1] = each[one + 1 :: returns + 1, one]
        if inputs.masks is not None:
            q_values = np.where(inputs.masks.reshape(q_values.shape), q_values, -np.inf)
        self.q_values[playing] = q_values
        rows = self.q_values.reshape(-1, self._layout.widest)
        if memories is not None:
            self.choice.memories[playing] = memories
        if self._explorer:
            actions = self._explorer.choose(rows, (history.ages[history.row()] == 0).repeat(parts))
            values = rows[self._rows, actions]
            self.choice.values[:] = values.reshape(-1, parts).sum(1) if parts > 1 else values
        else:
            actions = rows.argmax(1)
        self.choice = Choice(actions.reshape(-1, parts), *self.choice[1:])
        return self.choice.actions
