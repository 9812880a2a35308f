"""What makes training pause between steps: a timer for saving, and signals."""

import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

SAVING_SHARE = 0.015


class Timer:
    """Falls due at an interval, which stretches if the work is slow."""

    def __init__(self, seconds: float) -> None:
        self._seconds, self._next = seconds, time.perf_counter() + seconds

    @property
    def due(self) -> bool:
        return time.perf_counter() >= self._next

    @contextmanager
    def restarting(self) -> Iterator[None]:
        started = time.perf_counter()
        yield
        now = time.perf_counter()
        self._next = now + max(self._seconds, (now - started) / SAVING_SHARE)


@contextmanager
def signals_noted() -> Iterator[list[int]]:
    """The first Ctrl-C or SIGTERM asks for a clean stop. A second Ctrl-C stops at once."""
    noted: list[int] = []

    def note(number: int, frame: object) -> None:
        if noted and number == signal.SIGINT:
            raise KeyboardInterrupt
        noted.append(number)

    in_main_thread = threading.current_thread() is threading.main_thread()
    numbers = (signal.SIGINT, signal.SIGTERM) if in_main_thread else ()
    before = {number: signal.signal(number, note) for number in numbers}
    try:
        yield noted
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
