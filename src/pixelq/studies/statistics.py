"""The interquartile mean of a few seeds, and how far it can be trusted."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import stats

from pixelq.arrays import Array
from pixelq.figures import figure

RESAMPLES = 2000
ROUNDING = 1e-12  # of the values' size: what adding up floats may be off by


def interquartile_mean(values: Array, axis: int = 0) -> Array:
    return np.asarray(stats.trim_mean(values, 0.25, axis))


@dataclass(frozen=True)
class Estimate:
    """A 95% interval is Student's t times the bootstrap's standard error.

    The bootstrap's percentiles are too narrow for a few seeds: they would call a difference clear
    far more often than one time in twenty when there is none.
    """

    value: float
    variance: float
    freedom: float  # degrees of freedom; 0 for one seed, which gives no interval
    rounding: float = 0  # nearer to zero than this is zero

    @classmethod
    def of(cls, values: Array) -> Self:
        count = len(values)
        resamples = np.random.default_rng(0).choice(np.sort(values), (RESAMPLES, count))
        variance = interquartile_mean(resamples, 1).var() * count / max(count - 1, 1)
        rounding = ROUNDING * float(interquartile_mean(abs(values)))
        return cls(float(interquartile_mean(values)), float(variance), count - 1, rounding)

    def __sub__(self, other: Estimate) -> Estimate:
        """With Welch's degrees of freedom."""
        variance, freedom = self.variance + other.variance, min(self.freedom, other.freedom)
        if freedom and (spread := sum(one.variance**2 / one.freedom for one in (self, other))):
            freedom = variance**2 / spread
        return Estimate(self.value - other.value, variance, freedom, self.rounding + other.rounding)

    @property
    def interval(self) -> tuple[float, float] | None:
        if not self.freedom:
            return None
        margin = float(stats.t.ppf(0.975, self.freedom)) * math.sqrt(self.variance)
        return self.value - margin, self.value + margin

    @property
    def verdict(self) -> str:
        """Of a difference."""
        if (interval := self.interval) is None:
            return "too few seeds"
        if interval[0] > self.rounding:
            return "better"
        return "worse" if interval[1] < -self.rounding else "no clear difference"

    def text(self, sign: str = "") -> str:
        numbers = self.value, *(self.interval or ())
        value, *ends = (figure(one if abs(one) > self.rounding else 0, sign) for one in numbers)
        return f"{value} ({ends[0]} to {ends[1]})" if ends else value
