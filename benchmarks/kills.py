"""Kills training with SIGKILL at 50 random moments, some of them during a save.

Every run must then resume, finish, and give the same agent as a run that was left alone.
"""

import random
import subprocess
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

RUNS, KILLS_EACH = 10, 5
TRAIN = ["train", "flappy", "--steps=80000", "--set=saving.checkpoint_seconds=0.2"]
TRAIN += ["--set=replay.capacity=5000", "--set=machine.threads=1"]


def start(*words):
    command = [sys.executable, "-m", "pixelq", *map(str, words), "--episodes=0"]
    return subprocess.Popen(command, stderr=subprocess.DEVNULL)


def wait_until(condition, process):
    while not condition() and process.poll() is None:
        time.sleep(0.001)


def kill_and_finish(run, number):
    moments, chance = [], random.Random(number)
    for kill in range(KILLS_EACH):
        process = start("resume", run) if kill else start(*TRAIN, "--out", run)
        stale = {path.stat().st_mtime_ns for path in run.glob("*.unfinished")}
        if kill:  # wait out its start-up, then strike in that first save or some time after
            wait_until(partial(saving_since, run, stale), process)
            time.sleep(chance.uniform(0, chance.choice([0.02, 0.9, 0.9])))
        else:
            wait_until((run / "settings.toml").exists, process)
            time.sleep(chance.uniform(0, 0.8))
        assert process.poll() is None, f"{run} ended before it could be killed"
        process.kill()
        process.wait()
        saving, saved = (any(run.glob(name)) for name in ("*.unfinished", "checkpoint-*.zip"))
        moments.append(
            "during a save" if saving else "between saves" if saved else "before any save"
        )
    assert start("resume", run).wait() == 0, f"{run} did not resume"
    return moments


def saving_since(run, stale):
    try:
        return any(path.stat().st_mtime_ns not in stale for path in run.glob("check*.unfinished"))
    except FileNotFoundError:
        return False


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(2) as pool:
        whole, *runs = (Path(folder, str(number)) for number in range(RUNS + 1))
        assert start(*TRAIN, "--out", whole).wait() == 0
        moments = Counter(
            m for kills in pool.map(kill_and_finish, runs, range(RUNS)) for m in kills
        )
        agents = [(run / "latest.safetensors").read_bytes() for run in (whole, *runs)]
    identical = agents.count(agents[0]) - 1
    print(f"{moments.total()} kills: {dict(moments)}; {identical} of {RUNS} runs ended identical")
    sys.exit(identical != RUNS)
