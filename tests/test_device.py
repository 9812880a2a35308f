"""What can be checked of the GPU's path without a GPU."""

from pathlib import Path

import pytest
import torch
from torch.fx.experimental.proxy_tensor import make_fx
from torch.utils._pytree import tree_flatten, tree_unflatten

import pixelq
from pixelq.learning import hardware
from pixelq.learning.ideas import Ideas
from pixelq.learning.learner import Learner
from pixelq.training.plan import make_plan
from pixelq.training.session import open_session

VARIANTS = [
    {"network.kind": "nature"},
    {"network.kind": "recurrent"},
    {"network.bins": 51, "learning.rewards": "sign"},
]


def mirror(history, device):
    history.mirrors[0] = hardware.DeviceFrames(history.layout.streams[0], len(history.ages), device)


@pytest.mark.parametrize("kind", ["small", "pooled"])
def test_pictures_kept_on_the_device_change_nothing(train, monkeypatch, kind):
    def agent(out):
        train("flappy", 1500, out=out, network__kind=kind, replay__capacity=5000)
        return Path(pixelq.resume(out, steps=5000).path).read_bytes()

    plain = agent("plain")
    monkeypatch.setattr(hardware, "mirror_on_device", mirror)
    assert agent("mirrored") == plain


def replay_and_learners(variant):
    layer = {"learning.double": True, "learning.gap": 0.5, "learning.batch": 32}
    layer |= {"replay.capacity": 20_000, "replay.warmup": 3000, "budget.steps": 3000}
    plan = make_plan("flappy", "fast", [layer, variant])
    with open_session(plan, None) as session:
        list(session.trainer.run())

    def learner(device):
        with hardware.borrowed_torch(1):
            torch.manual_seed(0)
            network = plan.description.new_network(None).to(device)
        return Learner(network, plan.settings, Ideas(), torch.float32)

    return session.trainer.replay, learner


@pytest.mark.parametrize("variant", VARIANTS, ids=str)
def test_an_update_reads_nothing_back_and_mixes_no_devices(variant):
    """Tensors on the meta device have no values, so reading one raises."""
    (replay, make), meta = replay_and_learners(variant), torch.device("meta")
    mirror(replay.history, meta)
    learner, batch = make(meta), replay.sample(0).batch
    learner.prepare(1e-3, True, 1, 1)
    outcome = learner.update(hardware.placed(batch, meta))
    assert [tensor.device for tensor in outcome] == [meta] * 3
    assert outcome.predicted.shape == outcome.targets.shape == batch.returns.shape


@pytest.mark.parametrize("variant", VARIANTS[1:], ids=str)
def test_one_recorded_update_can_stand_for_all_as_a_cuda_graph_would(variant):
    replay, make = replay_and_learners(variant)
    eager, recorded, graph = make("cpu"), make("cpu"), None
    for count in range(12):
        batch = hardware.placed(replay.sample(count / 12).batch, hardware.CPU)
        tensors, form = tree_flatten(batch)
        for learner in (eager, recorded):
            learner.prepare(1e-3 / (1 + count), count % 5 == 0, 1, 1)
        eager.update(batch)
        if graph:
            with torch.no_grad():
                graph(*tensors)
        else:
            graph = make_fx(lambda *leaves: recorded.update(tree_unflatten(leaves, form)))(*tensors)  # noqa: B023
        for learner in (eager, recorded):
            learner.optimiser.adapt()
    torch.testing.assert_close(recorded.average.state_dict(), eager.average.state_dict())


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
def test_an_agent_trained_on_cuda_resumes_and_plays_on_the_cpu(train):
    agent = train("toys:PictureCue-v0", 6000, out="run", device="cuda")
    assert pixelq.evaluate(agent).mean_return == 1
    resumed = pixelq.resume("run", steps=500, env="toys:PictureCue-v0")
    assert pixelq.evaluate(resumed).mean_return == 1
