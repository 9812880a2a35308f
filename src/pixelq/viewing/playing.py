"""`play`: a person plays a built-in game, alone or against an agent's ghost."""

from contextlib import closing

import cv2
import numpy as np

from pixelq.agent import Agent
from pixelq.arrays import Array
from pixelq.envs.source import short_name
from pixelq.errors import PixelqError, unknown
from pixelq.files import StrPath
from pixelq.games import GAME_IDS
from pixelq.games.batch import GameBatch
from pixelq.runs.loading import load
from pixelq.training import machine
from pixelq.viewing.dashboard import BRIGHT, CHOSEN, beside_a_panel, write

FRAMES_PER_SECOND = 30
PAUSE_AFTER_DEATH = 12  # frames, so that a last frantic press starts no new round
GHOST_OPACITY = 0.45


def play(game: str, *, ghost: Agent | StrPath | None = None, seed: int | None = None) -> float:
    """Returns the best score."""
    from pixelq.viewing.window import QUIT, Window

    match = Match(game, ghost if ghost is None or isinstance(ghost, Agent) else load(ghost), seed)
    with (
        closing(Window("pixelq", "`pixelq watch --video` shows the game without one")) as window,
        machine.borrowed_torch(1),
    ):
        while QUIT not in (keys := window.keys()):
            window.show(match.refresh("space" in keys or "up" in keys), FRAMES_PER_SECOND)
    return match.best


class Match:
    """The ghost has a game of its own, whose seed gives it the same course."""

    def __init__(self, game: str, agent: Agent | None, seed: int | None) -> None:
        name = short_name(game)
        if name not in GAME_IDS:
            raise unknown("game", game, GAME_IDS)
        if agent and agent.description.env.id != name:
            raise PixelqError(f"the ghost must be an agent that was trained on {name}")
        self._agent, self._random = agent, np.random.default_rng(seed)
        self.person = GameBatch(name, 1, np.inf, background=True)
        described = agent.description if agent else None
        background = not described or (
            not described.remove_background and bool(described.env.args.get("background", True))
        )
        self.ghost = GameBatch(name, 1, np.inf, background)
        self.best, self._frames_dead = 0.0, 0
        self._new_round()

    def _new_round(self) -> None:
        seed = self._random.integers(2**63)
        for batch in (self.person, self.ghost):
            batch.reset(np.random.default_rng(seed))
        if self._agent:
            self._agent.reset()
        self._started, self._frames_dead = False, 0

    def refresh(self, pressed: bool) -> Array:
        if self.person.ended[0]:
            self._frames_dead += 1
            if pressed and self._frames_dead > PAUSE_AFTER_DEATH:
                self._new_round()
        elif pressed or self._started:
            self._started = True
            self.person.step(np.array([int(pressed)]))
            self.best = max(self.best, float(self.person.scores[0]))
            if self._agent and not self.ghost.ended[0]:
                sees_pictures = self._agent.network.layout.is_picture
                observation = (self.ghost.draw() if sees_pictures else self.ghost.features())[0]
                self.ghost.step(np.array([self._agent.act(observation)]))
        return self._draw()

    def _draw(self) -> Array:
        picture = self.person.draw()[0]
        if self._agent and not self.ghost.ended[0]:
            both = self.person.draw_with_players_of(self.ghost)[0]
            picture = cv2.addWeighted(both, GHOST_OPACITY, picture, 1 - GHOST_OPACITY, 0)
        verb = self.person.game.actions[1]
        canvas, panel = beside_a_panel(
            picture, self.person.scores[0], [f"SPACE or UP {verb}   Q quit"]
        )
        others = {"BEST": self.best} | ({"GHOST": self.ghost.scores[0]} if self._agent else {})
        for row, (label, score) in enumerate(others.items()):
            write(panel, label, 0, 116 + 70 * row)
            write(panel, f"{score:,.0f}", 0, 146 + 70 * row, 0.9, BRIGHT, 2)
        if self.person.ended[0] or not self._started:
            write(panel, "Game over" if self._started else "Ready?", 0, 320, 0.9, CHOSEN, 2)
            write(panel, "Press SPACE", 0, 348, 0.6, BRIGHT)
        return canvas
