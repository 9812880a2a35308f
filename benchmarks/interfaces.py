"""The time of each call that users make."""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import gymnasium
import numpy as np

import pixelq
from pixelq.games import GAME_IDS


def microseconds(call, repeats=2000):
    call()
    started = time.perf_counter()
    for _ in range(repeats):
        call()
    return (time.perf_counter() - started) / repeats * 1e6


def time_game(game, env_id):
    env, agent = gymnasium.make(env_id), pixelq.load(game)
    frame, _ = env.reset(seed=0)
    print(f"{game} step: {microseconds(lambda: env.step(0)):.0f} us")
    print(f"{game} agent.act: {microseconds(lambda: agent.act(frame)):.0f} us")
    envs, actions = gymnasium.make_vec(env_id, num_envs=64), np.zeros(64, int)
    envs.reset(seed=0)
    print(f"{game} step of 64: {microseconds(lambda: envs.step(actions), 200):.0f} us")


def time_command(*words, cache=None):
    settings = [f"NUMBA_CACHE_DIR={cache}"] if cache else []
    started = time.perf_counter()
    command = ["env", *settings, sys.executable, "-m", "pixelq", *map(str, words)]
    subprocess.run(command, check=True, capture_output=True)
    shown = " ".join(str(getattr(word, "name", word)) for word in words)
    print(f"{shown}{', compiling' * bool(cache)}: {time.perf_counter() - started:.1f} s")


if __name__ == "__main__":
    for game, env_id in GAME_IDS.items():
        time_game(game, env_id)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        first_update = "train", "flappy", "--steps=5200", "--set=replay.warmup=5000"
        first_update += "--episodes=0", "--out"
        started = time.perf_counter()
        subprocess.run([sys.executable, "-c", "import torch"], check=True)
        print(f"import torch: {time.perf_counter() - started:.1f} s")
        time_command("--help")
        time_command(*first_update, folder / "first", cache=folder / "cache")
        time_command(*first_update, folder / "run")
        for game in GAME_IDS:
            time_command("eval", game)
        time_command("watch", "flappy", "--video", folder / "a.mp4")
        time_command("report", folder / "run")
        time_command("export", "flappy", folder / "a.onnx")
