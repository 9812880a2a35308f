"""`study`."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import cloudpickle

from pixelq.display.notebook import in_a_notebook
from pixelq.display.progress import OfAStudy, showing
from pixelq.envs.naming import short_name
from pixelq.envs.sources import GameOrMaker
from pixelq.errors import PixelqError, describe, require_extra, unknown
from pixelq.files import StrPath, write_text
from pixelq.runs.aside import set_aside
from pixelq.runs.folder import locked
from pixelq.studies.design import Trial, design_from, find_design, read_design
from pixelq.studies.folder import RESULTS, SUMMARY, OtherStudy, StudyFolder
from pixelq.studies.jobs import Ended, plan_jobs, portions
from pixelq.studies.local import run_locally
from pixelq.studies.results import Study
from pixelq.users_code import name_of


@dataclass(frozen=True)
class StudyProgress:
    runs: int
    ended: int  # finished, now or earlier, or failed
    share: float  # of all the runs' budgets
    failure: str | None  # of the run that has just ended


def study(
    file: StrPath | Mapping[str, Any],
    out: StrPath | None = None,
    *,
    games: Sequence[GameOrMaker] = (),
    ray: str | None = None,
    callback: Callable[[StudyProgress], object] | None = None,
    progress: bool | None = None,
) -> Study:
    """Run what is left of a study file, or of a shipped study, in `out`: runs/NAME by default.

    A mapping stands for the file, may hold functions and classes, and goes to runs/study.
    A run that fails does not raise: it is in the result's `failures`. `ray` is a cluster's address.
    With `games`, only those of its games are run. `progress` is as in `train`.
    """
    design, code = design_from(file) if isinstance(file, Mapping) else (read_design(file), {})
    name = "study" if isinstance(file, Mapping) else find_design(file).stem
    folder = StudyFolder(Path(out or Path("runs", name)).expanduser())
    for name, function in code.items():
        try:
            cloudpickle.dumps(function)
        except Exception as error:
            raise PixelqError(
                f"{name} cannot be sent to the study's processes ({describe(error)}); put it in a "
                "module of its own"
            ) from error
    dispatch = run_locally
    if ray is not None:
        require_extra("ray", "ray", "running on a cluster")
        from pixelq.studies.cluster import run_on_cluster

        dispatch = partial(run_on_cluster, address=ray)
    listed = [games] if isinstance(games, str) else games
    only = dict.fromkeys(short_name(name_of(game)) for game in listed)
    for game in only.keys() - design.games.keys():
        raise unknown("game in this study", game, design.games)
    jobs = plan_jobs(design, ray is None, code, folder.begun_with(design), only)
    try:  # before the lock leaves a file there
        folder.refuse_if_other(design, {job.trial: job.settings for job in jobs})
    except OtherStudy:
        if not in_a_notebook():
            raise
        jobs = plan_jobs(design, ray is None, code, only=only)
        set_aside(folder.path)

    with locked(folder.path), showing(progress) as display:
        folder.write_design(design)
        left = [job for job in jobs if not folder.is_done(job.trial)]
        failures: dict[Trial, str] = {}
        ended = len(jobs) - len(left)
        shares = {
            job.trial: folder.run(job.trial).last_metrics().get("progress", 0) for job in left
        }
        portion = portions(jobs)
        done = sum(size * shares.get(trial, 1) for trial, size in portion.items())

        show = OfAStudy(display, done)

        def report(failure: str | None = None) -> None:
            now = len(jobs), ended, min(done, 1), failure
            show(*now)
            if callback:
                callback(StudyProgress(*now))

        report()
        if left:
            with closing(dispatch(left, folder)) as events:
                for event in events:
                    share, failure = 1 if isinstance(event, Ended) else event.share, None
                    done += portion[event.trial] * (share - shares[event.trial])
                    shares[event.trial] = share
                    if isinstance(event, Ended):
                        ended += 1
                        if event.failure:
                            failures[event.trial] = event.failure
                            failure = f"{event.trial} failed: {event.failure}"
                    report(failure)
        result = Study.read(folder, failures)
        write_text(folder.path / RESULTS, result.runs_csv())
        write_text(folder.path / SUMMARY, result.arms_csv())
    return result
