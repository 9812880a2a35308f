"""A user's own rules and encoder, with checks that name the function when it goes wrong."""

import inspect
from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import dataclass, fields
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pixelq.arrays import Array
from pixelq.config.settings import LearningSettings
from pixelq.errors import PixelqError, UsersFailure, describe
from pixelq.learning import objective
from pixelq.learning.encoders import CustomEncoder
from pixelq.learning.exploration import EpsilonGreedy, Explore
from pixelq.learning.objective import Loss, Targets, Values
from pixelq.users_code import imported, name_of, signature

SIGNATURES = {
    "targets": ("batch",),
    "loss": ("predicted", "targets"),
    "explore": ("q_values", "progress", "random"),
}


@dataclass(frozen=True)
class Ideas:
    """Each is the thing itself or MODULE:NAME; None leaves it to the settings."""

    encoder: CustomEncoder | None = None
    targets: Targets | str | None = None
    loss: Loss | str | None = None
    explore: Explore | type[Explore] | str | None = None

    @property
    def given(self) -> dict[str, Any]:
        named = {field.name: getattr(self, field.name) for field in fields(self)}
        return {name: idea for name, idea in named.items() if idea is not None}

    def check(self) -> None:
        for what in self.given.keys() & SIGNATURES:
            rule = self._rule(what)
            try:
                signature(rule).bind(*SIGNATURES[what])
            except TypeError:
                expected = ", ".join(SIGNATURES[what])
                raise PixelqError(f"{self._title(what)} must take ({expected})") from None
            except ValueError:  # one of torch's own, which shows no signature
                pass

    def _rule(self, what: str) -> Any:
        rule = imported(getattr(self, what), what)
        return rule() if inspect.isclass(rule) else rule

    def _title(self, what: str) -> str:
        return f"the {what} function {name_of(getattr(self, what))!r}"

    @property
    def follows_epsilon(self) -> bool:
        return self.explore is None or isinstance(self._rule("explore"), EpsilonGreedy)

    def targets_rule(self, settings: LearningSettings) -> Targets:
        if self.targets is None:
            return objective.double_targets if settings.double else objective.dqn_targets
        rule, title = self._rule("targets"), self._title("targets")

        def checked(batch: Values) -> Tensor:
            with _blaming(title):
                return _one_for_each(rule(batch.copied()), batch.returns, title).to(
                    batch.returns.dtype
                )

        return checked

    def loss_rule(self, settings: LearningSettings) -> Loss:
        if self.loss is None:
            return objective.huber_loss if settings.loss == "huber" else objective.l2_loss
        rule, title = self._rule("loss"), self._title("loss")

        def checked(predicted: Tensor, targets: Tensor) -> Tensor:
            with _blaming(title):
                losses = _one_for_each(rule(predicted.clone(), targets.clone()), predicted, title)
                if not losses.requires_grad:
                    raise UsersFailure(f"{title} gave losses that have no gradient in `predicted`")
                slopes = torch.autograd.grad(losses.sum(), predicted, retain_graph=True)[0]
                if not slopes.isfinite().all():
                    raise UsersFailure(f"{title} has a gradient that is NaN or infinite")
                return losses

        return checked

    def explore_rule(self) -> Explore:
        rule = EpsilonGreedy() if self.explore is None else self._rule("explore")
        if isinstance(rule, EpsilonGreedy):
            return deepcopy(rule)  # it keeps the held actions of one run
        title = self._title("explore")

        def checked(q_values: Array, progress: float, random: np.random.Generator) -> Array:
            with _blaming(title):
                actions = np.asarray(rule(q_values.copy(), progress, random))
            if actions.shape != q_values.shape[:1] or actions.dtype.kind not in "iu":
                raise UsersFailure(
                    f"{title} must give whole numbers of shape {q_values.shape[:1]}, "
                    f"and gave {actions.dtype} of shape {actions.shape}"
                )
            allowed = (actions >= 0) & (actions < q_values.shape[1])
            allowed &= q_values[np.arange(len(actions)), actions * allowed] > -np.inf
            if not allowed.all():
                raise UsersFailure(
                    f"{title} chose action {actions[~allowed][0]}, which is forbidden or does not "
                    "exist; actions count from 0, and forbidden ones have a value of minus infinity"
                )
            return actions

        return checked


@contextmanager
def _blaming(title: str) -> Iterator[None]:
    try:
        yield
    except UsersFailure:
        raise
    except Exception as error:
        raise UsersFailure(f"{title} raised {describe(error)}") from error


def _one_for_each(result: Any, like: Tensor, title: str) -> Tensor:
    if not isinstance(result, Tensor) or result.shape != like.shape:
        got = (
            f"shape {tuple(result.shape)}" if isinstance(result, Tensor) else type(result).__name__
        )
        raise UsersFailure(
            f"{title} must give a tensor with one number for each item, shape "
            f"{tuple(like.shape)}, and gave {got}"
        )
    if not result.isfinite().all():
        raise UsersFailure(f"{title} gave NaN or infinity")
    return result
