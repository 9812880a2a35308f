"""Finds the agent that a user means."""

from pathlib import Path

from pixelq.agent import Agent
from pixelq.envs.naming import short_name
from pixelq.errors import PixelqError
from pixelq.files import StrPath
from pixelq.games import GAME_IDS
from pixelq.learning.encoders import CustomEncoder
from pixelq.runs.agent_file import read_agent
from pixelq.runs.folder import BEST, LATEST

SHIPPED = Path(__file__).parents[1] / "agents"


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
            return read_agent(place, encoder)
    if path.is_dir():
        raise PixelqError(f"{path} holds no agent: it is not a run, or has not saved one yet")
    raise PixelqError(
        f"there is no run folder or agent file {str(agent)!r}; "
        f"the shipped agents are {' and '.join(GAME_IDS)}"
    )
