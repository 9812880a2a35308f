"""Brings what earlier releases stored into today's form."""

import sys
from typing import Any

from pixelq.arrays import State
from pixelq.config.sources import Layer, combine
from pixelq.games import EPISODE_LIMIT, GAME_IDS

# The settings that each format of run folder brought, with the values that older runs had.
ADDED: dict[int, Layer] = {
    2: {"learning.settle": 0, "learning.narrow_boost": False},
    3: {"network.bins": 0, "learning.gap": 0},
    4: {"network.memory": False, "env.training_limit": 0, "env.codes": False},
    5: {
        "network.two_returns": False,
        "learning.easing": 0,
        "learning.fit_discount": False,
        "exploration.patience": 0,
    },
    6: {"picture.cells": False, "replay.shift": [0, 0]},
    8: {"env.action_repeat": 1},
}


def upgraded_settings(values: Layer, version: int) -> Layer:
    values = combine(*(added for later, added in ADDED.items() if later > version), values)
    return values | {"env": with_its_limits_apart(values["env"])} if version < 4 else values


def with_its_limits_apart(env: Any) -> Any:
    """On the built-in games, a short limit was only ever a cut of training episodes."""
    limit = env.get("episode_limit") if isinstance(env, dict) else None
    if isinstance(limit, int) and limit < EPISODE_LIMIT and env.get("id") in [*GAME_IDS]:
        return env | {"episode_limit": 0, "training_limit": limit}
    return env


def upgrade_checkpoint(state: State) -> None:
    """None stands for what was not stored, which then stays as in a new run."""
    if state["format"] < 3:
        _to_format_3(state)
    if state["format"] < 4:
        state["trainer"]["replay"]["rewards"]["about"].append(0.0)
    if state["format"] < 5:
        state["trainer"]["recent"]["counts"].append(sys.float_info.max)


def _to_format_3(state: State) -> None:
    trainer = state["trainer"]
    learner, replay = trainer["learner"], trainer["replay"]
    largest = learner.pop("largest_reward")
    learner["unit"] = largest or float(learner["updates"] > 0)
    learner["tensors"] |= {"acting": learner["tensors"]["online"], "buffer.head.mixing": None}
    treatment = [largest or 1.0]
    replay["rewards"] = {
        "paid": replay["rewards"],
        "expected": None,
        "about": [largest, 0, treatment],
    }
    replay["random"] = trainer["random"]
    trainer["explorer"] |= {"held_in_warm_up": None, "counts": None, "random": None}
    state["settings"] = "{}"
