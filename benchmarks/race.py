"""Wall time to a score: pixelq beside Stable-Baselines3's DQN.

Each run has a process to itself. At intervals its clock stops while it plays fresh episodes, and
it ends at the first mean return that reaches the target.
"""

import argparse
import json
import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

from phases import profile
from racers import open_racer
from tasks import TASKS

RESULTS = Path(__file__).parent / "results"


def race(racer, task, seed, interval, limit):
    from pixelq.training.evaluation import play
    from pixelq.training.rounds import Rounds
    from pixelq.training.scores import summarise
    from pixelq.training.seeds import Use, derived

    curve, started, steps_so_far = [], None, 0

    def evaluate():
        nonlocal started
        paused = time.perf_counter()
        with closing(task.open(racer.picture, task.episodes, task.max_steps)[0]) as envs:
            play(
                rounds := Rounds(racer.actor(), envs, task.episodes, derived(seed, Use.EVALUATION))
            )
        result = summarise(rounds.episodes)
        curve.append([round(paused - started, 2), steps_so_far, round(result.mean_return, 2)])
        started += time.perf_counter() - paused

    def is_over():
        return bool(curve) and (curve[-1][2] >= task.target or curve[-1][0] >= limit)

    def goes_on(steps, updates):
        nonlocal started, steps_so_far
        started, steps_so_far = started or time.perf_counter(), steps
        if time.perf_counter() - started >= interval * (len(curve) + 1):
            evaluate()
        return not is_over()

    racer.learn(goes_on)
    if not is_over():  # its budget ended between two evaluations
        evaluate()
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    peak_mb = peak // (2**20 if sys.platform == "darwin" else 2**10)
    return {"seed": seed, "peak_mb": peak_mb, "curve": curve}


def alone(*words, **variables):
    command = [sys.executable, __file__, "--one", *map(str, words)]
    done = subprocess.run(command, check=True, stdout=subprocess.PIPE, env=os.environ | variables)
    return json.loads(done.stdout)


def run_one(job, name, task_name, seed):
    task = TASKS[task_name]
    with open_racer(name, task, int(seed), threads=2 if job == "race" else 1) as racer:
        return race(racer, task, int(seed), *task.paces[name]) if job == "race" else profile(racer)


def profile_twice(name, task_name):
    """The first time with no compiled code in the cache."""
    with tempfile.TemporaryDirectory() as cache:
        first, later = (alone("profile", name, task_name, 0, NUMBA_CACHE_DIR=cache) for _ in "12")
    return later | {"first_start_up": first["start_up"]}


def median_seconds(runs, task):
    """Infinite unless most runs reached the target."""
    ends = (run["curve"][-1] for run in runs)
    return statistics.median(end[0] if end[2] >= task.target else float("inf") for end in ends)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--task", choices=TASKS, default="flappy")
    parser.add_argument("--seeds", type=int, nargs="+")
    parser.add_argument("--racers", nargs="+", choices=TASKS["flappy"].paces)
    parser.add_argument("--short", action="store_true", help="one seed, no zoo, nothing stored")
    parser.add_argument("--one", nargs=4, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.one:
        print(json.dumps(run_one(*options.one)))
        return

    task, path = TASKS[options.task], RESULTS / f"race-{options.task}.json"
    results = json.loads(path.read_text()) if path.exists() and not options.short else {}
    seeds = options.seeds or range(1 if options.short else task.seeds)
    for name in options.racers or [*task.paces][: 2 if options.short else None]:
        results[name] = {"runs": []}
        # The zoo's warm-up alone outlasts the other racers, so it gets one seed and no profile.
        if name != "sb3-zoo" and options.task == "flappy":
            results[name] |= profile_twice(name, options.task)
        for seed in seeds[:1] if name == "sb3-zoo" else seeds:
            results[name]["runs"].append(run := alone("race", name, options.task, seed))
            seconds, steps, score = run["curve"][-1]
            print(
                f"{name} seed {seed}: {score} after {seconds} s, {steps:,} steps, "
                f"{run['peak_mb']} MB",
                flush=True,
            )
            if not options.short:
                path.write_text(json.dumps(results) + "\n")
    for name, result in results.items():
        print(f"{name}: median {median_seconds(result.pop('runs'), task)} s", result or "")


if __name__ == "__main__":
    main()
