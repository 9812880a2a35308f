"""Finds the agent or the run that a user means."""

from pathlib import Path
from typing import Any
from weakref import WeakSet

from pixelq.agent import Agent
from pixelq.envs.naming import short_name
from pixelq.errors import PixelqError
from pixelq.files import StrPath
from pixelq.games import GAME_IDS
from pixelq.learning.encoders import CustomEncoder
from pixelq.runs.agent_file import read_agent
from pixelq.runs.folder import BEST, CHECK_KEYS, LATEST, SETTINGS, RunFolder

SHIPPED = Path(__file__).parents[1] / "agents"
LOADED: WeakSet[Agent] = WeakSet()  # whose paths must follow if their folder is moved


def load(agent: StrPath, *, encoder: CustomEncoder | None = None) -> Agent:
    """Open an agent file, a run folder's best agent, or the shipped "flappy" or "pixelcopter".

    An agent that was trained with your own encoder needs the same `encoder` here.
    """
    path = Path(agent).expanduser()
    places = [path, path / BEST, path / LATEST]
    if (name := short_name(str(agent))) in GAME_IDS:
        places.append(SHIPPED / f"{name}.safetensors")
    for place in places:
        if place.is_file():
            LOADED.add(loaded := read_agent(place, encoder))
            return loaded
    if path.is_dir():
        raise PixelqError(f"{path} holds no agent: it is not a run, or has not saved one yet")
    raise PixelqError(
        f"there is no run folder or agent file {str(agent)!r}; "
        f"the shipped agents are {' and '.join(GAME_IDS)}"
    )


def run_of(agent: Agent) -> RunFolder | None:
    """The run whose result it is."""
    path = agent.path
    is_a_result = path and path.name in (BEST, LATEST) and path.with_name(SETTINGS).is_file()
    return RunFolder(path.parent) if path and is_a_result else None


def folder_of(run: Agent | StrPath) -> Path:
    if not isinstance(run, Agent):
        return Path(run).expanduser()
    if not (folder := run_of(run)):
        raise PixelqError("this agent has no run folder: pass one that train or resume gave")
    return folder.path


def metrics(run: Agent | StrPath, *, checks: bool = False) -> dict[str, list[Any]]:
    """A run's metrics as columns, which `pandas.DataFrame` takes; None where one is not known.

    With `checks`, how it played on fresh episodes in the course of its training.
    """
    folder = RunFolder(folder_of(run))
    folder.settings()  # refuses what is not a run
    rows = list(folder.checks() if checks else folder.metrics())
    names = CHECK_KEYS if checks else dict.fromkeys(name for row in rows for name in row)
    return {name: [row.get(name) for row in rows] for name in names}
