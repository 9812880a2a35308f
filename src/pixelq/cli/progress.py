"""Live progress on standard error: one moving line in a terminal, plain lines when piped."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import Any

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn

Metrics = dict[str, Any]
PLAIN_LINE_SECONDS = 5


def describe_progress(now: Metrics, before: Metrics) -> str:
    """Speed and time left are measured since `before`."""
    seconds, steps, progress = (now[key] - before[key] for key in ("seconds", "steps", "progress"))
    score = "-" if now["mean_score"] is None else f"{now['mean_score']:,.1f}"
    parts = [f"{now['progress']:4.0%}", f"{now['steps']:,} steps"]
    if seconds > 0:
        parts.append(f"{steps / seconds:,.0f}/s")
    parts += [f"score {score}", f"epsilon {now['epsilon']:.3f}"]
    if now["capped"]:
        parts.insert(-1, f"{now['capped']:,} capped")
    if progress > 0:
        parts.insert(
            1, f"{timedelta(seconds=round((1 - now['progress']) * seconds / progress))} left"
        )
    return "  ".join(parts)


@contextmanager
def showing_progress() -> Iterator[Callable[[Metrics], None]]:
    console = Console(stderr=True)
    columns = BarColumn(bar_width=10), TextColumn("{task.description}")
    bar = Progress(*columns, console=console, auto_refresh=False)
    task = bar.add_task("", total=1)
    first: Metrics = {}
    next_line = 0.0

    def show(metrics: Metrics) -> None:
        nonlocal first, next_line
        first = first or metrics
        line = describe_progress(metrics, first)
        if console.is_terminal:
            bar.start()
            bar.update(task, completed=metrics["progress"], description=line, refresh=True)
        elif time.monotonic() >= next_line or metrics["progress"] == 1:
            next_line = time.monotonic() + PLAIN_LINE_SECONDS
            console.out(line, highlight=False)

    try:
        yield show
    finally:
        if bar.live.is_started:
            bar.stop()
