"""What a report tells of one run: what its folder holds, and what its agent does when played."""

import json
from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import cv2
import numpy as np

from pixelq.agent import Agent
from pixelq.arrays import Array
from pixelq.config.sources import dotted
from pixelq.display.notebook import data_address
from pixelq.envs.sources import GameOrMaker
from pixelq.games import PUBLISHED_RETURNS
from pixelq.learning import hardware
from pixelq.runs.folder import EVALUATION, RunFolder
from pixelq.training import trace
from pixelq.training.evaluation import evaluate, game_for, in_proportion, most_copies, play
from pixelq.training.rounds import Rounds
from pixelq.training.scores import Evaluation, described
from pixelq.training.seeds import Use, derived
from pixelq.viewing import charts
from pixelq.viewing.dashboard import fitted, heated
from pixelq.viewing.playback import Moment, Playback
from pixelq.viewing.watching import record

CLIP_STEPS, STILLS, STILL_SIDE = 300, 2, 300
FORESIGHT_EPISODES, FORESIGHT_COPIES, FORESIGHT_SECONDS = 100, 8, 5


def shown(settings: Mapping[str, Any]) -> dict[str, str]:
    return {
        key: json.dumps(value, ensure_ascii=False, default=str)
        for key, value in dotted(settings).items()
    }


class RunSummary:
    def __init__(self, folder: RunFolder, name: str, colour: str) -> None:
        self.folder, self.name, self.colour = folder, name, colour
        self._settings = settings = folder.settings()
        self.curves, self.checks = charts.read_curves(folder), charts.read_checks(folder)
        game = settings.env.id or settings.code.env.partition(" ")[0]
        self.trained_on = described(game, settings.env.args, None)
        is_as_published = not (settings.env.args or settings.env.episode_limit)
        self.published_return = PUBLISHED_RETURNS.get(settings.env.id) if is_as_published else None
        self.settings = shown(settings.model_dump(mode="json", exclude={"code"}))
        self.settings |= {f"code.{what}": name for what, name in settings.code if name}
        self.evaluation: Evaluation | None = None
        self.predicted = self.followed = np.zeros(0)
        self.clip: str | None = None
        self.clip_of = ""
        self.stills: list[list[str]] = []  # the game, the agent's view, and its saliency
        self.missing: str | None = None  # why there is no evaluation or clip
        self.agents_steps = self.curves.last.get("steps", 0)

    @property
    def random_return(self) -> float | None:
        return self.evaluation.random_return if self.evaluation else None

    def headline(self, x: str) -> tuple[float, float] | None:
        """Where the evaluation lies among the checks, unless its episodes had another cap."""
        result, columns = self.evaluation, self.curves.columns
        if not (result and len(columns[x])) or (self.checks["max_steps"] != result.max_steps).any():
            return None
        return float(np.interp(self.agents_steps, columns["steps"], columns[x])), result.mean_return

    def read_evaluation(self) -> None:
        if (self.folder.path / EVALUATION).exists():
            self.evaluation = Evaluation.read(self.folder.path / EVALUATION)

    def play(self, agent: Agent, env: GameOrMaker | None, with_clip: bool) -> None:
        self.agents_steps = agent.description.steps
        seconds = in_proportion(self.curves.last.get("seconds", 0))
        self.evaluation = self.evaluation or evaluate(agent, env, seconds=seconds)
        with hardware.borrowed_torch(1):
            self._foresee(agent, env)
            if with_clip:
                self._film(agent, env)

    def _foresee(self, agent: Agent, env: GameOrMaker | None) -> None:
        learning = self._settings.learning
        # Earlier releases did not note the discount that they had fitted.
        fixed = None if learning.fit_discount else learning.discount
        if (discount := self.curves.last.get("discount", fixed)) is None:
            return
        source, interface = game_for(agent, env)
        copies = min(most_copies(agent, source), FORESIGHT_COPIES)
        with closing(
            source.open(interface, copies, 1, trace.LONGEST * source.action_repeat)
        ) as envs:
            rounds = Rounds(agent.actor(copies), envs, FORESIGHT_EPISODES, derived(0, Use.CHECKS))
            play(rounds, FORESIGHT_SECONDS, enough_steps=CLIP_STEPS)
        unit = agent.description.reward_scale
        self.predicted, self.followed = rounds.trace.foresight(learning, discount, unit)

    def _film(self, agent: Agent, env: GameOrMaker | None) -> None:
        stills: deque[list[Array]] = deque(maxlen=STILLS)

        def moments() -> Iterator[Moment]:
            for step, moment in enumerate(playback.episode(), 1):
                # At steps 1, 2, 4, 8..., since the episode's length is not known yet.
                if step.bit_count() == 1 and moment.seen.ndim == 3:
                    seen = moment.seen
                    stills.append([moment.picture, seen, heated(seen, playback.saliency())])
                yield moment

        with (
            TemporaryDirectory() as scratch,
            closing(Playback(agent, env, None, None, seed=0, longest=CLIP_STEPS)) as playback,
        ):
            record(moments(), playback.frames_per_second, clip := Path(scratch, "clip.mp4"))
            self.clip_of = described(playback.source.name, playback.source.named_arguments, None)
            self.clip = data_address("video/mp4", clip.read_bytes())
        self.stills = [[*map(_png_address, still)] for still in stills]


def _png_address(picture: Array) -> str:
    large = fitted(np.ascontiguousarray(picture), STILL_SIDE, STILL_SIDE)
    return data_address("image/png", cv2.imencode(".png", large[..., ::-1])[1].tobytes())
