"""Updates a second with the `nature` network, batch 32 and one update a step.

pixelq's `chuchro-gupta` preset runs beside Stable-Baselines3's DQN on the same game and pictures.
"""

import argparse
import time

import torch
from peer_games import Batch
from stable_baselines3 import DQN
from stable_baselines3.common.vec_env import VecFrameStack
from tasks import TASKS

from pixelq.training.plan import make_plan
from pixelq.training.session import open_session

WARMUP, SETTLING, TIMED = 500, 50, 500


def ours(precision, device):
    layer = {"replay.warmup": WARMUP, "machine.precision": precision, "machine.device": device}
    with open_session(make_plan("flappy", "chuchro-gupta", [layer]), None) as session:
        executor, started = session.trainer.executor, None
        for _ in session.trainer.run():
            if executor.updates == SETTLING and not started:
                started = time.perf_counter()
            if executor.updates == SETTLING + TIMED:
                return TIMED / (time.perf_counter() - started)
    raise AssertionError


def theirs(device):
    torch.set_num_threads(2)
    picture = make_plan("flappy", "chuchro-gupta", []).settings.picture
    model = DQN(
        "CnnPolicy",
        VecFrameStack(Batch(TASKS["flappy"], picture.size, count=1, limit=0), 4),
        learning_rate=1e-5,
        buffer_size=50_000,
        learning_starts=WARMUP,
        batch_size=32,
        train_freq=1,
        exploration_final_eps=1.0,  # as early in our run; it then skips the network when acting
        device=device,
        seed=0,
    )
    model.learn(WARMUP + SETTLING)
    started = time.perf_counter()
    model.learn(TIMED, reset_num_timesteps=False)
    return TIMED / (time.perf_counter() - started)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    device = parser.parse_args().device
    for _ in range(3):
        peer = theirs(device)
        rates = {precision: ours(precision, device) for precision in ("auto", "float32")}
        sides = (f"pixelq {name} {rate:.0f} ({rate / peer:.2f}x)" for name, rate in rates.items())
        print(f"Stable-Baselines3 {peer:.0f},", ", ".join(sides), flush=True)
