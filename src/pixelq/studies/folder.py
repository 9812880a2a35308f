"""The study folder: its design, a run folder for each trial, and the table of results."""

from pathlib import Path

import tomlkit

from pixelq.config.settings import Settings
from pixelq.config.sources import dotted, read_toml
from pixelq.errors import PixelqError
from pixelq.files import check_version, write_text
from pixelq.runs.folder import EVALUATION, SETTINGS, RunFolder, refuse_unless_empty
from pixelq.studies.design import Design, Trial, checked_design

FORMAT = 1
DESIGN, RESULTS, SUMMARY = "design.toml", "results.csv", "summary.csv"


class StudyFolder:
    def __init__(self, path: Path) -> None:
        self.path = path

    @property
    def exists(self) -> bool:
        return (self.path / DESIGN).is_file()

    def design(self) -> Design:
        values = read_toml(self.path / DESIGN)
        check_version(self.path / DESIGN, values.pop("format", None), FORMAT)
        return checked_design(values, self.path / DESIGN)

    def write_design(self, design: Design) -> None:
        write_text(self.path / DESIGN, tomlkit.dumps({"format": FORMAT} | design.model_dump()))

    def run(self, trial: Trial) -> RunFolder:
        return RunFolder(self.path / trial.path)

    def is_done(self, trial: Trial) -> bool:
        return (self.run(trial).path / EVALUATION).exists()

    def refuse_if_other(self, design: Design, planned: dict[Trial, Settings]) -> None:
        """Arms and seeds may be added, but results of different settings are never mixed."""
        if not self.exists:
            refuse_unless_empty(self.path, DESIGN)
            return
        stored = self.design()
        for trial, settings in planned.items():
            run = self.run(trial)
            if (run.path / SETTINGS).exists():
                old, new = _deciding(stored, run.settings()), _deciding(design, settings)
                for key in old | new:
                    if old.get(key) != new.get(key):
                        raise PixelqError(
                            f"{run.path} was run with {key} = {old.get(key)}, and the study now "
                            f"has {new.get(key)}; undo that, or choose another --out"
                        )


def _deciding(design: Design, settings: Settings) -> dict[str, object]:
    """All that decides a trial's result."""
    evaluation = design.model_dump(include={"episodes", "max_steps"})
    return dotted(settings.model_dump(exclude={"saving"})) | evaluation
