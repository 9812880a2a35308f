"""Makes room for a notebook's cell that is run again."""

import os
from itertools import count
from pathlib import Path

from pixelq.errors import PixelqError
from pixelq.files import cannot
from pixelq.runs.folder import locked
from pixelq.runs.loading import LOADED


def set_aside(path: Path) -> None:
    """Moves the folder, and says so. Agents that came from it follow."""
    folder = path.resolve()
    if Path.cwd().is_relative_to(folder):
        raise PixelqError(
            f"{path} already holds results, and you are working in it; choose another"
        )
    with locked(folder):  # not from under a process that is writing to it
        places = (folder.with_name(f"{folder.name}-earlier-{number}") for number in count(1))
        place = next(one for one in places if not os.path.lexists(one))
    try:
        folder.rename(place)
        folder.mkdir()
    except OSError as error:
        raise cannot("move", path, error) from error
    for agent in LOADED:
        if agent.path and agent.path.resolve().is_relative_to(folder):
            agent.path = place / agent.path.resolve().relative_to(folder)
    print(f"What was in {path} is now beside it, in {place.name}.")
