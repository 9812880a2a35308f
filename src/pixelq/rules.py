"""The built-in rules, in the form that `targets=`, `loss=` and `explore=` take."""

from pixelq.learning.exploration import EpsilonGreedy
from pixelq.learning.objective import (
    Values,
    double_targets,
    dqn_targets,
    huber_loss,
    l2_loss,
    of_actions,
)

__all__ = [
    "EpsilonGreedy",
    "Values",
    "double_targets",
    "dqn_targets",
    "huber_loss",
    "l2_loss",
    "of_actions",
]
