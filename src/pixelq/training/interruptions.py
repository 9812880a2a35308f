"""What makes training pause between steps: a timer for saving, and signals."""

import _thread
import signal
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from pixelq.envs.interface import Envs
from pixelq.errors import GameHung

SAVING_SHARE = 0.015
GRACE_SECONDS = 2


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
def signals_noted(*games: Envs | None) -> Iterator[list[int]]:
    """The first Ctrl-C or SIGTERM asks for a clean stop, and a second Ctrl-C stops at once.

    A game that is still busy after a short while, or at that second signal, is left behind.
    """
    noted: list[int] = []
    over = threading.Event()

    def note(number: int, frame: object) -> None:
        if not noted:
            noted.append(number)
            nudger.start()
        elif any(one and one.in_users_code for one in games):
            raise GameHung
        elif number == signal.SIGINT:
            raise KeyboardInterrupt

    def nudge() -> None:
        while not over.wait(GRACE_SECONDS):
            if sys.platform == "win32":
                _thread.interrupt_main(signal.SIGTERM)
            else:  # a real signal also ends a wait in the system
                signal.pthread_kill(main_thread, signal.SIGTERM)

    nudger, main_thread = threading.Thread(target=nudge), threading.get_ident()
    in_main_thread = threading.current_thread() is threading.main_thread()
    numbers = (signal.SIGINT, signal.SIGTERM) if in_main_thread else ()
    before = {number: signal.signal(number, note) for number in numbers}
    try:
        yield noted
    finally:
        over.set()
        if nudger.is_alive():
            nudger.join()
        for number, handler in before.items():
            signal.signal(number, handler)
