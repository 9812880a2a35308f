"""What can be checked of the GPU's path without a GPU."""

from pathlib import Path

import numpy as np
import pytest
import torch

import pixelq
from pixelq.learning.device import DeviceFrames
from pixelq.learning.learner import Learner
from pixelq.training import machine
from pixelq.training.plan import make_plan
from pixelq.training.session import open_session


def mirror(history, device):
    history.mirror = DeviceFrames(history.layout, len(history.ages), device)


@pytest.mark.parametrize("kind", ["small", "pooled"])
def test_pictures_kept_on_the_device_change_nothing(train, monkeypatch, kind):
    def agent(out):
        train("flappy", 1500, out=out, network__kind=kind, replay__capacity=5000)
        return Path(pixelq.resume(out, steps=5000).path).read_bytes()

    plain = agent("plain")
    monkeypatch.setattr(machine, "mirror_on_device", mirror)
    assert agent("mirrored") == plain


@pytest.mark.parametrize(("kind", "bins"), [("nature", 0), ("recurrent", 0), ("small", 51)])
def test_a_step_reads_nothing_back_and_mixes_no_devices(kind, bins):
    """Tensors on the meta device have no values, so reading one raises."""
    layer = {"network.kind": kind, "learning.double": True, "replay.capacity": 20_000}
    layer |= {"network.bins": bins, "learning.gap": 0.5, "learning.rewards": "sign"}
    plan, meta = make_plan("flappy", "fast", [layer, {"budget.steps": 3000}]), torch.device("meta")
    with open_session(plan, None) as session:
        list(session.trainer.run())
    replay = session.trainer.replay
    mirror(replay.history, meta)
    learner = Learner(session.trainer.learner.online.to(meta), plan.settings, torch.float32)
    batch = replay.sample(4, 0, np.random.default_rng(0))
    outcome = learner.descend(replay, batch, 1e-3, lambda: None)
    assert [tensor.device for tensor in outcome] == [meta] * 3
    assert outcome[1].shape == outcome[2].shape == batch.actions.shape


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
def test_an_agent_trained_on_cuda_resumes_and_plays_on_the_cpu(train):
    agent = train("toys:PictureCue-v0", 6000, out="run", device="cuda")
    assert pixelq.evaluate(agent).mean_return == 1
    resumed = pixelq.resume("run", steps=500, env="toys:PictureCue-v0")
    assert pixelq.evaluate(resumed).mean_return == 1
