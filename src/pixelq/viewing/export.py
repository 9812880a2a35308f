"""`export`: an agent's network as an ONNX model."""

import logging
import warnings
from pathlib import Path

import torch
from torch import Tensor, nn

from pixelq.agent import Agent
from pixelq.errors import PixelqError, describe, require_extra
from pixelq.files import StrPath, replacing
from pixelq.runs.loading import load


class _PlainInputs(nn.Module):
    """Takes frames and actions as a user has them, not in replay's layout."""

    def __init__(self, agent: Agent) -> None:
        super().__init__()
        self.network, self._scale = agent.network, agent.description.reward_scale
        self._start = agent.description.interface.actions.start

    def forward(
        self, frames: Tensor, past_actions: Tensor | None = None, memory: Tensor | None = None
    ) -> tuple[Tensor, ...]:
        layout = self.network.layout
        stacks = frames.float().flatten(1)
        if layout.is_picture:
            (rows, columns), tile = layout.grid, layout.tile
            tiles = stacks.unflatten(1, (-1, rows, tile, columns, tile))
            stacks = tiles.permute(0, 2, 4, 1, 3, 5).flatten(3)
        one_hot = stacks
        if past_actions is not None:
            one_hot = (past_actions[..., None] == torch.arange(layout.actions)).flatten(1).float()
        values, memory = self.network(stacks, one_hot, memory)
        outputs = values.argmax(1) + self._start, values * self._scale
        return outputs if memory is None else (*outputs, memory)


def export(agent: Agent | StrPath, path: StrPath) -> None:
    require_extra("onnxscript", "onnx", "exporting")
    path = Path(path).expanduser()
    if path.suffix.lower() != ".onnx":
        raise PixelqError(f"the model's name must end in .onnx, not {path.name!r}")
    if not isinstance(agent, Agent):
        agent = load(agent)
    layout = agent.network.layout
    frame_type = torch.uint8 if layout.is_picture else torch.float32
    examples = {
        "frames": torch.zeros(2, layout.frames, *layout.frame_shape, dtype=frame_type),
        "past_actions": torch.zeros(2, layout.past_actions, dtype=torch.int64),
        "memory": torch.zeros(2, layout.memory),
    }
    examples = {name: example for name, example in examples.items() if example.numel()}
    batch = torch.export.Dim("batch")
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)  # it lists operators that it lacks
    try:
        with warnings.catch_warnings(action="ignore"):
            program = torch.onnx.export(
                _PlainInputs(agent).eval(),
                kwargs=examples,
                input_names=list(examples),
                output_names=["action", "q_values"] + ["next_memory"] * bool(layout.memory),
                dynamic_shapes={name: {0: batch} for name in examples},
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
