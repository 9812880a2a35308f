"""`play`: a person plays a game, alone or against an agent's ghost."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import ExitStack, closing
from typing import Any

import cv2
import numpy as np

from pixelq.agent import Agent
from pixelq.arrays import Array
from pixelq.config.settings import EnvSettings, PictureSettings
from pixelq.envs.interface import Envs
from pixelq.envs.sources import GameOrMaker, id_of, is_same_game, source_of
from pixelq.errors import PixelqError
from pixelq.figures import figure
from pixelq.files import StrPath
from pixelq.learning import hardware
from pixelq.learning.encoders import CustomEncoder
from pixelq.runs.loading import load
from pixelq.training.evaluation import game_for
from pixelq.viewing.controls import Controls
from pixelq.viewing.dashboard import BRIGHT, CHOSEN, beside_a_panel, write
from pixelq.viewing.playback import action_names, score_after

PAUSE_AFTER_DEATH = 0.4  # seconds, so that a last frantic press starts no new round
GHOST_OPACITY = 0.35
MOST_STEPS, MOST_LEGEND_LINES = 10**9, 7


def play(
    game: GameOrMaker,
    *,
    ghost: Agent | StrPath | None = None,
    seed: int | None = None,
    env_args: Mapping[str, Any] | None = None,
    encoder: CustomEncoder | None = None,
) -> float:
    """Returns the best score."""
    from pixelq.viewing.window import QUIT, Window

    agent = ghost if ghost is None or isinstance(ghost, Agent) else load(ghost, encoder=encoder)
    with (
        closing(Match(game, agent, seed, env_args)) as match,
        closing(Window("pixelq", "`pixelq watch --video` shows the game without one")) as window,
        hardware.borrowed_torch(1),
    ):
        while QUIT not in (keys := window.keys()):
            window.show(match.refresh(keys, window.held), match.frames_per_second)
    return match.best


class Contestant:
    def __init__(self, game: Envs) -> None:
        self.game = game

    def start(self, seed: int) -> None:
        self.step, self._total, self.age = self.game.reset(seed), 0.0, 0

    def move(self, actions: Array) -> None:
        self.game.send(actions)
        self.step = self.game.receive()
        self._total += float(self.step.rewards[0])
        self.age += 1

    @property
    def score(self) -> float:
        return score_after(self.step, self._total)

    @property
    def is_over(self) -> bool:
        return bool(self.step.terminated[0] or self.step.truncated[0])


class Match:
    """The ghost has a game of its own, whose seed gives it the same course."""

    def __init__(
        self,
        game: GameOrMaker,
        agent: Agent | None,
        seed: int | None,
        env_args: Mapping[str, Any] | None = None,
    ) -> None:
        named, own = id_of(game), agent.description.env.id if agent else ""
        if named and own and not is_same_game(named, own):
            raise PixelqError(f"the ghost must be an agent that was trained on {named}")
        ghosts = game_for(agent, game, env_args, MOST_STEPS) if agent else None
        if ghosts:  # in a process of its own, for a game that allows one emulator in each
            ghosts[0].settings = ghosts[0].settings.model_copy(update={"stepping": "parallel"})
        arguments = ghosts[0].named_arguments if ghosts else dict(env_args or {})
        source = source_of(
            game, EnvSettings.checked({"args": arguments, "episode_limit": MOST_STEPS})
        )
        interface = source.interface(PictureSettings(size="auto"))
        interface = interface.model_copy(update={"actions": interface.actions.joined()})
        if len(interface.actions.choices) > 1:
            raise PixelqError(f"keys cannot play actions with {interface.actions.summary}")
        self._names, self._table = action_names(source, interface), source.trial.keys
        self._levels = interface.actions.levels[0] if interface.actions.is_one_number else []
        self._controls: Controls | None = None
        self.frames_per_second, self._random = source.frames_per_second, np.random.default_rng(seed)
        self._actor, self.best = agent.actor(1) if agent else None, 0.0
        self._ghosts_repeat = ghosts[0].action_repeat if ghosts else 1
        with ExitStack() as stack:
            games = [
                stack.enter_context(closing(one.open(seen, 1, 1, shown=True)))
                for one, seen in filter(None, [(source, interface), ghosts])
            ]
            self.person, *self.ghosts = map(Contestant, games)
            self._new_round()
            self.close = stack.pop_all().close

    @property
    def controls(self) -> Controls:
        """Not before the window is open: pygame needs one to name keys."""
        if self._controls is None:
            known = {keys: one for keys, one in self._table.items() if np.ndim(one) == 0}
            table = {
                keys: self._levels.index(one) for keys, one in known.items() if one in self._levels
            }
            self._controls = Controls(self._names, table)
        return self._controls

    def _new_round(self) -> None:
        seed = int(self._random.integers(2**63))
        for contestant in (self.person, *self.ghosts):
            contestant.start(seed)
        self._started, self._frames_dead = False, 0

    def refresh(self, pressed: Sequence[str], held: Collection[str] = ()) -> Array:
        if self.person.is_over:
            self._frames_dead += 1
            if pressed and self._frames_dead > PAUSE_AFTER_DEATH * self.frames_per_second:
                self._new_round()
        elif (action := self.controls.next_action(pressed, held, self._started)) is not None:
            self._started = True
            masks = self.person.step.masks
            if masks is None or masks[0, action]:
                self._move(action)
        return self._draw()

    def _move(self, action: int) -> None:
        self.person.move(np.array([[action]]))
        self.best = max(self.best, self.person.score)
        for ghost in self.ghosts:
            if self._actor and not ghost.is_over:
                if ghost.age % self._ghosts_repeat == 0:
                    self._actor.see(ghost.step)
                    self._actor.choose()
                ghost.move(self._actor.choice.actions)

    def _draw(self) -> Array:
        picture, others = self.person.game.render(), {"BEST": self.best}
        for ghost in self.ghosts:
            others["GHOST"] = ghost.score
            if not ghost.is_over:
                both = self.person.game.render(ghost.game)
                picture = cv2.addWeighted(both, GHOST_OPACITY, picture, 1 - GHOST_OPACITY, 0)
        legend = [*self.controls.legend[:MOST_LEGEND_LINES], "Q quit"]
        canvas, panel = beside_a_panel(picture, self.person.score, legend)
        for row, (label, score) in enumerate(others.items()):
            write(panel, label, 0, 116 + 70 * row)
            write(panel, figure(score), 0, 146 + 70 * row, 0.9, BRIGHT, 2)
        if self.person.is_over or not self._started:
            write(panel, "Game over" if self._started else "Ready?", 0, 290, 0.9, CHOSEN, 2)
            write(panel, "Press a key below", 0, 318, 0.6, BRIGHT)
        return canvas
