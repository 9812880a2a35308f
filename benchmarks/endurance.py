"""Speed, memory, disk and the time spent saving, over a run ten times the default length.

python benchmarks/endurance.py [SECONDS]
"""

import sys
import time
from pathlib import Path

import psutil

import pixelq
from pixelq.training.session import Session

PARTS = 10
RUN = Path("runs/bench/endurance")


def main(seconds=1200):
    saves, parts, save = [], [{"steps": 0, "seconds": 0}], Session._save

    def timed_save(*arguments):
        started = time.perf_counter()
        save(*arguments)
        saves.append(time.perf_counter() - started)

    def note(row):
        if row["progress"] >= len(parts) / PARTS:
            speed = (row["steps"] - parts[-1]["steps"]) / (row["seconds"] - parts[-1]["seconds"])
            memory = psutil.Process().memory_info().rss / 1e6
            disk = sum(path.stat().st_size for path in RUN.iterdir()) / 1e6
            print(
                f"{row['seconds']:.0f} s: {speed:,.0f} steps/s, {memory:.0f} MB, disk {disk:.0f}",
                flush=True,
            )
            parts.append(row)

    Session._save = timed_save
    agent = pixelq.train("flappy", seconds=float(seconds), out=RUN, callback=note)
    print(f"{len(saves)} checkpoints took {sum(saves) / float(seconds):.1%} of the time")
    print(pixelq.evaluate(agent))


if __name__ == "__main__":
    main(*sys.argv[1:])
