"""Trains the published recipes, or goes on with them, and draws their curves for the docs.

Each run is in runs/recipes/. Ctrl-C stops it, and the same command resumes it.
"""

import argparse
import csv
from pathlib import Path
from typing import NamedTuple

from matplotlib.figure import Figure

import pixelq
from pixelq.viewing.charts import colour, label_x

HERE = Path(__file__).parent
COLUMNS = "steps seconds episodes epsilon mean_return best_mean_return mean_q".split()  # noqa: SIM905
EVERY = 5  # rows of metrics, of which one is kept


class Recipe(NamedTuple):
    preset: str
    game: str
    goal: float
    settings: dict


TWO_EPOCHS = {"budget.episodes": 18_000, "budget.epochs": 2, "exploration.length": 9000}
RECIPES = {
    "copter": Recipe("chuchro-gupta", "pixelcopter", 16.89, {"budget.steps": 2_000_000}),
    "lin": Recipe("yenchenlin", "flappy", 62.26, {}),
    "flappy": Recipe("chuchro-gupta", "flappy", 62.26, TWO_EPOCHS),
}


def curve_file(name):
    return HERE / "results" / f"recipe-{name}.csv"


def train(recipe, run):
    if run.exists():
        pixelq.resume(run)
    else:
        pixelq.train(recipe.game, preset=recipe.preset, settings=recipe.settings, out=run)


def record(name, run):
    metrics = pixelq.metrics(run)
    rows = list(zip(*(metrics[column] for column in COLUMNS), strict=True))[::-EVERY][::-1]
    with curve_file(name).open("w", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(COLUMNS)
        writer.writerows([one and round(one, 3) for one in row] for row in rows)
    print(name, pixelq.evaluate(run, episodes=100), sep="\n")


def draw():
    names = [name for name in RECIPES if curve_file(name).exists()]
    figure = Figure(figsize=(9, 2.6 * len(names)), dpi=90, layout="constrained")
    for name, pair in zip(names, figure.subplots(len(names), 2, squeeze=False), strict=True):
        recipe, rows = RECIPES[name], [*csv.DictReader(curve_file(name).read_text().splitlines())]
        labels = {"mean_return": "mean return, 100 episodes", "mean_q": "predicted Q-value"}
        for axes, (column, label) in zip(pair, labels.items(), strict=True):
            points = [(int(row["episodes"]), float(row[column])) for row in rows if row[column]]
            axes.plot(*zip(*points, strict=True), color=colour(0))
            axes.set_ylabel(label)
            label_x(axes, "episodes")
        pair[0].axhline(
            recipe.goal, color="black", linestyle=":", label=f"the paper: {recipe.goal}"
        )
        pair[0].legend(frameon=False, loc="center left")
        pair[0].set_title(f"{recipe.preset} on {recipe.game}", loc="left", fontsize=10)
    figure.savefig(HERE.parent / "docs" / "images" / "recipes.png")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", choices=RECIPES, help="none only draws")
    parser.add_argument("--as-it-stands", action="store_true", help="record it without training")
    options = parser.parse_args()
    for name in options.names:
        run = Path("runs/recipes", name)
        if not options.as_it_stands:
            train(RECIPES[name], run)
        record(name, run)
    draw()
