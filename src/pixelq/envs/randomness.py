"""Gives each copy of a game its own stream of the global `random`, NumPy and torch generators."""

import random
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

_numpy: Any = np.random  # its type stubs lack the two functions that swap the bit generator


def _torch_generator() -> Any:
    """A game that draws from torch has imported it."""
    return getattr(sys.modules.get("torch"), "default_generator", None)


@contextmanager
def callers_randomness_kept() -> Iterator[None]:
    torch = _torch_generator()
    python, bits = random.getstate(), _numpy.get_bit_generator()
    numpy, torchs = np.random.get_state(legacy=False), torch and torch.get_state()
    try:
        yield
    finally:
        random.setstate(python)
        _numpy.set_bit_generator(bits)
        if numpy["has_gauss"]:  # a spare normal number, which the line above drops
            np.random.set_state(numpy)
        if torch:
            torch.set_state(torchs)


class Randomness:
    """Inside `with`, the global generators are this copy's. Use it inside the function above."""

    def __init__(self, seed: int) -> None:
        # Not the seed itself, which Gymnasium gives to the game's own generator.
        python, numpy, self._torch_seed = (
            np.random.SeedSequence([seed, 1]).generate_state(3).tolist()
        )
        generator = random.Random(python)
        self._python = self._unused = generator.getstate()
        self._next_if_unused, self._is_new = generator.random(), True
        self._numpy = np.random.MT19937(numpy)
        self._torch, self._torch_state = _torch_generator(), None

    def __enter__(self) -> None:
        random.setstate(self._python)
        _numpy.set_bit_generator(self._numpy)
        if self._torch_state is not None:
            self._torch.set_state(self._torch_state)
        elif self._torch:
            self._torch.manual_seed(self._torch_seed)

    def __exit__(self, *_: object) -> None:
        # Reading the state takes as long as a quick game's step, and most games never draw from it.
        # One that sets a seed of its own does so in its first reset, and so loses no number here.
        if (
            self._is_new
            or self._python is not self._unused
            or random.random() != self._next_if_unused
        ):
            state = random.getstate()
            self._python, self._is_new = self._unused if state == self._unused else state, False
        if self._torch:
            self._torch_state = self._torch.get_state()


def part_ways(game: object, seed: int) -> None:
    """Reseeds the generators of a game's module and class, of which each process has a twin."""
    kind = type(game)
    owners = [kind, *filter(None, [sys.modules.get(kind.__module__)])]
    found = [one for owner in owners for one in vars(owner).values()]
    # A class that was sent from a script or a notebook brings its globals along in its methods.
    found += [
        one for method in vars(kind).values() for one in getattr(method, "__globals__", {}).values()
    ]
    for number, generator in enumerate({id(one): one for one in found}.values()):
        entropy = [seed, 2, number]
        if isinstance(generator, np.random.Generator):
            bits = generator.bit_generator
            bits.state = type(bits)(entropy).state
        elif isinstance(generator, np.random.RandomState):
            generator.seed(entropy)
        elif isinstance(generator, random.Random):
            generator.seed(str(entropy))
