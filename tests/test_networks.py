from itertools import pairwise

import numpy as np
import pytest
import torch
from torch.nn import functional

from pixelq.config.settings import NetworkSettings
from pixelq.learning.centring import RINGS_ACROSS, RINGS_DOWN, Centring
from pixelq.learning.layers import Rows
from pixelq.learning.network import QNetwork
from pixelq.learning.transfers import as_tensors
from pixelq.replay.buffer import History
from pixelq.replay.layout import Inputs, StreamLayout
from pixelq.steps import Choice, Step

PLAIN = {"frames": 4, "past_actions": 0, "layer_norm": False, "dueling": False, "whiten": False}


def conv(inputs, outputs, kernel):
    return inputs * outputs * kernel**2 + outputs


def dense(inputs, outputs):
    return inputs * outputs + outputs


def network_and_stacks(shape=(80, 80), **settings):
    torch.manual_seed(0)
    network = QNetwork(NetworkSettings(**settings), (StreamLayout("pictures", (1, *shape)),), (2,))
    frames = network.layout.frames
    pictures = np.random.default_rng(0).integers(256, size=(3, frames, *shape), dtype=np.uint8)
    history = History(network.layout, 64, copies=3)
    for frame in range(frames):
        step = Step.opening((pictures[:, frame, None],))._replace(first=np.full(3, frame == 0))
        history.add(step, Choice(np.zeros((3, 1)), None, np.zeros((3, network.layout.memory))))
    return network, as_tensors(history.inputs(history.slots())), torch.tensor(pictures) / 255


THREE = conv(4, 32, 8) + conv(32, 64, 4) + conv(64, 64, 3)
SMALL = conv(4, 16, 4) + conv(16, 16, 3) + dense(1600, 128) + dense(128, 2)


@pytest.mark.parametrize(
    ("kind", "width", "encoded", "parameters"),
    [
        ("nature", 512, 6 * 6 * 64, THREE + dense(2304, 512) + dense(512, 2)),
        ("pooled", 256, 2 * 2 * 64, THREE + dense(256, 256) + dense(256, 2)),
        ("rows", 128, 20 * 24, conv(4, 16, 4) + dense(320, 24) + dense(480, 128) + dense(128, 2)),
        ("small", 128, 10 * 10 * 16, SMALL),
        ("residual", 128, 10 * 10 * 16, SMALL + 4 * conv(16, 16, 3)),
        ("recurrent", 128, 10 * 10 * 16, SMALL + 6 * dense(128, 128)),
    ],
)
def test_shapes_and_parameter_counts(kind, width, encoded, parameters):
    network, tensors, _ = network_and_stacks(kind=kind, dense=[width], **PLAIN)
    assert network.encoder.width == encoded
    assert sum(parameter.numel() for parameter in network.parameters()) == parameters
    assert network(tensors)[0].shape == (3, 2)


@pytest.mark.parametrize("shape", [(80, 80), (50, 43)])
def test_nature_on_tiles_is_the_textbook_network(shape):
    network, tensors, maps = network_and_stacks(shape, kind="nature", **PLAIN)
    first, second, third = (layer.weight for layer in network.encoder.layers[::2])
    if network.layout.streams[0].tile == 4:
        first = first.view(32, 2, 2, 4, 4, 4).permute(0, 1, 4, 2, 5, 3).reshape(32, 8, 8, 4)
    for weight, stride in ((first, 4), (second, 2), (third, 1)):
        maps = functional.conv2d(maps, weight.permute(0, 3, 1, 2), stride=stride).relu()
    torch.testing.assert_close(
        network.encoder(tensors.stacks[0]), maps.permute(0, 2, 3, 1).flatten(1)
    )


@pytest.mark.parametrize("shape", [(64, 36), (48, 48), (42, 35), (10, 10), (8, 64)])
@pytest.mark.parametrize("kind", ["centred", "rows", "small"])
def test_the_small_networks_see_every_pixel(shape, kind):
    network, inputs, _ = network_and_stacks(
        shape, kind=kind, dense=[128], frames=2, layer_norm=True
    )
    stacks = inputs.stacks[0].float().requires_grad_()
    network(inputs._replace(stacks=(stacks,)))[0].sum().backward()
    assert stacks.grad.abs().sum(0).min() > 0


def test_the_row_layer_is_a_convolution_as_wide_as_the_picture():
    layer, maps = Rows(5, 7, columns=9), torch.randn(3, 5, 4, 9)
    expected = functional.conv2d(maps, layer.weight.permute(0, 3, 1, 2), layer.bias).relu()
    torch.testing.assert_close(layer(maps), expected)


def pooled_around(cells, place, rings):
    """Along the first axis, bin by bin."""
    ends, side = [*rings, max(len(cells), rings[-1] + 1)], len(cells)
    after = [range(*pair) for pair in pairwise(ends)]
    bins = [[-one for one in ring] for ring in reversed(after)] + [[0]] + after
    return torch.stack(
        [
            cells[[place + one for one in ring if 0 <= place + one < side]].sum(0)
            / max(sum(abs(one) < side for one in ring), 1) ** 0.5
            for ring in bins
        ]
    )


@pytest.mark.parametrize(("grid", "y", "x"), [((12, 9), 0, 8), ((16, 12), 7, 3), ((3, 1), 1, 0)])
def test_centring_on_one_cell_matches_its_naive_twin(grid, y, x):
    torch.manual_seed(0)
    layer, cells = Centring(4, grid, (1, 2)), torch.rand(*grid, 4)
    layer.score.weight.data = torch.tensor([[100.0, 0, 0, 0]])
    cells[y, x, 0] = 2
    columns = pooled_around(cells.transpose(0, 1), x, RINGS_ACROSS)
    rows = torch.einsum("xyc,oxc->yo", columns, layer.rows.weight[:, 0]).relu()
    where = 2 * torch.cat([torch.eye(grid[0])[y], torch.eye(grid[1])[x]])
    expected = torch.cat([cells[y, x], pooled_around(rows, y, RINGS_DOWN).flatten(), where])
    torch.testing.assert_close(layer(cells[None].permute(0, 3, 1, 2))[0], expected)


def test_normal_initial_weights():
    network, _, _ = network_and_stacks(kind="nature", init="normal", **PLAIN)
    for parameter in network.parameters():
        if parameter.numel() > 1000:
            assert parameter.std().item() == pytest.approx(0.01, rel=0.05)


@pytest.mark.parametrize("settings", [{"kind": "recurrent"}, {"kind": "nature", "memory": True}])
def test_a_sequence_gives_the_same_values_as_its_steps_one_by_one(settings):
    network, inputs, _ = network_and_stacks(past_actions=2, **settings)
    (stacks,), past_actions, _, memories = inputs
    together, *_ = network(inputs._replace(memories=memories[:1]))
    memory = memories[:1]
    for step in range(3):
        alone, memory, _ = network(
            Inputs((stacks[step, None],), past_actions[step, None], None, memory)
        )
        torch.testing.assert_close(alone[0], together[step])
