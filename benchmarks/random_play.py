"""The score of uniformly random actions, over 100 episodes of each game named.

python benchmarks/random_play.py ALE/Boxing-v5 ALE/Qbert-v5
"""

import sys
from contextlib import closing

import numpy as np

from pixelq.training.evaluation import play
from pixelq.training.plan import make_plan

COPIES, EPISODES = 10, 100


class RandomActor:
    def __init__(self, choices):
        self._choices, self._random = choices, np.random.default_rng(0)

    def see(self, step):
        pass

    def choose(self, playing):
        return self._random.integers(self._choices, size=(len(playing), len(self._choices)))


if __name__ == "__main__":
    for game in sys.argv[1:]:
        plan = make_plan(game, "fast", [])
        actor = RandomActor(plan.interface.actions.choices)
        with closing(plan.source.open(plan.interface, COPIES, cores=2)) as envs:
            print(game, play(actor, envs, COPIES, EPISODES, seed=0), sep="\n", flush=True)
