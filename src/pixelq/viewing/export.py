"""`export`: an agent's network as an ONNX model."""

import logging
import warnings
from copy import deepcopy
from pathlib import Path

import torch
from torch import Tensor, nn

from pixelq.agent import Agent
from pixelq.errors import PixelqError, describe, require_extra
from pixelq.files import StrPath, replacing
from pixelq.replay.layout import Inputs, StreamLayout
from pixelq.runs.loading import load


class _PlainInputs(nn.Module):
    """Takes frames and actions as a user has them, not in replay's layout."""

    def __init__(self, agent: Agent) -> None:
        super().__init__()
        self.network, self._in_rewards = deepcopy(agent.network), agent.description.in_rewards
        self.network.fuse(False)
        actions, layout = agent.description.interface.actions, agent.network.layout
        self._existing = torch.arange(layout.widest) < torch.tensor(layout.choices)[:, None]
        # [part, choice, entry]: the numbers that each choice stands for.
        if actions.joint:
            levels = [[actions.entries([choice]) for choice in range(layout.widest)]]
        else:
            padded = (one + [0] * (layout.widest - len(one)) for one in actions.levels)
            levels = [[[level] for level in one] for one in padded]
        self._levels = torch.tensor(levels, dtype=torch.float64).to(
            torch.float32 if actions.is_continuous else torch.int64
        )
        self._shape = (
            actions.controls[0].shape if len(actions.controls) == 1 else (len(actions.counts),)
        )

    def forward(
        self, frames: list[Tensor], past_actions: Tensor | None = None, memory: Tensor | None = None
    ) -> tuple[Tensor, ...]:
        layout = self.network.layout
        stacks = tuple(map(_as_stored, layout.streams, frames, strict=True))
        one_hot = None
        if past_actions is not None:
            one_hot = (past_actions[..., None] == torch.arange(layout.widest)).flatten(1).float()
        found = self.network(Inputs(stacks, one_hot, None, memory))
        values, memory = self.network.q_values(found).mean(1), found.memories
        values = self._in_rewards(values.masked_fill(~self._existing, -torch.inf))
        chosen = values.argmax(2) + torch.arange(layout.parts) * layout.widest
        action = self._levels.flatten(0, 1)[chosen].reshape(-1, *self._shape)
        outputs = action, values[:, 0] if layout.parts == 1 else values
        return outputs if memory is None else (*outputs, memory)


def _as_stored(stream: StreamLayout, frames: Tensor) -> Tensor:
    stacks = frames.float().flatten(1)
    if not stream.grid:
        return stacks
    (rows, columns), tile = stream.grid, stream.tile
    tiles: Tensor = stacks.unflatten(1, (-1, rows, tile, columns, tile))
    return tiles.permute(0, 2, 4, 1, 3, 5).flatten(3)


def export(agent: Agent | StrPath, path: StrPath) -> None:
    require_extra("onnxscript", "onnx", "exporting")
    path = Path(path).expanduser()
    if path.suffix.lower() != ".onnx":
        raise PixelqError(f"the model's name must end in .onnx, not {path.name!r}")
    if not isinstance(agent, Agent):
        agent = load(agent)
    layout, streams = agent.network.layout, agent.description.interface.streams
    frames = [
        torch.zeros(2, layout.frames, *one.shape, dtype=torch.uint8 if one.grid else torch.float32)
        for one in layout.streams
    ]
    parts = [layout.parts] * (layout.parts > 1)
    others = {
        "past_actions": torch.zeros(2, layout.past_actions, *parts, dtype=torch.int64),
        "memory": torch.zeros(2, layout.memory),
    }
    others = {name: example for name, example in others.items() if example.numel()}
    names = [f"frames.{one.name}" for one in streams] if len(streams) > 1 else ["frames"]
    batch = torch.export.Dim("batch")
    for name in ("torch.onnx", "onnxscript", "onnx_ir"):  # they list what they pass over
        logging.getLogger(name).setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            program = torch.onnx.export(
                _PlainInputs(agent).eval(),
                kwargs={"frames": frames} | others,
                input_names=[*names, *others],
                output_names=["action", "q_values"] + ["next_memory"] * bool(layout.memory),
                dynamic_shapes={"frames": [{0: batch}] * len(frames)}
                | {name: {0: batch} for name in others},
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        raise PixelqError(
            f"cannot export this network: {describe(error.__cause__ or error):.300}"
        ) from error
    assert program
    model = program.model_proto
    for node in model.graph.node:
        node.ClearField("metadata_props")  # stack traces, with this computer's paths
    model.metadata_props.add(key="pixelq", value=agent.description.model_dump_json())
    with replacing(path) as file:
        file.write(model.SerializeToString())
