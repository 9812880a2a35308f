"""The study folder: its design, a run folder for each trial, and the table of results."""

import re
from pathlib import Path

import tomlkit

from pixelq.config.settings import Settings
from pixelq.config.sources import Layer, dotted
from pixelq.errors import PixelqError
from pixelq.files import write_text
from pixelq.runs.folder import EVALUATION, SETTINGS, RunFolder, refuse_unless_empty
from pixelq.studies.design import FORMAT, Design, Trial, read_design
from pixelq.training.scores import Evaluation

OF_EVALUATION = {"episodes", "max_steps"}
DESIGN, RESULTS, SUMMARY = "design.toml", "results.csv", "summary.csv"
# Windows's devices, and the study's own files.
RESERVED = re.compile(
    rf"(con|prn|aux|nul|com\d|lpt\d|{DESIGN}|{RESULTS}|{SUMMARY}|report.html)(\..*)?"
)


class OtherStudy(PixelqError):
    """The folder has results that this study must not be mixed with."""


class StudyFolder:
    def __init__(self, path: Path) -> None:
        self.path = path

    @property
    def exists(self) -> bool:
        return (self.path / DESIGN).is_file()

    def design(self) -> Design:
        return read_design(self.path / DESIGN)

    def write_design(self, design: Design) -> None:
        write_text(self.path / DESIGN, tomlkit.dumps({"format": FORMAT} | design.as_stored()))

    def run(self, trial: Trial) -> RunFolder:
        path = self.path
        for name in trial.path.parts:
            # No other folder's name has a +. A study that already has the bare name keeps it.
            reserved = RESERVED.fullmatch(name) and not (path / name).is_dir()
            path /= f"+{name}" if reserved else name
        return RunFolder(path)

    def is_done(self, trial: Trial) -> bool:
        """With checkpoints left, the evaluation may be one that `pixelq resume` made."""
        run = self.run(trial)
        return (run.path / EVALUATION).exists() and not run.checkpoints()

    def begun_with(self, design: Design) -> dict[tuple[str, str], Settings]:
        """By game and arm, for the arms that are asked for as before: an arm keeps the defaults of
        the release that began it.
        """
        if not self.exists:
            return {}
        before, found = self.design(), {}
        for trial in before.trials():
            place = trial.game, trial.arm
            if (
                trial.game in design.games
                and place not in found
                and (self.run(trial).path / SETTINGS).exists()
                and design.request(*place) == before.request(*place)
            ):
                found[place] = self.run(trial).settings()
        return found

    def refuse_if_other(self, design: Design, planned: dict[Trial, Settings]) -> None:
        """Arms and seeds may be added, but results of different settings are never mixed."""
        design.refuse_shared_folders()
        if not self.exists:
            refuse_unless_empty(self.path, DESIGN)
            return
        before = self.design()
        self._refuse_other_evaluations(design, before)
        self._refuse_other_training(design, before, planned)

    def _refuse_other_evaluations(self, design: Design, before: Design) -> None:
        for game in design.games:
            place = self.run(Trial(game, "", 0)).path.parent.parent
            if done := next(place.glob(f"*/*/{EVALUATION}"), None):
                new = design.terms(game).model_dump(include=OF_EVALUATION)
                if game in before.games:
                    old = before.terms(game).model_dump(include=OF_EVALUATION)
                else:  # it was taken out of the file, and is now back
                    found = Evaluation.read(done)
                    old = {
                        "episodes": found.episodes,
                        "max_steps": new["max_steps"] and found.max_steps,
                    }
                _refuse_changes(place, old, new, "choose another --out")

    def _refuse_other_training(
        self, design: Design, before: Design, planned: dict[Trial, Settings]
    ) -> None:
        # The stored file is about to be replaced, also for the games that are not run now.
        left_out = {trial[:2] for trial in design.trials()} - {trial[:2] for trial in planned}
        for trial in filter(lambda trial: trial[:2] in left_out, before.trials()):
            run, asked = self.run(trial), (trial.game, trial.arm)
            if (run.path / SETTINGS).exists() and design.request(*asked) != before.request(*asked):
                raise OtherStudy(
                    f"{run.path.parent} was run with other settings or another budget than the "
                    "study now has; undo that, or rename the arm or delete that folder"
                )
        for trial, settings in planned.items():
            run = self.run(trial)
            if (run.path / SETTINGS).exists():
                old, new = _deciding(run.settings()), _deciding(settings)
                _refuse_changes(run.path.parent, old, new, "rename the arm or delete that folder")


def _deciding(settings: Settings) -> Layer:
    return dotted(settings.model_dump(exclude={"saving": True, "machine": {"device"}}))


def _refuse_changes(path: Path, old: Layer, new: Layer, way_out: str) -> None:
    for key in old | new:
        if old.get(key) != new.get(key):
            raise OtherStudy(
                f"{path} was run with {key} = {old.get(key)}, and the study now has "
                f"{new.get(key)}; undo that, or {way_out}"
            )
