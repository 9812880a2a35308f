"""Speed, memory, disk and the time spent beside training, over ten times the default budget.

python benchmarks/endurance.py [SECONDS]; or, to time a cell's live curve, %run it in a notebook.
"""

import sys
from pathlib import Path

import psutil
from phases import Phases

import pixelq
from pixelq.display.cell import Cell
from pixelq.display.progress import OfTraining
from pixelq.training.session import Session

PARTS = 10
RUN = Path("runs/bench/endurance")


def disk():
    return sum(path.stat().st_size for path in RUN.iterdir()) / 1e6


def main(seconds=1200):
    parts = [{"steps": 0, "seconds": 0}]

    def note(row):
        if row["progress"] >= len(parts) / PARTS:
            speed = (row["steps"] - parts[-1]["steps"]) / (row["seconds"] - parts[-1]["seconds"])
            memory = psutil.Process().memory_info().rss / 1e6
            print(
                f"{row['seconds']:.0f} s: {speed:,.0f} steps/s, {memory:.0f} MB, disk {disk():.0f}",
                flush=True,
            )
            parts.append(row)

    phases = Phases(
        {
            "checkpoints": [(Session, "_save")],
            "checks": [(Session, "_check")],
            "progress": [(OfTraining, "__call__"), (Cell, "plot_check")],
        }
    )
    agent = pixelq.train("flappy", seconds=float(seconds), out=RUN, callback=note)
    for phase in ("checkpoints", "checks", "progress"):
        print(f"{phase}: {phases.seconds[phase] / phases.seconds.total():.1%} of the time")
    print(f"finished: disk {disk():.0f} MB")
    print(pixelq.evaluate(agent))


if __name__ == "__main__":
    main(*sys.argv[1:])
