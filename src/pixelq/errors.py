"""The errors that pixelq raises on purpose."""

from collections.abc import Iterable
from difflib import get_close_matches
from importlib.util import find_spec

NO_BETTER_THAN_CHANCE = "This agent is no better than random play, as far as these episodes show."


class PixelqError(Exception):
    """Something that the user can put right. The message is one line and names the cause."""


class UsersFailure(PixelqError):
    """A user's code raised, died, or gave something unusable. The run can still be saved."""

    @property
    def its_own_error(self) -> BaseException | None:
        """That code's own exception, if it raised one, whose traceback would help."""
        cause: BaseException | None = self
        while isinstance(cause, PixelqError):
            cause = cause.__cause__
        return None if isinstance(cause, EOFError | ConnectionError) else cause


class EnvironmentFailure(UsersFailure):
    pass


class GameHung(BaseException):
    """Raised inside a game that does not return, past any `except Exception` in it."""


class TrainingInterrupted(KeyboardInterrupt):
    """A signal stopped training after the run was saved. The message says how to resume."""

    def __init__(self, message: str, signal_number: int) -> None:
        super().__init__(message)
        self.signal_number = signal_number

    def _render_traceback_(self) -> list[str]:
        """What IPython shows. It was asked for, so where it happened is of no interest."""
        return [str(self)]


class NoBetterThanChance(UserWarning):
    """A run ended so. Whoever evaluates it next can say that more surely."""


def unknown(what: str, name: str, valid: Iterable[str]) -> PixelqError:
    """The error for a name that does not exist, with the nearest one that does."""
    by_lower_case = {choice.lower(): choice for choice in valid}
    nearest = get_close_matches(name.lower(), by_lower_case, n=1, cutoff=0)[0]
    return PixelqError(f"unknown {what} {name!r}; the nearest is {by_lower_case[nearest]!r}")


def require_extra(module: str, extra: str, purpose: str) -> None:
    if not find_spec(module):
        command = f'pip install ".[{extra}]"'
        raise PixelqError(f"{purpose} needs the {extra!r} extra: in pixelq's folder, run {command}")


def describe(error: BaseException) -> str:
    """Somebody else's error, on one line."""
    return " ".join(f"{type(error).__name__}: {error}".split())
