"""Draws the README's plot from the results of race.py."""

import json
from pathlib import Path

from matplotlib.figure import Figure
from race import RESULTS, median_seconds
from tasks import TASKS

TASK = TASKS["flappy"]
RACERS = {"pixelq": ("pixelq", "#2563eb"), "dqn": ("Stable-Baselines3, tuned", "#ea580c")}

if __name__ == "__main__":
    figure = Figure(figsize=(5.6, 3.4), dpi=130, layout="constrained")
    axes = figure.subplots()
    for racer, result in json.loads((RESULTS / "race-flappy.json").read_text()).items():
        name, colour = RACERS[racer]
        median = median_seconds(result["runs"], TASK)
        label = f"{name}: {f'{median:.1f} s' if median < float('inf') else 'not reached'}"
        for run in result["runs"]:
            seconds, _, returns = zip(*run["curve"], strict=True)
            axes.plot(seconds, returns, color=colour, alpha=0.8, label=label)
            label = None
    axes.axhline(TASK.target, color="black", linestyle=":", linewidth=1)
    axes.set(xlim=(0, None), ylim=(-8, TASK.target + 6), ylabel="mean return, 100 fresh episodes")
    axes.set_xlabel("seconds of training on two CPU cores; one line a seed")
    axes.set_title(f"Flappy Bird from pixels: time to the published {TASK.target}", fontsize=11)
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside lower center", ncols=2, frameon=False, fontsize=8)
    figure.savefig(Path(__file__).parents[1] / "docs" / "images" / "race.png")
