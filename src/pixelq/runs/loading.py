"""Finds the agent that a user means."""

from pathlib import Path

from pixelq.agent import Agent
from pixelq.errors import PixelqError
from pixelq.files import StrPath
from pixelq.learning.encoders import CustomEncoder
from pixelq.runs.agent_file import read_agent
from pixelq.runs.folder import BEST, LATEST


def load(agent: StrPath, *, encoder: CustomEncoder | None = None) -> Agent:
    """Open an agent file, or a run folder's best agent.

    An agent that was trained with your own encoder needs the same `encoder` here.
    """
    path = Path(agent).expanduser()
    if path.is_dir():
        saved = [path / name for name in (BEST, LATEST) if (path / name).exists()]
        if not saved:
            raise PixelqError(f"{path} holds no agent: it is not a run, or has not saved one yet")
        path = saved[0]
    elif not path.exists():
        raise PixelqError(f"there is no run folder or agent file {str(agent)!r}")
    return read_agent(path, encoder)
