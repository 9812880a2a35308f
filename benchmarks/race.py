"""Wall time to Flappy Bird's published score: pixelq beside Stable-Baselines3's DQN.

Each run has a process to itself. At intervals its clock stops while it plays 100 fresh episodes,
and it ends at the first mean return over the target.
"""

import argparse
import json
import resource
import statistics
import subprocess
import sys
import time
from pathlib import Path

TARGET = 62.26
RESULTS = Path(__file__).parent / "results"
PIXELQ_BUDGET = 20
# Seconds between evaluations, and the time at which a run is given up.
PACE = {"pixelq": (0.5, PIXELQ_BUDGET), "sb3-tuned": (2.5, 400), "sb3-zoo": (30, 120)}


class Race:
    def __init__(self, racer, seed):
        self.interval, self.limit = PACE[racer]
        self.seed, self.curve = seed, []
        self.started = time.perf_counter()

    def goes_on(self, steps, make_player, picture):
        paused = time.perf_counter()
        seconds = paused - self.started
        if seconds < self.interval * (len(self.curve) + 1):
            return True
        from peer import open_games

        from pixelq.training.evaluation import play

        episodes = play(make_player(), open_games("flappy", picture, 100), 100, 100, self.seed)
        self.curve.append([round(seconds, 2), steps, round(episodes.mean_return, 2)])
        self.started += time.perf_counter() - paused
        return episodes.mean_return <= TARGET and seconds < self.limit


def race_pixelq(seed):
    import peer  # noqa: F401  (so that its import is not timed)

    from pixelq.agent import Player
    from pixelq.training.plan import make_plan
    from pixelq.training.session import open_session

    plan = make_plan("flappy", "fast", [{"seed": seed, "budget.seconds": PIXELQ_BUDGET}])
    with open_session(plan, None) as session:
        trainer, picture = session.trainer, plan.description.picture
        race = Race("pixelq", seed)
        for _ in trainer.run():
            before = race.started
            if not race.goes_on(
                trainer.counters.steps, lambda: Player(trainer.learner.average, 100), picture
            ):
                break
            trainer.counters.seconds -= race.started - before  # its schedules pause too
    return race.curve


def race_peer(racer, seed):
    import peer
    import torch

    torch.set_num_threads(2)
    model, picture, steps = (peer.tuned if racer == "sb3-tuned" else peer.zoo)(seed)
    race = Race(racer, seed)
    model.learn(
        steps, lambda *_: race.goes_on(model.num_timesteps, lambda: peer.Player(model), picture)
    )
    return race.curve


def run_alone(racer, seed):
    command = [sys.executable, __file__, "--one", racer, "--seeds", str(seed)]
    result = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)
    seconds, steps, score = result["curve"][-1]
    print(
        f"{racer} seed {seed}: {score} after {seconds} s, {steps:,} steps, {result['peak_mb']} MB"
    )
    return result


def seconds_to_target(result):
    seconds, _, score = result["curve"][-1]
    return seconds if score > TARGET else float("inf")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2, 3, 4])
    parser.add_argument("--racers", nargs="+", choices=PACE, default=list(PACE))
    parser.add_argument("--out", type=Path, default=RESULTS / "race.json")
    parser.add_argument("--one", choices=PACE, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.one:
        seed = options.seeds[0]
        curve = race_pixelq(seed) if options.one == "pixelq" else race_peer(options.one, seed)
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        peak_mb = peak // (2**20 if sys.platform == "darwin" else 2**10)
        print(json.dumps({"seed": seed, "peak_mb": peak_mb, "curve": curve}))
        return

    results = json.loads(options.out.read_text()) if options.out.exists() else {}
    for racer in options.racers:
        seeds = options.seeds[:1] if racer == "sb3-zoo" else options.seeds
        results[racer] = [run_alone(racer, seed) for seed in seeds]
        options.out.parent.mkdir(parents=True, exist_ok=True)
        options.out.write_text(json.dumps(results) + "\n")
    for racer, runs in results.items():
        print(f"{racer}: median {statistics.median(map(seconds_to_target, runs))} s")


if __name__ == "__main__":
    main()
