"""Where a racer's time goes: each phase's share of training on one thread."""

import time
from collections import Counter

SECONDS = 3


class Phases:
    """Time in a call belongs to the innermost phase that it is in."""

    def __init__(self, calls):
        self.seconds, self._stack, self._mark = Counter(), ["other"], time.perf_counter()
        for phase, owners in calls.items():
            for owner, names in owners:
                for name in names.split():
                    setattr(owner, name, self._timed(phase, getattr(owner, name)))

    def _charge(self):
        before, self._mark = self._mark, time.perf_counter()
        self.seconds[self._stack[-1]] += self._mark - before

    def _timed(self, phase, call):
        def timed(*arguments, **options):
            self._charge()
            self._stack.append(phase)
            try:
                return call(*arguments, **options)
            finally:
                self._charge()
                self._stack.pop()

        return timed


def profile(racer):
    phases = None

    def goes_on(steps, updates):
        nonlocal phases
        if updates and not phases:
            phases = Phases(racer.phases)
        return not phases or phases.seconds.total() < SECONDS

    racer.learn(goes_on)
    total = phases.seconds.total()
    return {phase: round(seconds / total, 3) for phase, seconds in phases.seconds.items()}
