"""Which keys play which action, from the actions' names or from the game's own table."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

from pixelq.errors import PixelqError

DIRECTIONS = {
    **dict.fromkeys(("up", "north"), "up"),
    **dict.fromkeys(("down", "south"), "down"),
    **dict.fromkeys(("left", "west"), "left"),
    **dict.fromkeys(("right", "east"), "right"),
}
ON_SPACE = ("fire", "shoot", "jump", "flap", "climb", "space")
IDLE = ("noop", "nothing", "none", "stay", "idle", "wait", "still", "stop", "straight", "fall")
OTHER_KEYS = "1234567890abcdefghijklmnoprstuvwxyz"  # Q quits


class Controls:
    def __init__(self, names: Sequence[str], table: Mapping[Any, int]) -> None:
        """`table` is from keys held together to an action, counted from 0."""
        self._actions: dict[frozenset[str], int] = {}
        self._tapped: set[str] = set()  # one flap for each press, however long
        for keys, action in table.items():
            self._actions[
                frozenset(map(_key_name, keys if isinstance(keys, tuple | str) else [keys]))
            ] = action
        if not table:
            self._choose_keys(names)
        self._idle = self._actions.pop(frozenset(), None)
        self._last: int | None = None
        # As in Snake, where there is no standing still.
        self._goes_on = all(_words(name) & DIRECTIONS.keys() for name in names)
        self.legend = [
            f"{'+'.join(sorted(keys)).upper()} {names[action]}"
            for keys, action in self._actions.items()
            if len(keys) == 1
        ]

    def _choose_keys(self, names: Sequence[str]) -> None:
        spare = iter(OTHER_KEYS)
        for action, name in enumerate(names):
            words = _words(name)
            keys = {DIRECTIONS[word] for word in words & DIRECTIONS.keys()}
            keys |= {"space"} if words & {*ON_SPACE} else set()
            if frozenset(keys) in self._actions or not (keys or words & {*IDLE}):
                if (key := next(spare, None)) is None:
                    raise PixelqError(f"{len(names):,} actions are too many for a keyboard")
                keys = {key}
            self._actions[frozenset(keys)] = action
        if (on_space := self._actions.get(frozenset({"space"}))) is not None:
            is_free = self._actions.setdefault(frozenset({"up"}), on_space) == on_space
            self._tapped = {"space", "up"} if is_free else {"space"}

    def action_for(self, keys: Collection[str]) -> int | None:
        """The action of the largest combination among these keys, if there is one."""
        fitting = [combination for combination in self._actions if combination <= {*keys}]
        return self._actions[max(fitting, key=len)] if fitting else None

    def next_action(
        self, pressed: Sequence[str], held: Collection[str], started: bool
    ) -> int | None:
        """None where the game waits: before the first key, and between moves on a board."""
        if not started:
            self._last = None
        # With nothing to do in between, a key that is still down is no new move.
        held = [key for key in held if key not in self._tapped]
        keys = [*pressed, *held] if self._idle is not None else pressed[-1:]
        if (action := self.action_for(keys)) is not None:
            self._last = action
            return action
        if not started:
            return None
        return self._last if self._idle is None and self._goes_on else self._idle


def _words(name: str) -> set[str]:
    return set(name.replace("_", " ").replace("-", " ").split())


def _key_name(key: str | int) -> str:
    import pygame

    return pygame.key.name(ord(key) if isinstance(key, str) else key, use_compat=True)
