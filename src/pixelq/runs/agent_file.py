"""An agent as one safetensors file, with its description as JSON in the header."""

import json
from pathlib import Path

import safetensors
import safetensors.torch
import torch
from torch import Tensor

from pixelq.agent import Agent, Description
from pixelq.errors import PixelqError, describe
from pixelq.files import cannot, check_version, replacing
from pixelq.learning.encoders import CustomEncoder

FORMAT = 2  # format 1 lacks network.bins, and its default is what those agents have
HEADER_KEY = "pixelq"
Weights = dict[str, Tensor]


def write_agent(path: Path, description: Description, weights: Weights) -> None:
    if not _finite(weights):
        raise PixelqError(f"the weights hold NaN or infinity, so {path} was not written")
    header = json.dumps({"format": FORMAT} | description.model_dump(mode="json"))
    tensors = {name: tensor.cpu().clone().contiguous() for name, tensor in weights.items()}
    with replacing(path) as file:
        file.write(safetensors.torch.save(tensors, {HEADER_KEY: header}))


def read_agent(path: Path, encoder: CustomEncoder | None = None) -> Agent:
    try:
        with safetensors.safe_open(path, "pt") as file:
            header = json.loads((file.metadata() or {})[HEADER_KEY])
            check_version(path, header.pop("format", None), FORMAT)
            weights = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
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
