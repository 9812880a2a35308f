"""Splits an observation into named streams: pictures, grids of codes, and one row of features."""

from collections.abc import Sequence
from typing import Any

from gymnasium import Space, spaces

from pixelq.config.settings import PictureSettings
from pixelq.envs.codes import Codes, Wanted, is_grid_of_codes
from pixelq.envs.features import Features
from pixelq.envs.pictures import Pictures, is_picture
from pixelq.envs.spaces import Part, Place, leaves
from pixelq.errors import PixelqError

Stream = Pictures | Codes | Features
MASK = "action_mask"
NUMERIC = spaces.Box | spaces.MultiBinary | spaces.Discrete | spaces.MultiDiscrete


def left_out(space: Space[Any]) -> list[Place]:
    """Text, and whatever else is not an array of a fixed size."""
    return [path for path, leaf in leaves(space) if not isinstance(leaf, NUMERIC)]


def _usable(space: Space[Any], sample: Any) -> list[tuple[Part, Space[Any]]]:
    numeric = [(path, leaf) for path, leaf in leaves(space) if isinstance(leaf, NUMERIC)]
    if not numeric:
        raise PixelqError(
            f"cannot learn from a {type(space).__name__} observation; --pixels learns from render()"
        )
    unmasked = [one for one in numeric if one[0][:1] != (MASK,)]
    return [(Part.of(path, leaf, sample), leaf) for path, leaf in unmasked or numeric]


def streams_of(
    space: Space[Any], samples: Sequence[Any], settings: PictureSettings, codes: Wanted
) -> tuple[Stream, ...]:
    streams: list[Stream] = []
    numbers = []
    for part, leaf in _usable(space, samples[0]):
        if is_grid_of_codes(part, leaf, samples, codes):
            streams.append(Codes.of(part))
        elif is_picture(leaf, part.shape):
            streams.append(Pictures.of(part, leaf, samples, settings))
        else:
            numbers.append(part)
    return (*streams, *([Features.checked({"parts": numbers})] if numbers else []))


def refitted(stream: Stream, space: Space[Any], samples: Sequence[Any]) -> Stream:
    """An agent's stream for this game: as it is, or from pictures of another size or form."""
    found = {path: leaf for path, leaf in leaves(space) if isinstance(leaf, NUMERIC)}
    ours = stream.parts if isinstance(stream, Features) else (stream.source,)
    theirs = [Part.of(one.path, found[one.path], samples[0]) for one in ours if one.path in found]
    if len(theirs) == len(ours):
        if theirs == [*ours] or (stream.kind == "codes" and theirs[0].shape == ours[0].shape):
            return stream
        leaf = found[ours[0].path]
        if isinstance(stream, Pictures) and is_picture(leaf, theirs[0].shape):
            other = Pictures.of(theirs[0], leaf, samples, stream.settings)
            if other.planes == stream.planes:
                return other.with_cells_of(stream)
    offered = streams_of(space, samples, PictureSettings(size="auto"), "auto")
    raise PixelqError(
        f"the agent sees {stream.summary}, and this environment gives another form: "
        + ", ".join(one.summary for one in offered)
    )
