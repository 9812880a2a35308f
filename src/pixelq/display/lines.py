"""A line of progress on standard error: moving in a terminal, and plain when piped."""

import sys
import time
from collections.abc import Mapping
from typing import Any

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn

PLAIN_LINE_SECONDS = 5
Row = Mapping[str, Any]


class Display:
    """This one shows nothing."""

    def show(self, share: float, line: str) -> None:
        pass

    def say(self, text: str) -> None:
        """Unlike the line of progress, this stays."""

    def plot(self, row: Row) -> None:
        """Takes a run's row of metrics."""

    def plot_check(self, row: Row) -> None:
        pass

    def close(self) -> None:
        pass


class PlainLines(Display):
    def __init__(self, console: Console) -> None:
        self._console, self._next, self._last = console, 0.0, ""

    def show(self, share: float, line: str) -> None:
        if line != self._last and (time.monotonic() >= self._next or share == 1):
            self._next, self._last = time.monotonic() + PLAIN_LINE_SECONDS, line
            self.say(line)

    def say(self, text: str) -> None:
        self._console.out(text, highlight=False)


class Bar(PlainLines):
    def __init__(self, console: Console, transient: bool) -> None:
        super().__init__(console)
        self._bar = Progress(
            BarColumn(bar_width=10),
            TextColumn("{task.description}"),
            console=console,
            auto_refresh=False,
            transient=transient,
            # Else what a script prints into a file would come out above the bar.
            redirect_stdout=sys.stdout.isatty(),
        )
        self._task = self._bar.add_task("", total=1)

    def show(self, share: float, line: str) -> None:
        self._bar.start()
        self._bar.update(self._task, completed=share, description=line, refresh=True)

    def close(self) -> None:
        if self._bar.live.is_started:
            self._bar.stop()
