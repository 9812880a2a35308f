"""The built-in games as a batch, drawn straight at the agent's size where that is possible."""

from math import inf

import numpy as np

from pixelq.arrays import Array, State
from pixelq.config.settings import PictureSettings
from pixelq.envs.interface import Envs, Interface
from pixelq.envs.pictures import Pictures
from pixelq.envs.source import MOST_ASIDE, Source
from pixelq.games.batch import GameBatch
from pixelq.games.painter import can_draw_straight
from pixelq.steps import Step

TRIAL_STEPS = 300  # whatever the budget, since they take only milliseconds


class BuiltinSource(Source):
    evaluation_copies, copies_aside = 128, MOST_ASIDE
    works_alongside = may_exist_only_once = False
    shares_nothing = has_its_own_pace = True

    def _remove_background(self) -> None:
        self.arguments["background"] = False

    def watch_for(self, steps: int, seconds: float = inf) -> None:
        super().watch_for(TRIAL_STEPS)

    def interface(self, picture: PictureSettings) -> Interface:
        """In grey unless told otherwise, as their published scores are."""
        return super().interface(picture.model_copy(update={"colour": picture.colour is True}))

    def steps_per_second(self, cores: int, count: int, timed: bool, repeat: int) -> float:
        """A compiled batch takes next to no time."""
        return inf

    def _open(self, interface: Interface, count: int, cores: int, limit: int, shown: bool) -> Envs:
        background = bool(self.arguments.get("background", True))
        return BuiltinEnvs(
            GameBatch(self.settings.id, count, limit, background), interface.pictures
        )


class BuiltinEnvs(Envs):
    def __init__(self, games: GameBatch, pictures: Pictures | None) -> None:
        self.games, self._preprocessing = games, pictures
        self._needed = np.arange(len(games.ended))

    def reset(self, seed: int) -> Step:
        self._needed = np.arange(len(self.games.ended))
        self.games.reset(np.random.default_rng(seed))
        return Step.opening((self.frames(),))

    def send(self, actions: Array) -> None:
        self._actions = actions.reshape(-1)

    def receive(self) -> Step:
        first = self.games.ended
        outcome = self.games.step(self._actions)
        return Step((self.frames(),), first, *outcome, self.games.scores)

    def render(self, ghost: Envs | None = None) -> Array:
        if isinstance(ghost, BuiltinEnvs):
            return np.asarray(self.games.draw_with_players_of(ghost.games)[0])
        return np.asarray(self.games.draw()[0])

    def retire(self, copy: int) -> None:
        self._needed = self._needed[self._needed != copy]

    def state(self) -> State:
        return self.games.state()

    def restore(self, state: State) -> None:
        self.games.restore(state)

    def frames(self) -> Array:
        pictures, games = self._preprocessing, self.games
        if pictures is None:
            return games.features()
        drawn = self._pictures(pictures)
        if len(drawn) == len(games.ended):
            return drawn
        frames = np.zeros((len(games.ended), *pictures.frame_shape), np.uint8)
        frames[self._needed] = drawn
        return frames

    def _pictures(self, pictures: Pictures) -> Array:
        games = self.games
        straight = pictures.threshold != "adaptive" and can_draw_straight(
            games.game.screen, pictures.size
        )
        drawn = games.draw(pictures.size if straight else None, pictures.planes == 3, self._needed)
        drawn = drawn.reshape(*drawn.shape[:3], pictures.planes)
        if straight:
            return pictures.finish(drawn.transpose(0, 3, 1, 2))
        return pictures.finish(np.array([pictures.shrink(shades) for shades in drawn]))
