"""The work of one trial, which is the same on this machine and on a cluster."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from pixelq.config.settings import Settings
from pixelq.errors import EnvironmentFailure, PixelqError, describe
from pixelq.runs.folder import SETTINGS, RunFolder, locked, refuse_if_taken
from pixelq.studies.design import Design, Trial
from pixelq.training import machine
from pixelq.training.api import resume
from pixelq.training.evaluation import evaluate
from pixelq.training.plan import make_plan

SAME_ANYWHERE = {"machine.threads": 1, "machine.device": "cpu"}
PROCESS_BYTES = 600_000_000  # Python with its libraries loaded


@dataclass(frozen=True)
class Job:
    trial: Trial
    settings: Settings
    episodes: int
    max_steps: int
    memory: int


@dataclass(frozen=True)
class Advanced:
    trial: Trial
    share: float


@dataclass(frozen=True)
class Ended:
    trial: Trial
    failure: str | None


def plan_jobs(design: Design, here: bool) -> list[Job]:
    """Checks every arm on every game. `here`: against this machine's memory and devices too."""
    planned = {}
    for arm, changes in design.expanded_arms().items():
        preset = str(changes.pop("preset", design.preset))
        layers = [SAME_ANYWHERE, design.settings, changes, {"budget.steps": design.steps}]
        for game in design.games:
            try:
                plan = make_plan(game, preset, layers, here=here)
                _check_for_a_study(plan.settings, here)
                needs = machine.memory_needs(plan.settings, plan.outline())
            except PixelqError as error:
                raise PixelqError(f"the arm {arm!r} on {game}: {error}") from error
            planned[game, arm] = plan.settings, sum(needs.values()) + PROCESS_BYTES
    jobs = []
    for trial in design.trials():
        settings, memory = planned[trial.game, trial.arm]
        seeded = settings.model_copy(update={"seed": trial.seed})
        jobs.append(Job(trial, seeded, design.episodes, design.max_steps, memory))
    return jobs


def _check_for_a_study(settings: Settings, here: bool) -> None:
    if not settings.machine.threads:
        raise PixelqError("in a study, machine.threads must be 1 or more")
    if here and settings.machine.threads > machine.cores():
        raise PixelqError(f"machine.threads is over this machine's {machine.cores()} cores")
    if settings.budget.steps <= settings.replay.warmup:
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
        agent = resume(path, env=settings.env.id, callback=lambda row: advanced(row["progress"]))
        result = evaluate(
            agent,
            episodes=job.episodes,
            max_steps=job.max_steps or None,
            seed=settings.seed,
            threads=settings.machine.threads,
        )
        result.save(path)
        for checkpoint in reversed(folder.checkpoints()):  # nearly all of a run's size
            checkpoint.unlink()
    except EnvironmentFailure as error:
        # Without the advice to resume it alone.
        cause = error.__cause__
        return Ended(job.trial, str(cause if isinstance(cause, EnvironmentFailure) else error))
    except Exception as error:
        return Ended(job.trial, str(error) if isinstance(error, PixelqError) else describe(error))
    return Ended(job.trial, None)
