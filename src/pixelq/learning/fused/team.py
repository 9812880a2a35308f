"""Threads that share out compiled work. PyTorch's own would spin beside them, and are left off."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import pairwise

# Each thread hands the interpreter on a dozen times a pass, so more would mostly queue for it.
MOST_THREADS = 8
_team: ContextVar[tuple[int, ThreadPoolExecutor] | None] = ContextVar("team", default=None)


@contextmanager
def of(threads: int) -> Iterator[None]:
    size = min(threads, MOST_THREADS)
    with ThreadPoolExecutor(size, "pixelq-team") as helpers, _team.set((size, helpers)):
        yield


def shares(count: int, fewest: int) -> list[slice]:
    """Of `count` things, a share for each thread that can be given `fewest`."""
    team = _team.get()
    threads = max(min(team[0] if team else 1, count // fewest), 1)
    return [slice(*ends) for ends in pairwise(count * n // threads for n in range(threads + 1))]


def each[Piece, Result](work: Callable[[Piece], Result], pieces: Sequence[Piece]) -> list[Result]:
    team = _team.get()
    if not team or len(pieces) == 1:
        return [work(piece) for piece in pieces]
    others = [team[1].submit(work, piece) for piece in pieces[1:]]
    try:
        return [work(pieces[0]), *(other.result() for other in others)]
    finally:
        wait(others)
