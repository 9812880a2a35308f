"""The work of one trial, which is the same on this machine and on a cluster."""

import warnings
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from itertools import product
from math import inf
from pathlib import Path
from typing import Any

from pixelq.config.settings import Settings
from pixelq.config.sources import Layer, dotted
from pixelq.envs.sources import GameOrMaker
from pixelq.errors import NoBetterThanChance, PixelqError, UsersFailure, describe
from pixelq.learning.ideas import Ideas
from pixelq.runs.folder import SETTINGS, RunFolder, locked, refuse_if_taken
from pixelq.studies.design import Design, Trial
from pixelq.training import machine
from pixelq.training.api import resume
from pixelq.training.effects import idle_settings, refuse_idle
from pixelq.training.evaluation import evaluate
from pixelq.training.plan import Plan, make_plan

SAME_ANYWHERE = {"machine.threads": 1, "machine.device": "cpu"}
Begun = Mapping[tuple[str, str], Settings]  # by game and arm
IDEAS = [field.name for field in fields(Ideas)]
REPEAT = "env.action_repeat"
PROCESS_BYTES = 600_000_000  # Python with its libraries loaded


@dataclass(frozen=True)
class Job:
    trial: Trial
    settings: Settings
    game: GameOrMaker
    ideas: Ideas
    episodes: int
    max_steps: int
    memory: int
    runs_alone: bool


@dataclass(frozen=True)
class Advanced:
    trial: Trial
    share: float


@dataclass(frozen=True)
class Ended:
    trial: Trial
    failure: str | None


def plan_jobs(
    design: Design,
    here: bool,
    code: Mapping[str, Any] | None = None,
    begun: Begun | None = None,
    only: Collection[str] = (),
) -> list[Job]:
    """Checks every arm on every game, or on `only` those.

    `here`: against this machine's memory and devices too. `code` has the functions and classes that
    the design names, and `begun` the settings that some arms keep.
    """
    code, begun, plans, jobs = code or {}, begun or {}, {}, {}
    arms = design.expanded_arms()

    def planned(name: str, arm: str, under: Layer) -> tuple[Plan, int]:
        """Also the bytes that it needs."""
        terms = design.terms(name)
        given = terms.settings | arms[arm]
        preset = str(given.pop("preset", design.preset))
        names = {what: given.pop(what) for what in IDEAS if what in given}
        ideas = Ideas(**{what: code.get(str(name), name) or None for what, name in names.items()})
        try:
            layers = [SAME_ANYWHERE, under, given, terms.budget]
            plan = make_plan(code.get(name, name), preset, layers, ideas, here=here)
            _check_for_a_study(plan.settings, here)
            outline = plan.outline()
        except PixelqError as error:
            raise PixelqError(f"the arm {arm!r} on {name}: {error}") from error
        return plan, sum(machine.memory_needs(plan.settings, outline).values()) + PROCESS_BYTES

    memories: dict[tuple[str, str], int] = {}
    repeats: dict[str, int] = {}  # the least of each game's arms that leave it to the defaults
    for arm, name in product(arms, only or design.games):
        plans[name, arm], memories[name, arm] = planned(name, arm, {})
        if REPEAT not in design.terms(name).settings | arms[arm]:
            repeat = begun.get((name, arm), plans[name, arm].settings).env.action_repeat
            repeats[name] = min(repeats.get(name, repeat), repeat)
    for (name, arm), plan in plans.items():
        terms, game = design.terms(name), code.get(name, name)
        given, least = terms.settings | arms[arm], repeats.get(name, inf)
        # Else equal budgets in steps would cover different stretches of the game.
        if plan.settings.budget.steps and plan.settings.env.action_repeat > least:
            plan, memories[name, arm] = planned(name, arm, {REPEAT: least})
            plans[name, arm] = plan
        on_cuda = here and plan.settings.machine.device == "cuda"
        # All would use the first GPU, or the one game that there is.
        alone = on_cuda or ("env.count" in given and plan.source.may_exist_only_once)
        trial = Trial(name, arm, 0)
        jobs[name, arm] = Job(
            trial, plan.settings, game, plan.ideas, terms.episodes, 0, memories[name, arm], alone
        )
    if not only:  # else a setting may be meant for a game that is left out
        _refuse_what_never_has_an_effect(design, plans, {arm for _, arm in begun})
    caps: dict[str, int] = {}  # one for all arms, or their scores would not compare
    for (name, _), plan in plans.items():
        longest = max(caps.get(name, 0), plan.source.episode_limit)
        caps[name] = design.terms(name).max_steps or longest
    seeded = []
    for trial in filter(lambda trial: trial[:2] in jobs, design.trials()):
        job = jobs[trial[:2]]
        own = {"seed": trial.seed, "code": job.settings.code}
        settings = begun.get(trial[:2], job.settings).model_copy(update=own)
        seeded.append(replace(job, trial=trial, settings=settings, max_steps=caps[trial.game]))
    return seeded


def portions(jobs: Sequence[Job]) -> dict[Trial, float]:
    """Of the whole work. Equal where some count steps and others seconds, which do not compare."""
    budgets = [job.settings.budget for job in jobs]
    units = [one.seconds for one in budgets], [one.steps for one in budgets], [1] * len(jobs)
    total = sum(amounts := next(one for one in units if all(one)))
    return {job.trial: amount / total for job, amount in zip(jobs, amounts, strict=True)}


def _refuse_what_never_has_an_effect(
    design: Design, plans: dict[tuple[str, str], Plan], begun: set[str]
) -> None:
    """A setting may be meant for only some of the games, or of the arms that share it."""
    shared = dotted(design.settings).keys() | dotted(design.grid).keys()
    idle = {
        place: idle_settings(plan.settings, plan.source, plan.interface, plan.ideas)
        for place, plan in plans.items()
    }
    for (game, arm), plan in plans.items():
        for key, reason in () if arm in begun else plan.idle.items():
            if key in dotted(design.games[game].settings) and all(
                key in keys for (other, _), keys in idle.items() if other == game
            ):
                refuse_idle({f"in the game {game!r}, {key}": reason})
            if all(
                key in keys for (_, other), keys in idle.items() if other == arm or key in shared
            ):
                refuse_idle({f"in the arm {arm!r}, {key}": reason})


def _check_for_a_study(settings: Settings, here: bool) -> None:
    if not settings.machine.threads:
        raise PixelqError("in a study, machine.threads must be 1 or more")
    if here and settings.machine.threads > machine.cores():
        raise PixelqError(f"machine.threads is over this machine's {machine.cores()} cores")
    if 0 < settings.budget.steps <= settings.replay.warmup:
        raise PixelqError(
            f"nothing would be learned: steps must exceed replay.warmup, {settings.replay.warmup:,}"
        )


def attempt(job: Job, path: Path, advanced: Callable[[float], object]) -> Ended:
    """Train in `path`, from where it stands, and evaluate."""
    folder, settings = RunFolder(path), job.settings
    try:
        with locked(path):
            if not (path / SETTINGS).exists():
                refuse_if_taken(path)
                folder.write_settings(settings)
        with warnings.catch_warnings(action="ignore", category=NoBetterThanChance):
            agent = resume(
                path,
                env=job.game,
                callback=lambda row: advanced(row["progress"]),
                progress=False,
                **job.ideas.given,
            )
        result = evaluate(
            agent,
            episodes=job.episodes,
            max_steps=job.max_steps,
            seed=settings.seed,
            threads=settings.machine.threads,
            progress=False,
        )
        result.save(path)
        for checkpoint in reversed(folder.checkpoints()):  # nearly all of a run's size
            checkpoint.unlink()
    except UsersFailure as error:
        # Without the advice to resume it alone.
        cause = error.__cause__
        return Ended(job.trial, str(cause if isinstance(cause, UsersFailure) else error))
    except Exception as error:
        return Ended(job.trial, str(error) if isinstance(error, PixelqError) else describe(error))
    return Ended(job.trial, None)
