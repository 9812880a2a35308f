"""Progress in a notebook's cell, with a live curve of a run."""

import time

import numpy as np

from pixelq.display.lines import Display, Row
from pixelq.display.notebook import Output, data_address, rendered
from pixelq.figures import figure

REFRESH_SECONDS = 0.5
MOST_POINTS = 300
# Of the curve's own area. Matplotlib would take 50 ms a picture, which is a tenth of the run.
WIDTH, HEIGHT = 460, 150


class Cell(Display):
    def __init__(self, transient: bool) -> None:
        self._output, self._transient = Output(), transient
        self._share, self._line, self._next = 0.0, "", 0.0
        self._said: list[str] = []
        self._training: list[tuple[float, float]] = []
        self._checks: list[tuple[float, float]] = []
        self._random: float | None = None
        self._rows, self._stride, self._all_steps = 0, 1, 1.0

    def show(self, share: float, line: str) -> None:
        self._share, self._line = share, line
        if time.monotonic() >= self._next:
            self._refresh()

    def say(self, text: str) -> None:
        self._said.append(text)

    def plot(self, row: Row) -> None:
        self._all_steps = row["steps"] / (row["progress"] or 1)
        if row["mean_return"] is not None and self._rows % self._stride == 0:
            self._training.append((row["steps"], row["mean_return"]))
        if len(self._training) > MOST_POINTS:
            self._training, self._stride = self._training[::2], 2 * self._stride
        self._rows += 1

    def plot_check(self, row: Row) -> None:
        self._checks.append((row["steps"], row["mean_return"]))
        self._random = row["random_return"]

    def close(self) -> None:
        if self._transient:
            self._output.clear()
        elif self._line:
            self._refresh()

    def _refresh(self) -> None:
        html = rendered(
            "progress.html",
            share=self._share,
            line=self._line,
            said=self._said,
            curve=self._curve(),
        )
        self._output.fill(html, "\n".join([*self._said, self._line]))
        self._next = time.monotonic() + REFRESH_SECONDS

    def _curve(self) -> str | None:
        random = (
            [] if self._random is None else [(0, self._random), (self._all_steps, self._random)]
        )
        lines = {"training": self._training, "checks": sorted(self._checks), "random": random}
        if not (values := [value for line in lines.values() for _, value in line]):
            return None
        low, high = min(values), max(values)
        scale = WIDTH / max(self._all_steps, 1), -HEIGHT / (high - low or 1)
        placed = {
            name: ((np.reshape(line, (-1, 2)) - (0, low)) * scale + (0, HEIGHT)).round(1).tolist()
            for name, line in lines.items()
        }
        labels = {"low": figure(low), "high": figure(high), "steps": f"{self._all_steps:,.0f}"}
        svg = rendered("curve.svg", width=WIDTH, height=HEIGHT, **placed, **labels)
        return data_address("image/svg+xml", svg.encode())
