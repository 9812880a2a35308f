"""The published presets' quick paths, against their sources' equations in plain PyTorch."""

from copy import deepcopy
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn
from torch.nn import functional

import pixelq
from pixelq.learning import hardware
from pixelq.replay.buffer import History
from pixelq.replay.layout import Layout, StreamLayout
from pixelq.steps import Choice, Step
from pixelq.training.plan import make_plan
from pixelq.training.session import open_session
from pixelq.training.target_values import TargetValues, are_worth_keeping


def nature():
    convolutions = nn.Conv2d(4, 32, 8, 4), nn.Conv2d(32, 64, 4, 2), nn.Conv2d(64, 64, 3)
    return [layer for one in convolutions for layer in (one, nn.ReLU())], 6 * 6 * 64, 512


def pooled():
    convolutions = nn.Conv2d(4, 32, 8, 4, 2), nn.Conv2d(32, 64, 4, 2, 1), nn.Conv2d(64, 64, 3, 1, 1)
    pool = nn.MaxPool2d(2, ceil_mode=True)
    return [layer for one in convolutions for layer in (one, nn.ReLU(), pool)], 2 * 2 * 64, 256


def planes(tiles, side):
    """From [item, row, column, frame * side * side] to [item, frame, y, x]."""
    return functional.pixel_shuffle(torch.as_tensor(tiles).permute(0, 3, 1, 2), side)


def as_the_twins(network):
    """PyTorch's layers have their channels first."""
    first, *others = (one.detach().clone() for one in network.parameters())
    weights = [planes(first, network.layout.streams[0].tile)]
    weights += [one.permute(0, 3, 1, 2) if one.ndim == 4 else one for one in others]
    weights[6] = weights[6].unflatten(1, (-1, 64)).transpose(1, 2).flatten(1)
    return weights


@pytest.mark.parametrize(
    ("preset", "layers", "loss_of"),
    [("chuchro-gupta", nature, functional.huber_loss), ("yenchenlin", pooled, functional.mse_loss)],
)
def test_updates_are_those_of_the_equations(preset, layers, loss_of):
    small = {"replay.capacity": 200, "replay.warmup": 190, "budget.steps": 220}
    plan = make_plan("flappy", preset, [small | {"target.interval": 15, "machine.threads": 2}])
    convolutions, width, dense = layers()
    twin = nn.Sequential(
        *convolutions, nn.Flatten(), nn.Linear(width, dense), nn.ReLU(), nn.Linear(dense, 2)
    )
    adam = torch.optim.Adam(twin.parameters(), plan.settings.learning.rate)

    with open_session(plan, None) as session:
        executor = session.trainer.executor
        network, update = executor.learner.online, executor.update
        start, tile = as_the_twins(network), network.layout.streams[0].tile
        for parameter, weights in zip(twin.parameters(), start, strict=True):
            parameter.data.copy_(weights)
        target = deepcopy(twin) if preset == "chuchro-gupta" else twin

        def update_both(draw, tick):
            batch = draw.batch
            assert bool(batch.next_target_values) == (target is not twin)
            if tick.copy_to_target:
                target.load_state_dict(twin.state_dict())
            now, later = (planes(one.stacks[0], tile) / 255 for one in batch[:2])
            goes_on = torch.tensor(batch.discounts > 0)
            goal = torch.tensor(batch.returns) + 0.99 * goes_on * target(later).amax(1).detach()
            predicted = twin(now)[np.arange(32), batch.actions]
            adam.zero_grad()
            loss_of(predicted, goal).backward()
            adam.step()
            ours = update(draw, tick)
            assert ours().errors == pytest.approx((predicted - goal).abs().tolist(), abs=2e-6)
            return ours

        executor.update = update_both
        list(session.trainer.run())

    assert executor.updates == 29
    for before, ours, theirs in zip(start, as_the_twins(network), twin.parameters(), strict=True):
        assert (ours - theirs).norm() < 0.02 * (theirs - before).norm()


@given(st.integers(1, 5), st.integers(10, 300), st.integers(0, 100))
@settings(max_examples=25)
def test_kept_target_values_follow_the_ring_and_the_target(copies, rows, seed):
    random = np.random.default_rng(seed)
    history = History(Layout((StreamLayout("features", (1,), (0,)),), 4, 0, (4,)), rows, copies)
    learner = SimpleNamespace(target_version=0, target=None)
    kept = TargetValues(history, learner)

    def predict(_, inputs):
        return inputs.stacks[0][:, None, None] + learner.target_version, None

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(hardware, "predict", predict)
        for _ in range(3 * rows):
            step = Step.opening((random.random((copies, 1), np.float32),))
            step.first[:] = history.rows_added == 0
            history.add(step, Choice(np.zeros((copies, 1), np.int64), None, None))
            learner.target_version += random.random() < 0.005
            slots = random.integers(history.filled, size=8)
            assert np.array_equal(kept.at(slots), predict(None, history.inputs(slots))[0])


@pytest.mark.parametrize("preset", ["chuchro-gupta", "yenchenlin"])
def test_a_resumed_run_ends_with_the_same_weights(train, preset):
    small = {"replay__capacity": 200, "replay__warmup": 190, "machine__threads": 2}
    small |= {"target__interval": 15} if preset == "chuchro-gupta" else {}
    train("pixelcopter", 230, out="whole", preset=preset, **small)
    train("pixelcopter", 210, out="halves", preset=preset, **small)
    pixelq.resume("halves", steps=20)
    whole, halves = (Path(run, "latest.safetensors").read_bytes() for run in ("whole", "halves"))
    assert whole == halves


def test_averaging_can_begin_and_end_at_a_resume(train):
    def resumed_with(average):
        path = Path("run/settings.toml")
        lines = path.read_text().splitlines()
        edited = [f"average = {average}" if one.startswith("average =") else one for one in lines]
        path.write_text("\n".join(edited))
        pixelq.resume("run", steps=1)
        return pixelq.load("run/latest.safetensors").network.first.weight

    train("flappy", 1500, out="run", learning__average=1)
    trained = pixelq.load("run/latest.safetensors").network.first.weight
    for average in (50, 1):
        assert (resumed_with(average) - trained).norm() < 0.05 * trained.norm()


@pytest.mark.parametrize(
    ("change", "are_kept"),
    [({}, True), ({"learning.rewards": "scaled"}, False), ({"target.interval": 1000}, False)],
)
def test_target_values_are_kept_only_where_they_last(change, are_kept):
    plan = make_plan("pixelcopter", "chuchro-gupta", [change])
    with open_session(plan, None) as session:
        assert are_worth_keeping(plan.settings, session.trainer.executor.learner) == are_kept
