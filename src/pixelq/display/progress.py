"""Chooses where progress goes, and puts it into words."""

import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from contextvars import ContextVar
from datetime import timedelta

from rich.console import Console

from pixelq.display.cell import Cell
from pixelq.display.lines import Bar, Display, PlainLines, Row
from pixelq.display.notebook import in_a_notebook
from pixelq.figures import figure

_is_taken = ContextVar("is_taken", default=False)


@contextmanager
def showing(wanted: bool | None, transient: bool = False) -> Iterator[Display]:
    """None: wherever someone can watch, unless this call comes from another's callback."""
    console, display = Console(stderr=True), Display()
    if wanted or (wanted is None and not _is_taken.get()):
        if in_a_notebook():
            display = Cell(transient)
        elif console.is_terminal:
            display = Bar(console, transient)
        elif wanted:
            display = PlainLines(console)
    before = _is_taken.set(True)
    try:
        with closing(display):
            yield display
    finally:
        _is_taken.reset(before)


def _time_left(share: float, gained: float, seconds: float) -> list[str]:
    return (
        [f"{timedelta(seconds=round((1 - share) * seconds / gained))} left"] if gained > 0 else []
    )


def describe_progress(now: Row, before: Row) -> str:
    """Speed and time left are measured since `before`."""
    seconds, steps, progress = (now[key] - before[key] for key in ("seconds", "steps", "progress"))
    score = "-" if now["mean_score"] is None else figure(now["mean_score"])
    parts = [f"{now['progress']:4.0%}", f"{now['steps']:,} steps"]
    if seconds > 0:
        parts.append(f"{steps / seconds:,.0f}/s")
    parts.append(f"score {score}")
    if now["capped"]:
        parts.append(f"{now['capped']:,} capped")
    if now["epsilon"] is not None:
        parts.append(f"epsilon {now['epsilon']:.3f}")
    parts[1:1] = _time_left(now["progress"], progress, seconds)
    return "  ".join(parts)


class OfTraining:
    def __init__(self, display: Display) -> None:
        self._display = display
        self._first: Row = {}

    def __call__(self, row: Row) -> None:
        self._first = self._first or row
        self._display.plot(row)
        self._display.show(row["progress"], describe_progress(row, self._first))


def show_evaluation(display: Display, episodes: int, played: int, steps: int) -> None:
    line = f"{played:,} of {episodes:,} episodes  {steps:,} steps in each copy"
    display.show(min(played / episodes, 0.999), line)


class OfAStudy:
    def __init__(self, display: Display, share: float) -> None:
        """`share` was done earlier."""
        self._display, self._started, self._first_share = display, time.monotonic(), share

    def __call__(self, runs: int, ended: int, share: float, failure: str | None) -> None:
        if failure:
            self._display.say(failure)
        parts = [f"{share:4.0%}", f"{ended:,} of {runs:,} runs"]
        parts += _time_left(share, share - self._first_share, time.monotonic() - self._started)
        self._display.show(1 if ended == runs else min(share, 0.999), "  ".join(parts))
