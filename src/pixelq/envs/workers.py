"""Where copies of a game live: in this process, or in another that answers over a pipe."""

import gc
import multiprocessing
import pickle
import signal
import sys
import traceback
import warnings
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any

import cloudpickle
import cv2
import psutil
from loky.backend import get_context

from pixelq.envs.copies import Copies, Recipe
from pixelq.envs.game import blaming_the_environment
from pixelq.errors import EnvironmentFailure, PixelqError, describe

CLOSING_SECONDS = 3


class Local:
    """Does the work only when the answer is wanted, so that a run can be saved in between."""

    def __init__(self, recipe: Recipe, numbers: range) -> None:
        self._copies = Copies(recipe, numbers)

    def ask(self, method: str, *arguments: Any) -> None:
        self._request = method, arguments

    def answer(self) -> Any:
        method, arguments = self._request
        return getattr(self._copies, method)(*arguments)

    def close(self) -> None:
        self._copies.close()


class WorkersTraceback(Exception):
    """As text, since not every exception can be pickled."""


def _forks() -> bool:
    """On Linux, unless the program chose to spawn, or has what a child must not inherit: a pygame
    window, CUDA, or Ray's connections, which crash it even after they were shut down.

    Python's own default starts afresh, and each process then spends seconds and up to 400 MB on
    importing the game again. A game may need dozens of processes.
    """
    # "forkserver" tells nothing: any use of multiprocessing, even a lock, sets it.
    may = sys.platform == "linux" and multiprocessing.get_start_method(True) != "spawn"
    display = sys.modules.get("pygame.display")
    on_screen = (
        display and display.get_init() and display.get_driver() not in ("dummy", "offscreen")
    )
    on_cuda = (cuda := sys.modules.get("torch.cuda")) and cuda.is_initialized()
    return may and not on_screen and not on_cuda and "ray" not in sys.modules


def why_it_cannot_move(recipe: object) -> str | None:
    """To another process."""
    if multiprocessing.current_process().daemon:
        return "this is a daemon process, which may start none"
    try:
        _forks() or cloudpickle.dumps(recipe)
    except Exception as error:  # pickling runs the game's own code, and evaluates its annotations
        return describe(error)
    return None


class Worker:
    def __init__(self, recipe: Recipe, numbers: range) -> None:
        if reason := why_it_cannot_move(recipe):
            raise PixelqError(
                f"the game needs other processes, and cannot be sent to them ({reason}); put it in "
                "a module of its own, or set env.count=1 and env.stepping='serial'"
            )
        # Unlike the standard library's other ways, loky's does not run the user's script again.
        context: Any = multiprocessing.get_context("fork") if _forks() else get_context("loky")
        self._pipe, its_end = context.Pipe()
        arguments = (recipe, self._pipe) if _forks() else (cloudpickle.dumps(recipe), None)
        self._process = context.Process(target=_serve, args=(its_end, numbers, *arguments))
        self._process.daemon = True
        threads = cv2.getNumThreads()
        cv2.setNumThreads(1)  # its threads do not survive a fork, and a child would wait for them
        with warnings.catch_warnings():  # the child leaves those threads and torch's alone
            warnings.filterwarnings("ignore", ".*multi-threaded", DeprecationWarning)
            self._process.start()
        cv2.setNumThreads(threads)
        its_end.close()
        self._owes_an_answer = False

    def ask(self, method: str, *arguments: Any) -> None:
        self._pipe.send((method, arguments))
        self._owes_an_answer = True

    def answer(self) -> Any:
        result, failure = self._pipe.recv()
        self._owes_an_answer = False
        if failure:
            raise EnvironmentFailure(failure) from (WorkersTraceback(result) if result else None)
        return result

    def kill(self) -> None:
        psutil.Process(self._process.pid).kill()

    def close(self) -> None:
        with suppress(OSError):
            self._pipe.send(None)
        self._process.join(0.1 if self._owes_an_answer else CLOSING_SECONDS)
        if self._process.is_alive():
            self.kill()
            self._process.join()
        self._pipe.close()


def _serve(
    pipe: Connection, numbers: range, recipe: Recipe | bytes, parents_end: Connection | None
) -> None:
    gc.freeze()  # the parent's garbage may hold connections and threads, which only it can end
    # A terminal signals the whole group, and the parent must save before its workers end.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    if parents_end:
        parents_end.close()
    if torch := sys.modules.get("torch"):
        torch.set_num_threads(1)  # as its own data loaders do after a fork
    copies = None
    reply: tuple[Any, str | None]
    with suppress(EOFError, ConnectionError):
        while request := pipe.recv():
            try:
                with blaming_the_environment():
                    copies = copies or Copies(
                        pickle.loads(recipe) if isinstance(recipe, bytes) else recipe, numbers
                    )
                    reply = getattr(copies, request[0])(*request[1]), None
            except EnvironmentFailure as error:
                cause = error.its_own_error
                reply = cause and "\n" + "".join(traceback.format_exception(cause)), str(error)
            pipe.send(reply)
    if copies:
        copies.close()
