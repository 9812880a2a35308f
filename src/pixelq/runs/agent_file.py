"""An agent as one safetensors file, with its description as JSON in the header."""

import hashlib
import json
import warnings
from contextlib import suppress
from pathlib import Path
from typing import Any

import safetensors
import safetensors.torch
import torch
from torch import Tensor

from pixelq.agent import Agent, Description
from pixelq.errors import PixelqError, describe
from pixelq.files import FileInUse, cannot, check_version, patiently, replacing
from pixelq.learning.encoders import CustomEncoder
from pixelq.runs.upgrades import with_its_limits_apart

# A setting that an older format lacks is off by default, as those agents had it.
FORMAT, FIRST_WITH_CHECKSUM = 6, 3
HEADER_KEY = "pixelq"
Weights = dict[str, Tensor]


def write_agent(path: Path, description: Description, weights: Weights) -> None:
    if not _finite(weights):
        raise PixelqError(f"the weights hold NaN or infinity, so {path} was not written")
    header = {"format": FORMAT} | description.model_dump(mode="json")
    tensors = {name: tensor.cpu().clone().contiguous() for name, tensor in weights.items()}
    # Not under a key of its own: safetensors writes several keys in a random order.
    header["checksum"] = _checksum(header, tensors)
    content = safetensors.torch.save(tensors, {HEADER_KEY: json.dumps(header)})
    spare = _spare(path)
    try:
        with replacing(path) as file:
            file.write(content)
        patiently(lambda: spare.unlink(missing_ok=True))
    except FileInUse, PermissionError:
        with replacing(spare) as file:
            file.write(content)
        warnings.warn(f"{path} is in use, so its newer agent is in {spare.name}", stacklevel=1)


def _spare(path: Path) -> Path:
    """Stands in for a file that another program keeps open on Windows, until the next write."""
    return path.with_name(path.name + ".newer")


def _checksum(header: dict[str, Any], weights: Weights) -> str:
    digest = hashlib.sha256(json.dumps(header).encode())
    for name, tensor in sorted(weights.items()):
        digest.update(name.encode())
        digest.update(tensor.detach().reshape(-1).view(torch.uint8).numpy().data)
    return digest.hexdigest()


def _content(path: Path) -> bytes:
    """In one read: a mapped file stays open, and one opened twice may be replaced in between."""
    if (spare := _spare(path)).is_file():
        with suppress(FileNotFoundError):
            return patiently(spare.read_bytes)
    return patiently(path.read_bytes)


def read_agent(path: Path, encoder: CustomEncoder | None = None) -> Agent:
    try:
        content = _content(path)
        weights = safetensors.torch.load(content)
        index = json.loads(content[8 : 8 + int.from_bytes(content[:8], "little")])
        header = json.loads(index["__metadata__"][HEADER_KEY])
        check_version(path, header.get("format"), FORMAT)
        checksum = header.pop("checksum", None)
        has_one = checksum is not None or header["format"] >= FIRST_WITH_CHECKSUM
        if has_one and checksum != _checksum(header, weights):
            raise PixelqError(f"{path} is damaged: its checksum does not match")
        if header.pop("format") < 3:
            header["env"] = with_its_limits_apart(header["env"])
    except OSError as error:
        raise cannot("read", path, error) from error
    except safetensors.SafetensorError as error:
        raise PixelqError(f"{path} is not an agent file, or is cut short ({error})") from error
    except (KeyError, ValueError, TypeError, AttributeError, RecursionError) as error:
        raise PixelqError(f"{path} is a safetensors file, but not a pixelq agent") from error

    try:
        description = Description.checked(header)
        outline = description.network_outline(encoder).state_dict()
    except (PixelqError, RuntimeError, OverflowError) as error:
        reason = error if isinstance(error, PixelqError) else describe(error)
        raise PixelqError(f"cannot open {path}: {reason}") from error
    if _shapes(outline) != _shapes(weights):
        whose = "that its header describes" if encoder is None else "with this encoder"
        raise PixelqError(f"the weights in {path} do not fit the network {whose}")
    if not _finite(weights):
        raise PixelqError(f"the weights in {path} hold NaN or infinity")
    with torch.random.fork_rng(devices=[]):
        network = description.new_network(encoder)
    network.load_state_dict(weights)
    agent = Agent(description, network)
    agent.path = path
    return agent


def _shapes(weights: Weights) -> dict[str, tuple[torch.Size, torch.dtype]]:
    return {name: (tensor.shape, tensor.dtype) for name, tensor in weights.items()}


def _finite(weights: Weights) -> bool:
    return all(tensor.isfinite().all() for tensor in weights.values())
