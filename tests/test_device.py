"""What can be checked of the GPU's path without a GPU."""

from functools import partial
from pathlib import Path

import pytest
import torch
import toys
from safetensors.torch import load_file
from torch.fx.experimental.proxy_tensor import make_fx

import pixelq
from pixelq.envs import workers
from pixelq.learning import graphs, hardware, transfers
from pixelq.learning.executor import DeviceExecutor
from pixelq.learning.ideas import Ideas
from pixelq.learning.learner import Learner, Outcome
from pixelq.learning.network import QNetwork
from pixelq.training import session
from pixelq.training.plan import make_plan

VARIANTS = [
    {"network.kind": "nature"},
    {"network.kind": "recurrent"},
    {"network.bins": 51, "learning.rewards": "sign"},
]


def mirror(history, device):
    stream, slots = history.layout.streams[0], len(history.ages)
    history.mirrors[0] = transfers.DeviceFrames(stream, slots, device)


@pytest.mark.parametrize("kind", ["small", "pooled"])
def test_pictures_kept_on_the_device_change_nothing(train, monkeypatch, as_on_cuda, kind):
    def agent(out):
        train("flappy", 1500, out=out, network__kind=kind, replay__capacity=5000)
        return Path(pixelq.resume(out, steps=5000).path).read_bytes()

    plain = agent("plain")
    as_on_cuda(lambda call: call)
    monkeypatch.setattr(transfers, "mirror_on_device", mirror)
    assert agent("mirrored") == plain


def replay_and_learner(variant, device):
    layer = {"learning.double": True, "learning.gap": 0.5, "learning.batch": 32}
    layer |= {"replay.capacity": 20_000, "replay.warmup": 3000, "budget.steps": 3000}
    plan = make_plan("flappy", "fast", [layer, variant])
    with session.open_session(plan, None) as opened:
        list(opened.trainer.run())
    network = plan.description.new_network(None).to(device)
    return opened.trainer.replay, Learner(network, plan.settings, Ideas(), torch.float32)


@pytest.mark.parametrize("variant", VARIANTS, ids=str)
def test_an_update_reads_nothing_back_and_mixes_no_devices(variant):
    """Tensors on the meta device have no values, so reading one raises."""
    replay, learner = replay_and_learner(variant, meta := torch.device("meta"))
    mirror(replay.history, meta)
    batch = replay.sample(0).batch
    learner.prepare(1e-3, True, 1, 2)
    sent = transfers.mapped(transfers.as_tensors(batch), torch.Tensor, lambda one: one.to(meta))
    outcome = learner.update(transfers.gathered(sent))
    assert [tensor.device for tensor in outcome] == [meta] * 3
    assert outcome.predicted.shape == outcome.targets.shape == batch.returns.shape


def traced(call):
    """As a CUDA graph does, it keeps the tensors that it met, and runs none of the Python again."""
    return torch.no_grad()(make_fx(call)())


@pytest.fixture
def as_on_cuda(monkeypatch):
    """Trains eagerly with PyTorch's own layers; or, once this is called, through recordings."""
    monkeypatch.setattr(QNetwork, "fuse", lambda *_: None)

    def replay_by(record):
        monkeypatch.setattr(graphs, "record", record)
        monkeypatch.setattr(session, "executor_for", lambda *given: DeviceExecutor(*given[:2]))

    return replay_by


class LateJackpot(toys.Bandit):
    """Its first large reward comes after the first updates, and changes the unit."""

    plays = 0

    def outcome(self, action):
        self.plays += 1
        reward, is_over = super().outcome(action)
        return reward + 15 * (self.plays in (170, 210)), is_over


SHORT = {"learning__batch": 16, "learning__steps_per_update": 16, "env__count": 4}
RUNS = {
    "centred": ("pixelcopter", {"target__interval": 100, "learning__double": True}),
    "memory and bins": (
        "flappy",
        {"network__kind": "recurrent", "network__bins": 21, "learning__rewards": "sign"},
    ),
    "rare large rewards": (LateJackpot, {}),
    "codes and parts": (toys.Cockpit, {}),
    "masks": (toys.Masked, {}),
}


def weights_after_a_resume(train, name, out, **more):
    game, settings = RUNS[name]
    train(game, 1000, out=out, **SHORT, **settings, **more)
    pixelq.resume(out, steps=400, env=game)
    return load_file(f"{out}/latest.safetensors")


@pytest.mark.filterwarnings("error:.*CUDA graph")
@pytest.mark.parametrize("name", RUNS)
def test_replayed_graphs_train_the_weights_of_eager_steps(train, as_on_cuda, name):
    replays = []

    def counted(call):
        replay = traced(call)
        return lambda: replays.append(None) or replay()

    eager = weights_after_a_resume(train, name, "eager")
    as_on_cuda(counted)
    torch.testing.assert_close(weights_after_a_resume(train, name, "replayed"), eager)
    assert len(replays) > 1400 / 4 + 900 / 16


def refused(call):
    call()
    try:
        raise RuntimeError("operation not permitted when stream is capturing")
    finally:
        raise RuntimeError("operation failed due to a previous error during capture")


def stale(call):
    """Right in all that it returns, but it changes nothing."""
    results = call()
    return lambda: results


@pytest.mark.parametrize(
    ("record", "own", "message"),
    [
        (refused, {}, "not permitted"),
        (stale, {}, "learning runs without a CUDA graph.*other numbers"),
        (refused, {"targets": "pixelq.rules:double_targets"}, "your own Python code"),
    ],
)
def test_what_cannot_be_replayed_goes_on_eagerly(train, as_on_cuda, record, own, message):
    eager = train(toys.Cue, 800, **SHORT, **own).path.read_bytes()
    as_on_cuda(record if record is refused else partial(only_for_updates, record))
    with pytest.warns(UserWarning, match=message):
        assert train(toys.Cue, 800, **SHORT, **own).path.read_bytes() == eager


def only_for_updates(record, call):
    return (record if len(call()) == len(Outcome._fields) else traced)(call)


def test_a_callers_choice_of_gpu_precision_is_no_obstacle(train):
    with torch.backends.flags(fp32_precision="ieee"):
        assert train(toys.Cue, 200, **SHORT).description.steps >= 200


def test_auto_leaves_a_gpu_alone(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    assert hardware.device_for(make_plan("flappy", "yenchenlin", []).settings.machine).type == "cpu"


def test_games_are_not_forked_once_cuda_is_in_use(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_initialized", lambda: True)
    assert not workers._forks()


needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")


@needs_cuda
@pytest.mark.filterwarnings("error:.*CUDA graph")
@pytest.mark.parametrize("name", RUNS)
def test_on_cuda_a_seed_repeats_and_graphs_train_the_weights_of_eager_steps(
    train, monkeypatch, name
):
    first, again = (weights_after_a_resume(train, name, out, device="cuda") for out in "ab")
    torch.testing.assert_close(first, again, rtol=0, atol=0)
    monkeypatch.setattr(session, "executor_for", lambda *given: DeviceExecutor(*given[:2], False))
    torch.testing.assert_close(first, weights_after_a_resume(train, name, "eager", device="cuda"))


@needs_cuda
def test_an_agent_trained_on_cuda_resumes_and_plays_on_the_cpu(train):
    agent = train("toys:PictureCue-v0", 6000, out="run", device="cuda")
    assert pixelq.evaluate(agent).mean_return == 1
    resumed = pixelq.resume("run", steps=500, env="toys:PictureCue-v0")
    assert pixelq.evaluate(resumed).mean_return == 1


def with_dropout(shape):
    return torch.nn.Sequential(torch.nn.Conv2d(shape[0], 4, 8, 8), torch.nn.Dropout())


@needs_cuda
@pytest.mark.filterwarnings("ignore:.*your own Python code", "error:.*CUDA graph.*(numbers|error)")
@pytest.mark.parametrize("kind", ["nature", "pooled", "residual", "dropout"])
def test_on_cuda_a_resumed_run_ends_with_the_same_weights(train, kind):
    own = {"encoder": with_dropout} if kind == "dropout" else {}
    options = {"device": "cuda"} | (own or {"network__kind": kind})
    options |= {"preset": "chuchro-gupta", "target__interval": 50}
    torch.cuda.reset_peak_memory_stats()
    train("pixelcopter", 800, out="whole", **options)
    assert torch.cuda.max_memory_allocated() > 20_000 * 80 * 80  # replay's pictures
    train("pixelcopter", 650, out="halves", **options)
    pixelq.resume("halves", steps=150, **own)
    whole, halves = (load_file(f"{run}/latest.safetensors") for run in ("whole", "halves"))
    torch.testing.assert_close(whole, halves, rtol=0, atol=0)
