"""Scores runs of the built-in games twice: by `evaluate`, and from RGB frames through `act`.

python benchmarks/full_frames.py EPISODES RUN...
"""

import sys

import gymnasium

import pixelq
from pixelq.games import GAME_IDS
from pixelq.training.episodes import Episode
from pixelq.training.scores import summarise


def through_act(agent, episodes):
    env, played = gymnasium.make(GAME_IDS[agent.description.env.id]), []
    for seed in range(episodes):
        frame, info = env.reset(seed=seed)
        agent.reset()
        total, dead, capped = 0, False, False
        while not (dead or capped):
            frame, reward, dead, capped, info = env.step(agent.act(frame))
            total += reward
        played.append(Episode(0, total, info["score"], not dead))
    return summarise(played)


if __name__ == "__main__":
    for run in sys.argv[2:]:
        agent = pixelq.load(run)
        results = {"evaluate": pixelq.evaluate(agent), "act": through_act(agent, int(sys.argv[1]))}
        for way, result in results.items():
            low, high = result.return_interval
            print(f"{run} {way}: {result.mean_return:.1f} ({low:.1f} to {high:.1f})", flush=True)
