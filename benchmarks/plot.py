"""Draws the README's plot from the results of race.py."""

import json
import statistics
from pathlib import Path

from matplotlib.figure import Figure
from race import RESULTS, TARGET, seconds_to_target

RACERS = {
    "pixelq": ("pixelq", "#2563eb"),
    "sb3-tuned": ("Stable-Baselines3, tuned", "#ea580c"),
    "sb3-zoo": ("Stable-Baselines3, its Atari settings", "#64748b"),
}

if __name__ == "__main__":
    figure = Figure(figsize=(5.6, 3.4), dpi=130, layout="constrained")
    axes = figure.subplots()
    for racer, runs in json.loads((RESULTS / "race.json").read_text()).items():
        name, colour = RACERS[racer]
        median = statistics.median(map(seconds_to_target, runs))
        label = f"{name}: {f'{median:.0f} s' if median < float('inf') else 'not reached'}"
        for run in runs:
            seconds, _, returns = zip(*run["curve"], strict=True)
            axes.plot(seconds, returns, color=colour, alpha=0.8, label=label)
            label = None
    axes.axhline(TARGET, color="black", linestyle=":", linewidth=1)
    axes.set(xlim=(0, None), ylim=(-8, TARGET + 6), ylabel="mean return, 100 fresh episodes")
    axes.set_xlabel("seconds of training on two CPU cores; one line a seed")
    axes.set_title(f"Flappy Bird from pixels: time to the published {TARGET}", fontsize=11)
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside lower center", ncols=2, frameon=False, fontsize=9)
    figure.savefig(Path(__file__).parents[1] / "docs" / "images" / "race.png")
