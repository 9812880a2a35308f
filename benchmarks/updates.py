"""Updates a second of the published presets, beside Stable-Baselines3's DQN on the same network.

Replay and the target's interval are a tenth of the presets', so that the timed updates span one
whole interval with replay full. The peer's pictures skip the threshold, which is to its advantage.
"""

import argparse
import time

import torch
from peer_games import Batch
from stable_baselines3 import DQN
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from stable_baselines3.common.vec_env import VecFrameStack
from tasks import TASKS
from torch import nn

from pixelq.training.plan import make_plan
from pixelq.training.session import open_session

PRESETS = ("chuchro-gupta", "yenchenlin")
CAPACITY, SETTLING, TIMED = 5000, 20, 1000


class Pooled(BaseFeaturesExtractor):
    def __init__(self, space):
        super().__init__(space, 256)
        convolutions = [nn.Conv2d(4, 32, 8, 4, 2), nn.Conv2d(32, 64, 4, 2, 1)]
        layers = []
        for convolution in (*convolutions, nn.Conv2d(64, 64, 3, 1, 1)):
            layers += [convolution, nn.MaxPool2d(2, ceil_mode=True), nn.ReLU()]
        self.layers = nn.Sequential(*layers, nn.Flatten(), nn.Linear(256, 256), nn.ReLU())

    def forward(self, pictures):
        return self.layers(pictures)


def ours(plan):
    with open_session(plan, None) as session:
        executor, started = session.trainer.executor, None
        for _ in session.trainer.run():
            if executor.updates == SETTLING and not started:
                started = time.perf_counter()
            if executor.updates == SETTLING + TIMED:
                return TIMED / (time.perf_counter() - started)
    raise AssertionError


def theirs(settings, device):
    torch.set_num_threads(2)
    is_pooled = settings.network.kind == "pooled"
    model = DQN(
        "CnnPolicy",
        VecFrameStack(Batch(TASKS["flappy"], settings.picture.size, count=1, limit=0), 4),
        learning_rate=settings.learning.rate,
        buffer_size=CAPACITY,
        learning_starts=CAPACITY,
        batch_size=32,
        train_freq=1,
        target_update_interval=TIMED,
        # It skips the network for a random action.
        exploration_initial_eps=settings.exploration.start,
        exploration_final_eps=settings.exploration.start,
        policy_kwargs={"net_arch": []}
        | ({"features_extractor_class": Pooled} if is_pooled else {}),
        device=device,
        seed=0,
    )
    model.learn(CAPACITY + SETTLING)
    started = time.perf_counter()
    model.learn(TIMED, reset_num_timesteps=False)
    return TIMED / (time.perf_counter() - started)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    layer = {"replay.capacity": CAPACITY, "replay.warmup": CAPACITY, "target.interval": TIMED}
    layer |= {"machine.device": options.device, "machine.threads": 2, "saving.check_share": 0}
    for preset in PRESETS * options.rounds:
        plan = make_plan("flappy", preset, [layer])
        peer, rate = theirs(plan.settings, options.device), ours(plan)
        print(f"{preset}: {rate:.0f}, Stable-Baselines3 {peer:.0f}: {rate / peer:.2f}x", flush=True)
