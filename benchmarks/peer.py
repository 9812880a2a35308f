"""Stable-Baselines3, with what a skilled user can give it by wrappers, callbacks and arguments."""

import copy

import numpy as np
import stable_baselines3
import torch
from peer_games import History, Scaled, open_games
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from torch import nn


class SmallNetwork(BaseFeaturesExtractor):
    """Takes the rows of `History`."""

    def __init__(self, space, shape, convolutions, dense, bfloat16):
        super().__init__(space, dense)
        self._shape, self._bfloat16 = shape, bfloat16
        layers, channels = [], shape[-1]
        for width, *geometry in convolutions:
            layers += [nn.Conv2d(channels, width, *geometry), nn.ReLU()]
            channels = width
        self.convolutions = nn.Sequential(*layers)
        inputs = self._joined(torch.zeros(1, *space.shape)).shape[1]
        self.dense = nn.Sequential(nn.Linear(inputs, dense), nn.LayerNorm(dense), nn.ReLU())

    def forward(self, rows):
        rows = rows.to(torch.bfloat16 if self._bfloat16 else rows.dtype) / History.UNIT
        with torch.autocast(rows.device.type, torch.bfloat16, self._bfloat16):
            return self.dense(self._joined(rows)).float()

    def _joined(self, rows):
        end = np.prod(self._shape)
        pictures = rows[:, :end].view(-1, *self._shape).permute(0, 3, 1, 2)
        seen = self.convolutions(pictures).permute(0, 2, 3, 1).flatten(1)
        return torch.cat([seen, rows[:, end:].to(seen.dtype)], 1)


class Peer:
    """`recipe` is a table of peer.toml."""

    def __init__(self, algorithm, task, recipe, seed, device):
        self._task, self._recipe = task, recipe
        games = self._games(recipe["copies"], recipe.get("episode_limit", 0))
        policy = {
            "net_arch": recipe["net_arch"],
            "activation_fn": nn.ReLU,
            "optimizer_class": torch.optim.AdamW,
            "optimizer_kwargs": {"weight_decay": recipe.get("weight_decay", 0), "fused": True},
        }
        if "network" in recipe:
            policy["features_extractor_class"] = SmallNetwork
            # Elsewhere bfloat16 is emulated or, on a GPU, only adds launches.
            halved = device == "cpu" and torch.cpu.get_capabilities().get("avx512_bf16", False)
            found = {"shape": games.shape, "bfloat16": halved}
            policy["features_extractor_kwargs"] = recipe["network"] | found
        self.model = getattr(stable_baselines3, algorithm.upper())(
            "MlpPolicy",
            Scaled(games, recipe["reward_unit"], recipe["reward_floor"]),
            learning_rate=lambda remaining: recipe["rate"] * remaining,
            policy_kwargs=policy,
            seed=seed,
            device=device,
            **recipe["options"],
        )
        self._average = copy.deepcopy(self.model.policy.to(memory_format=torch.channels_last))

    def _games(self, count, limit):
        recipe = self._recipe
        games = open_games(self._task, recipe.get("size"), count, limit)
        return History(games, **recipe["history"]) if "history" in recipe else games

    def learn(self, goes_on):
        model, updates = self.model, 0
        weights = [one.detach() for one in model.policy.parameters()]
        averages = [one.detach() for one in self._average.parameters()]

        def after_a_step(*_):
            nonlocal updates
            if (new := model._n_updates - updates) >= 4:
                updates += new
                share = new / min(self._recipe["average"], 1 + updates / 10)
                torch._foreach_lerp_(averages, weights, min(share, 1))
            return goes_on(model.num_timesteps, model._n_updates)

        model.learn(self._recipe["steps"], after_a_step)

    def score(self, seed):
        """The mean over each copy's first episode, played greedily with the averaged weights."""
        task = self._task
        games = self._games(task.episodes, task.max_steps)
        games.seed(seed)
        observations, totals = games.reset(), np.zeros(task.episodes)
        playing, actions = np.ones(task.episodes, bool), np.zeros(task.episodes, int)
        while playing.any():
            actions[playing] = self._average.predict(observations[playing], deterministic=True)[0]
            observations, rewards, ended, _ = games.step(actions)
            totals += playing * (rewards.clip(0) if task.counts_points else rewards)
            playing &= ~ended
        games.close()
        return totals.mean()
