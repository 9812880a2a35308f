"""The built-in games as a batch, drawn straight at the agent's size where that is possible."""

import numpy as np

from pixelq.arrays import Array, State
from pixelq.envs.interface import Envs, Step
from pixelq.envs.pictures import Pictures
from pixelq.envs.spaces import Features
from pixelq.games.batch import GameBatch
from pixelq.games.painter import can_draw_straight


class BuiltinEnvs(Envs):
    def __init__(self, games: GameBatch, preprocessing: Pictures | Features) -> None:
        self.games, self._preprocessing = games, preprocessing
        self._needed = np.arange(len(games.ended))

    def reset(self, seed: int) -> Step:
        self.games.reset(np.random.default_rng(seed))
        return Step.opening(self.frames())

    def send(self, actions: Array) -> None:
        first = self.games.ended
        outcome = self.games.step(actions)
        self._step = Step(self.frames(), first, *outcome, self.games.scores)

    def receive(self) -> Step:
        return self._step

    def retire(self, copy: int) -> None:
        self._needed = self._needed[self._needed != copy]

    def state(self) -> State:
        return self.games.state()

    def restore(self, state: State) -> None:
        self.games.restore(state)

    def frames(self) -> Array:
        pictures, games = self._preprocessing, self.games
        if isinstance(pictures, Features):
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
        return pictures.finish(np.stack([pictures.shrink(shades) for shades in drawn]))
