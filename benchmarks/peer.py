"""Stable-Baselines3's DQN on pixelq's own batches of games, so that only the learners differ."""

from itertools import pairwise

import numpy as np
import torch
from gymnasium.spaces import Box, Discrete
from stable_baselines3 import DQN
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from stable_baselines3.common.vec_env import VecEnv
from torch import nn

from pixelq.config.settings import PictureSettings
from pixelq.envs.builtin import BuiltinEnvs
from pixelq.learning.actor import Actor
from pixelq.replay.layout import Layout, StreamLayout


class Stacks:
    """The last few frames of each copy, oldest first."""

    def __init__(self, depth):
        self.depth, self.frames = depth, None

    def add(self, frames, first):
        repeated = np.repeat(frames[first], self.depth, axis=1)
        if first.all():
            self.frames = repeated
        else:
            self.frames = np.concatenate([self.frames[:, 1:], frames], axis=1)
            self.frames[first] = repeated
        return self.frames


class Games(VecEnv):
    """Stable-Baselines3 expects a game that ended to start again within the same step.

    The emulator cannot, so there each reset enters replay as a step, one in about two thousand.
    """

    def __init__(self, task, picture, depth, count, seed, limit=0):
        self._envs, actions = task.open(picture, count, limit)
        self._stacks, self._seed = Stacks(depth), seed
        super().__init__(count, Box(0, 255, (depth, *picture.size), np.uint8), Discrete(actions))

    def reset(self):
        step = self._envs.reset(self._seed)
        return self._stacks.add(step.frames[0], step.first)

    def step_async(self, actions):
        self._envs.send(actions.astype(np.int64)[:, None])

    def step_wait(self):
        step = self._envs.receive()
        stacks = self._stacks.add(step.frames[0], step.first)
        ended = step.terminated | step.truncated
        infos = [{} for _ in ended]
        if ended.any():
            for copy in np.flatnonzero(ended):
                infos[copy]["terminal_observation"] = stacks[copy].copy()
                infos[copy]["TimeLimit.truncated"] = bool(step.truncated[copy])
            if isinstance(self._envs, BuiltinEnvs):
                self._envs.games.start_ended()
                stacks[ended] = self._envs.frames()[ended]
        return stacks, np.sign(step.rewards).astype(np.float32), ended, infos

    def close(self):
        self._envs.close()

    def get_attr(self, attr_name, indices=None):
        return [None] * self.num_envs

    def set_attr(self, attr_name, value, indices=None):
        raise NotImplementedError

    def env_method(self, method_name, *method_args, indices=None, **method_kwargs):
        raise NotImplementedError

    def env_is_wrapped(self, wrapper_class, indices=None):
        return [False] * self.num_envs


class SmallNetwork(BaseFeaturesExtractor):
    """Sees the newest frame and the differences between frames, each near unit range."""

    def __init__(self, space, channels, dense):
        super().__init__(space, dense)
        depth, height, width = space.shape
        cells = ((height // 4 - 1) // 2) * ((width // 4 - 1) // 2)
        self.layers = nn.Sequential(
            *(nn.Conv2d(depth, channels, 4, 4), nn.ReLU()),
            *(nn.Conv2d(channels, channels, 3, 2), nn.ReLU()),
            *(nn.Flatten(), nn.Linear(channels * cells, dense), nn.LayerNorm(dense), nn.ReLU()),
        ).to(memory_format=torch.channels_last)

    def forward(self, stacks):
        frames = stacks.unbind(1)
        changes = ((later - earlier) * 8 for earlier, later in pairwise(frames))
        inputs = torch.stack([(frames[-1] - 0.5) * 2, *changes], dim=3)
        return self.layers(inputs.permute(0, 3, 1, 2))


# Picture size, frames, games, episode limit, Adam's rate, the schedules' steps, the network's
# widths, and DQN's options.
TUNED = {
    "flappy": (
        *((64, 32), 2, 64, 500, 1e-3, 1_000_000),
        {"channels": 16, "dense": 128},
        {
            "learning_starts": 10_000,
            "gamma": 0.98,
            "n_steps": 8,
            "target_update_interval": 3200,
            "exploration_initial_eps": 0.1,
            "exploration_final_eps": 0.002,
            "exploration_fraction": 0.15,
        },
    ),
    # pixelq's Atari settings, with a learning rate that suits Adam.
    "ALE/Pong-v5": (
        *((64, 48), 3, 32, 0, 7e-4, 1_000_000),
        {"channels": 32, "dense": 256},
        {
            "learning_starts": 5_000,
            "gamma": 0.99,
            "n_steps": 3,
            "target_update_interval": 1600,
            "exploration_final_eps": 0.005,
            "exploration_fraction": 0.025,
        },
    ),
}


def tuned(task, seed):
    """Every advantage that it can take: a small picture and network, many games, n-step returns."""
    size, depth, count, limit, rate, steps, widths, options = TUNED[task.env]
    picture = PictureSettings(size=size)
    model = DQN(
        "CnnPolicy",
        Games(task, picture, depth, count, seed, limit),
        learning_rate=lambda remaining: rate * remaining,
        buffer_size=300_000,
        batch_size=128,
        train_freq=1,
        policy_kwargs={
            "features_extractor_class": SmallNetwork,
            "features_extractor_kwargs": widths,
            "net_arch": [128],
            "optimizer_kwargs": {"fused": True},
        },
        seed=seed,
        **options,
    )
    return model, picture, steps


def zoo(task, seed):
    """The Atari settings of its own zoo."""
    picture = PictureSettings(size=(84, 84))
    model = DQN(
        "CnnPolicy",
        Games(task, picture, depth=4, count=1, seed=seed),
        learning_rate=1e-4,
        buffer_size=100_000,
        learning_starts=100_000,
        batch_size=32,
        train_freq=4,
        target_update_interval=1000,
        exploration_final_eps=0.01,
        exploration_fraction=0.1,
        seed=seed,
    )
    return model, picture, 10_000_000


def actor(model, copies):
    """Plays a model greedily, in pixelq's evaluation."""
    depth, *size = model.observation_space.shape
    layout = Layout((StreamLayout("pictures", (1, *size)),), depth, 0, (int(model.action_space.n),))

    @torch.inference_mode()
    def predict(inputs):
        stacks = torch.from_numpy(inputs.stacks[0]).permute(0, 3, 1, 2).contiguous()
        return model.q_net(stacks).numpy()[:, None, None], None

    return Actor(layout, predict, copies)
