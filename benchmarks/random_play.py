"""The score of uniformly random actions, over 100 episodes of each game named.

python benchmarks/random_play.py ALE/Boxing-v5 ALE/Qbert-v5
"""

import sys
from contextlib import closing

import numpy as np

from pixelq.training.evaluation import play
from pixelq.training.plan import make_plan

COPIES, EPISODES = 10, 100


class RandomPlayer:
    def __init__(self, actions):
        self._actions, self._random = actions, np.random.default_rng(0)

    def act(self, frames, first, masks, playing):
        return self._random.integers(self._actions, size=len(frames))


if __name__ == "__main__":
    for game in sys.argv[1:]:
        plan = make_plan(game, "fast", [])
        player = RandomPlayer(plan.interface.actions.count)
        with closing(plan.source.open(plan.interface, COPIES, cores=2)) as envs:
            print(game, play(player, envs, COPIES, EPISODES, seed=0), sep="\n", flush=True)
