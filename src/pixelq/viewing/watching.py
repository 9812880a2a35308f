"""`watch`: an agent in a window or in a video."""

import time
from collections.abc import Iterator, Mapping
from contextlib import closing
from itertools import chain, repeat
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from pixelq.agent import Agent
from pixelq.arrays import Array
from pixelq.display import notebook
from pixelq.envs.sources import GameOrMaker
from pixelq.files import StrPath
from pixelq.learning import hardware
from pixelq.learning.encoders import CustomEncoder
from pixelq.runs.folder import LATEST, RunFolder
from pixelq.runs.loading import load
from pixelq.training.evaluation import Request
from pixelq.viewing.dashboard import Dashboard
from pixelq.viewing.playback import Moment, Playback
from pixelq.viewing.video import write_video

VIDEO_STEPS = 900
SPEEDS = (0.125, 0.25, 0.5, 1, 2, 4, 8, 16)
REFRESH_RATE = 30
FIRST_AGENT_WAIT = 10


def watch(
    agent: Agent | StrPath,
    env: GameOrMaker | None = None,
    *,
    video: StrPath | None = None,
    max_steps: int | None = None,
    seed: int = 0,
    env_args: Mapping[str, Any] | None = None,
    encoder: CustomEncoder | None = None,
    saliency: bool = False,
) -> None:
    """Open a window on the agent's play, or write one episode to `video`, an MP4 or a GIF.

    Given a run that is still training, the window follows its latest agent. A notebook has no
    window, and plays the episode in the cell. `saliency` shows what each decision rested on.
    """
    Request.checked({"max_steps": max_steps, "seed": seed})
    follower = None
    if not isinstance(agent, Agent):
        run = RunFolder(Path(agent).expanduser())
        follower = Follower(run.path / LATEST, encoder) if run.is_unfinished() else None
        agent = follower.first() if follower else load(agent, encoder=encoder)
    in_a_cell = notebook.in_a_notebook()
    longest = VIDEO_STEPS if (video or in_a_cell) and not max_steps else 0
    with (
        closing(Playback(agent, env, env_args, max_steps, seed, longest, saliency)) as playback,
        hardware.borrowed_torch(1),
        TemporaryDirectory() as scratch,
    ):
        if video or in_a_cell:
            path = Path(video).expanduser() if video else Path(scratch, "play.mp4")
            record(playback.episode(), playback.frames_per_second, path)
            if in_a_cell:
                _in_a_cell(path)
        else:
            _in_a_window(Viewer(playback, follower))


def record(moments: Iterator[Moment], frames_per_second: float, video: Path) -> None:
    write_video(video, map(Dashboard().draw, moments), frames_per_second)


def _in_a_cell(video: Path) -> None:
    kind = "image/gif" if video.suffix.lower() == ".gif" else "video/mp4"
    address = notebook.data_address(kind, video.read_bytes())
    notebook.Output().fill(notebook.rendered("video.html", address=address), "A video")


class Follower:
    """Notices when training has written a newer agent."""

    def __init__(self, path: Path, encoder: CustomEncoder | None) -> None:
        self._path, self._encoder, self._written = path, encoder, 0

    def first(self) -> Agent:
        deadline = time.monotonic() + FIRST_AGENT_WAIT
        while not self._path.exists() and time.monotonic() < deadline:
            time.sleep(0.1)
        return load(self._path, encoder=self._encoder)

    def newer(self) -> Agent | None:
        before, self._written = self._written, self._path.stat().st_mtime_ns
        return load(self._path, encoder=self._encoder) if self._written != before else None


class Viewer:
    """What the window shows next, given the keys that were pressed."""

    def __init__(self, playback: Playback, follower: Follower | None = None) -> None:
        self._playback, self._follower = playback, follower
        self._dashboard = Dashboard()
        self.paused, self.speed, self._steps_owed = False, 1.0, 0.0
        self._start_episode()
        self.moment = next(self._moments)

    def _start_episode(self) -> None:
        episodes = (self._playback.episode() for _ in repeat(None))
        self._moments: Iterator[Moment] = chain.from_iterable(episodes)

    def refresh(self, keys: list[str]) -> Array:
        for key in keys:
            if key == "space":
                self.paused = not self.paused
            elif key == "right":
                self.paused, self._steps_owed = True, self._steps_owed + 1
            elif key in ("up", "down"):
                place = SPEEDS.index(self.speed) + (1 if key == "up" else -1)
                self.speed = SPEEDS[min(max(place, 0), len(SPEEDS) - 1)]
            elif key == "n":
                self._start_episode()
                self._steps_owed = 1
        if self._follower and (agent := self._follower.newer()):
            self._playback.take_weights(agent)
        if not self.paused:
            self._steps_owed += self.speed * self._playback.frames_per_second / REFRESH_RATE
        while self._steps_owed >= 1:
            self.moment, self._steps_owed = next(self._moments), self._steps_owed - 1

        trained = self._playback.agent.description.steps
        status = (
            f"{'paused' if self.paused else f'speed {self.speed:g}x'}, trained {trained:,} steps"
        )
        keys_help = "SPACE pause   RIGHT step", "UP, DOWN speed   N new   Q quit"
        return self._dashboard.draw(self.moment, [status, *keys_help])


def _in_a_window(viewer: Viewer) -> None:
    from pixelq.viewing.window import QUIT, Window

    with closing(Window("pixelq", "--video FILE.mp4 writes a video instead")) as window:
        while QUIT not in (keys := window.keys()):
            window.show(viewer.refresh(keys), REFRESH_RATE)
