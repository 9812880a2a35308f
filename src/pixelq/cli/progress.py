"""Live progress on standard error: one moving line in a terminal, plain lines when piped."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import TYPE_CHECKING, Any

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn

from pixelq.figures import figure

if TYPE_CHECKING:
    from pixelq.studies.api import StudyProgress

Metrics = dict[str, Any]
PLAIN_LINE_SECONDS = 5


def _time_left(share: float, gained: float, seconds: float) -> list[str]:
    return (
        [f"{timedelta(seconds=round((1 - share) * seconds / gained))} left"] if gained > 0 else []
    )


def describe_progress(now: Metrics, before: Metrics) -> str:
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


@contextmanager
def _progress_line() -> Iterator[tuple[Callable[[float, str], None], Console]]:
    console = Console(stderr=True)
    columns = BarColumn(bar_width=10), TextColumn("{task.description}")
    bar = Progress(*columns, console=console, auto_refresh=False)
    task = bar.add_task("", total=1)
    next_line, last_line = 0.0, ""

    def show(share: float, line: str) -> None:
        nonlocal next_line, last_line
        if console.is_terminal:
            bar.start()
            bar.update(task, completed=share, description=line, refresh=True)
        elif line != last_line and (time.monotonic() >= next_line or share == 1):
            next_line, last_line = time.monotonic() + PLAIN_LINE_SECONDS, line
            console.out(line, highlight=False)

    try:
        yield show, console
    finally:
        if bar.live.is_started:
            bar.stop()


@contextmanager
def showing_progress() -> Iterator[Callable[[Metrics], None]]:
    first: Metrics = {}

    def show(metrics: Metrics) -> None:
        nonlocal first
        first = first or metrics
        show_line(metrics["progress"], describe_progress(metrics, first))

    with _progress_line() as (show_line, _):
        yield show


@contextmanager
def showing_evaluation(episodes: int) -> Iterator[Callable[[int, int], None]]:
    def show(played: int, steps: int) -> None:
        line = f"{played:,} of {episodes:,} episodes  {steps:,} steps in each copy"
        show_line(min(played / episodes, 0.999), line)

    with _progress_line() as (show_line, _):
        yield show


@contextmanager
def showing_study_progress() -> Iterator[Callable[["StudyProgress"], None]]:
    first: tuple[float, float] | None = None

    def show(now: "StudyProgress") -> None:
        nonlocal first
        first = first or (time.monotonic(), now.share)
        if now.failure:
            console.out(now.failure, highlight=False)
        parts = [f"{now.share:4.0%}", f"{now.ended:,} of {now.runs:,} runs"]
        parts += _time_left(now.share, now.share - first[1], time.monotonic() - first[0])
        show_line(1 if now.ended == now.runs else min(now.share, 0.999), "  ".join(parts))

    with _progress_line() as (show_line, console):
        yield show
