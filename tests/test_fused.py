"""The compiled loops against the PyTorch layers, which define the networks."""

import sys
import time
from copy import deepcopy
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import pixelq
from pixelq.config.settings import NetworkSettings
from pixelq.learning.fused import patches, team
from pixelq.learning.fused.product import LANES, kernel, multiply
from pixelq.learning.learner import Learner
from pixelq.learning.network import QNetwork
from pixelq.replay.layout import Inputs, StreamLayout
from pixelq.training import clock


@kernel
def add_product(left, right, result):
    multiply(left, right, result, result)


@given(st.integers(0, 40), st.integers(0, 40), st.integers(1, 3), st.booleans())
@settings(max_examples=100, deadline=None, derandomize=True)
def test_the_product_is_numpys_and_stays_inside_its_result(rows, depth, blocks, turned):
    random, columns = np.random.default_rng(rows), blocks * LANES
    left = random.standard_normal((depth, rows + 1) if turned else (rows, depth + 1), np.float32)
    left = left[:, 1:].T if turned else left[:, 1:]
    right = random.standard_normal((depth, columns), np.float32)
    surroundings = np.ones((rows + 2, columns + 2), np.float32)
    expected = surroundings.copy()
    expected[1:-1, 1:-1] += left @ right
    add_product(left, right, surroundings[1:-1, 1:-1])
    np.testing.assert_allclose(surroundings, expected, atol=1e-4)


def network_and_inputs(items, size, planes, features, choices, plain_share=0, **options):
    torch.manual_seed(items)
    streams = [StreamLayout("pictures", (planes, *size))] * bool(planes)
    streams += [StreamLayout("features", (features,), (0,) * features)] * bool(features)
    network = QNetwork(NetworkSettings(whiten=True, **options), tuple(streams), choices)
    layout, stacks = network.layout, []
    for stream, encoder in zip(layout.streams, network.encoders, strict=True):
        shape = 64, *stream.grid, layout.frames * stream.depth
        stack = torch.randint(256, shape, dtype=torch.uint8) if stream.grid else torch.randn(shape)
        encoder.calibrate(stack)
        if stream.grid:  # a background, on which some tiles differ in only one number
            stack[torch.rand(shape[:3]) < plain_share] = stack[0, 0, 0].clone()
            stack[torch.rand(shape) < 0.1 / shape[3]] = 255
        stacks.append(stack[:items])
    for parameter in network.parameters():  # no bias is 0, and no gain 1
        parameter.data += 0.03 * torch.randn(parameter.shape)
    past = torch.rand(items, layout.past_actions * layout.parts * layout.widest)
    return network, Inputs(tuple(stacks), past, None, None)


def values_and_gradients(network, inputs):
    outputs = network(inputs)
    loss = (outputs.raw * torch.arange(outputs.raw.numel()).view_as(outputs.raw).sin()).sum()
    loss = sum(network.side_losses(outputs, inputs), loss)
    names, parameters = zip(*network.named_parameters(), strict=True)
    gradients = torch.autograd.grad(loss, parameters, materialize_grads=True)
    return dict(zip(names, gradients, strict=True)) | {"values": outputs.raw}


@given(
    items=st.integers(1, 35),
    size=st.sampled_from([(8, 32), (32, 8), (64, 36), (56, 40), (84, 84), (10, 10)]),
    sees=st.sampled_from([(1, 0), (3, 0), (1, 5), (0, 3)]),
    choices=st.sampled_from([(2,), (18,), (3, 2, 3)]),
    kind=st.sampled_from(["centred", "rows", "centred", "small"]),
    channels=st.sampled_from([16, 32, 16, 8]),
    frames=st.integers(1, 3),
    past_actions=st.integers(0, 2),
    dense=st.lists(st.sampled_from([7, 16, 50]), min_size=1, max_size=3),
    layer_norm=st.booleans(),
    dueling=st.booleans(),
    two_returns=st.booleans(),
    plain_share=st.sampled_from([0, 0.5, 1]),
)
@settings(max_examples=80, deadline=None, derandomize=True)
def test_values_and_gradients_are_those_of_the_layers(items, size, sees, choices, **options):
    plain, inputs = network_and_inputs(items, size, *sees, choices, **options)
    fused = deepcopy(plain)
    fused.fuse()
    expected, found = values_and_gradients(plain, inputs), values_and_gradients(fused, inputs)
    for name, tensor in expected.items():
        # Rounding can put a sum on the other side of a kink, which changes a few gradients.
        assert (found[name] - tensor).norm() <= 5e-3 * tensor.norm() + 1e-5, name


@given(
    shape=st.tuples(st.integers(1, 3), st.integers(4, 12), st.integers(4, 12), st.integers(1, 3)),
    side=st.integers(1, 4),
    stride=st.integers(1, 3),
    margins=st.tuples(*[st.tuples(st.integers(0, 2), st.integers(0, 2))] * 2),
    share=st.sampled_from([0, 0.03, 0.5]),
)
@settings(max_examples=100, deadline=None, derandomize=True)
def test_each_distinct_patch_is_listed_once_and_found_again(shape, side, stride, margins, share):
    random = np.random.default_rng(side)
    grid = random.choice(np.uint32([0, 1, 2**31]), shape, p=[1 - share, share / 2, share / 2])
    padded = np.pad(grid, [(0, 0), *margins, (0, 0)])
    windows = np.lib.stride_tricks.sliding_window_view(padded, (side, side), (1, 2))
    windows = windows[:, ::stride, ::stride].transpose(0, 1, 2, 4, 5, 3)
    listed, numbers = patches.distinct(grid, side, stride, margins)
    assert len(np.unique(listed, axis=0)) == len(listed) == numbers.max()
    assert np.array_equal(listed[numbers[..., 0] - 1], windows.reshape(*windows.shape[:3], -1))


@given(
    items=st.integers(1, 35),
    size=st.sampled_from([(80, 80), (84, 84), (37, 50)]),
    sees=st.sampled_from([(1, 0), (3, 0), (1, 5)]),
    kind=st.sampled_from(["nature", "pooled"]),
    frames=st.sampled_from([4, 4, 1]),
    past_actions=st.integers(0, 1),
    dense=st.sampled_from([[512], [250, 7]]),
    threads=st.integers(1, 3),
)
@settings(max_examples=25, deadline=None, derandomize=True)
def test_skipping_repeats_keeps_values_and_gradients(items, size, sees, threads, **options):
    plain, inputs = network_and_inputs(items, size, *sees, (3,), **options)
    pictures = inputs.stacks[0]
    pictures[:, : pictures.shape[1] // 2] = pictures[0, 0, 0].clone()
    pictures[-1] = pictures[0]
    fused = deepcopy(plain)
    fused.fuse()
    with team.of(threads):
        found = values_and_gradients(fused, inputs)
    for name, tensor in values_and_gradients(plain, inputs).items():
        assert (found[name] - tensor).norm() <= 5e-3 * tensor.norm() + 1e-5, name


@pytest.mark.parametrize("kind", ["centred", "rows"])
def test_nan_in_any_weights_reaches_the_values(kind):
    network, inputs = network_and_inputs(3, (32, 32), 1, 0, (2,), kind=kind, layer_norm=True)
    network.fuse()
    for name, _ in network.named_parameters():
        if "guess" not in name and "score.bias" not in name:
            spoilt = deepcopy(network)
            spoilt.get_parameter(name).data.view(-1)[0] = torch.nan
            assert spoilt(inputs).raw.isnan().any(), name


def test_training_on_two_threads_leaves_the_interpreter_as_it_was():
    before, during = sys.getswitchinterval(), set()
    note = lambda _: during.add(sys.getswitchinterval())  # noqa: E731
    pixelq.train("flappy", steps=1000, settings={"machine.threads": 2}, callback=note)
    assert max(during) < before == sys.getswitchinterval()


def test_compiling_for_the_first_update_is_not_charged_to_the_budget(train, monkeypatch):
    now, descend = [1.0], Learner.descend

    def compiling_at_first(learner, loss):
        if learner.updates == 1:
            time.sleep(0.2)  # by when a loop that did not wait has gone on
            now[0] += 1000
        descend(learner, loss)

    monkeypatch.setattr(clock, "time", SimpleNamespace(perf_counter=lambda: now[0]))
    monkeypatch.setattr(Learner, "descend", compiling_at_first)
    train("flappy", 3000, out="run", machine__threads=2)
    assert (now[0], pixelq.metrics("run")["seconds"][-1]) == (1001, 0)
