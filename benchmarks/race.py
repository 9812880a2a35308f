"""Wall time to a score: pixelq beside Stable-Baselines3. Run it from the project's folder.

Each run has a process to itself, and the racers take turns. At intervals a run's clock stops while
it plays fresh episodes, and it ends at the first mean that reaches the target.
"""

import argparse
import json
import math
import resource
import statistics
import subprocess
import sys
import time
from pathlib import Path

from phases import profile
from racers import RACERS
from tasks import TASKS

RESULTS = Path(__file__).parent / "results"
FRESH_SEEDS = 10**6  # far from those of any training copy


def race(racer, task, seed, launched, interval, limit):
    curve, started, steps_so_far, start_up = [], None, 0, None

    def evaluate():
        nonlocal started
        paused = time.perf_counter()
        score = racer.score(FRESH_SEEDS * (1 + seed) + 1000 * len(curve))
        curve.append([round(paused - started, 2), steps_so_far, round(float(score), 2)])
        started += time.perf_counter() - paused

    def is_over():
        return bool(curve) and (curve[-1][2] >= task.target or curve[-1][0] >= limit)

    def goes_on(steps, updates):
        nonlocal started, steps_so_far, start_up
        if started is None:
            started, start_up = time.perf_counter(), round(time.time() - launched, 2)
        steps_so_far = steps
        if time.perf_counter() - started >= interval + (curve[-1][0] if curve else 0):
            evaluate()
        return not is_over()

    racer.learn(goes_on)
    if not is_over():  # its budget ended between two evaluations
        evaluate()
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    peak_mb = peak // (2**20 if sys.platform == "darwin" else 2**10)
    return {"seed": seed, "start_up": start_up, "peak_mb": peak_mb, "curve": curve}


def alone(**job):
    command = [sys.executable, __file__, "--one", json.dumps(job | {"launched": time.time()})]
    return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)


def run_one(name, task_name, device, launched, seed=None):
    """Without a seed, it profiles."""
    sys.path.append(".")  # for the examples
    if seed is None:
        with RACERS[name](task_name, 0, device, threads=1) as racer:
            return profile(racer)
    task = TASKS[task_name]
    with RACERS[name](task_name, seed, device) as racer:
        return race(racer, task, seed, launched, *task.paces[name])


def median_seconds(runs, task, from_command=False):
    """Infinite unless most runs reached the target."""

    def seconds(run):
        trained, _, score = run["curve"][-1]
        return trained + from_command * run["start_up"] if score >= task.target else math.inf

    return statistics.median(map(seconds, runs))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--task", choices=TASKS, default="flappy")
    parser.add_argument("--seeds", type=int, nargs="+", default=range(5), help="others are kept")
    parser.add_argument("--racers", nargs="+", choices=RACERS)
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--short", action="store_true", help="one seed, nothing stored")
    parser.add_argument("--one", type=json.loads, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.one:
        print(json.dumps(run_one(**options.one)))
        return

    task, path = TASKS[options.task], RESULTS / f"race-{options.task}.json"
    results = json.loads(path.read_text()) if path.exists() and not options.short else {}
    names, job = options.racers or task.paces, {"task_name": options.task, "device": options.device}
    for name in names:  # which also fills the caches
        stored = results.get(name, {}).get("runs", [])
        kept = [run for run in stored if run["seed"] not in options.seeds]
        results[name] = {"shares": name != "ppo" and alone(name=name, **job), "runs": kept}
    for seed in options.seeds[: 1 if options.short else None]:
        for name in names:
            results[name]["runs"].append(run := alone(name=name, seed=seed, **job))
            seconds, steps, score = run["curve"][-1]
            print(f"{name} seed {seed}: {score} after {seconds} s, {steps:,} steps", flush=True)
            if not options.short:
                path.write_text(json.dumps(results) + "\n")
    for name, result in results.items():
        training, command = (median_seconds(result["runs"], task, flag) for flag in (False, True))
        print(f"{name}: {training:.1f} s, {command:.1f} s from the command", result["shares"] or "")


if __name__ == "__main__":
    main()
