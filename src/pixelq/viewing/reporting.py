"""`report`: one self-contained HTML page on runs and studies."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import jinja2

from pixelq.config.sources import dotted
from pixelq.errors import PixelqError
from pixelq.figures import figure
from pixelq.files import StrPath, replacing
from pixelq.learning.encoders import CustomEncoder
from pixelq.runs.folder import EVALUATION, RunFolder
from pixelq.runs.loading import load
from pixelq.studies.folder import StudyFolder
from pixelq.studies.results import Study
from pixelq.training.evaluation import Evaluation, evaluate
from pixelq.training.plan import GameOrMaker
from pixelq.viewing import charts
from pixelq.viewing.study_charts import draw_bands, draw_seeds
from pixelq.viewing.watching import watch

CLIP_STEPS, MOST_CLIPS = 300, 4


@dataclass
class RunSummary:
    name: str
    colour: str
    settings: dict[str, str]
    curves: charts.Curves
    evaluation: Evaluation | None = None
    clip: str | None = None
    missing: str | None = None  # why there is no evaluation or clip


def report(
    runs: StrPath | Sequence[StrPath],
    out: StrPath | None = None,
    *,
    env: GameOrMaker | None = None,
    encoder: CustomEncoder | None = None,
) -> Path:
    """Write the page and return its path: by default report.html, inside a single folder."""
    names = runs if isinstance(runs, Sequence) and not isinstance(runs, str) else [runs]
    paths = [Path(name).expanduser() for name in names]
    if not paths:
        raise PixelqError("a report needs at least one run or study")
    default = paths[0] / "report.html" if len(paths) == 1 else "report.html"
    path = Path(out or default).expanduser()
    if path.suffix.lower() not in (".html", ".htm"):
        raise PixelqError(f"a report's name must end in .html, not {path.name!r}")

    studies = [Study.read(StudyFolder(one)) for one in paths if StudyFolder(one).exists]
    folders = [RunFolder(one) for one in paths if not StudyFolder(one).exists]
    summaries = [_summary(folder, index) for index, folder in enumerate(folders)]
    with replacing(path) as file:
        for index, (folder, summary) in enumerate(zip(folders, summaries, strict=True)):
            try:
                _add_play(summary, folder, env, encoder, with_clip=index < MOST_CLIPS)
            except PixelqError as error:
                summary.missing = str(error)
        file.write(_page(summaries, studies).encode(errors="replace"))
    return path


def _name(folder: Path) -> str:
    """A page that is passed on should not show the way to the folder."""
    return folder.resolve().name


def _shown(settings: Mapping[str, Any]) -> dict[str, str]:
    return {
        key: json.dumps(value, ensure_ascii=False, default=str)
        for key, value in dotted(settings).items()
    }


def _summary(folder: RunFolder, index: int) -> RunSummary:
    settings = _shown(folder.settings().model_dump(mode="json"))
    curves = charts.read_curves(folder)
    return RunSummary(_name(folder.path), charts.colour(index), settings, curves)


def _add_play(
    summary: RunSummary,
    folder: RunFolder,
    env: GameOrMaker | None,
    encoder: CustomEncoder | None,
    with_clip: bool,
) -> None:
    if (folder.path / EVALUATION).exists():
        summary.evaluation = Evaluation.read(folder.path / EVALUATION)
    agent = load(folder.path, encoder=encoder)
    summary.evaluation = summary.evaluation or evaluate(agent, env)
    if with_clip:
        with TemporaryDirectory() as scratch:
            clip = Path(scratch, "clip.mp4")
            watch(agent, env, video=clip, max_steps=CLIP_STEPS)
            summary.clip = charts.data_address("video/mp4", clip.read_bytes())


def _study_charts(study: Study, game: str) -> tuple[str, str]:
    bands, seeds = charts.new_axes(), charts.new_axes()
    draw_bands(bands, study, game)
    draw_seeds(seeds, study.arms_on(game), study.design.measure)
    return charts.svg_address(bands), charts.svg_address(seeds)


def _page(runs: list[RunSummary], studies: list[Study]) -> str:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("pixelq.viewing"), autoescape=True, trim_blocks=True
    )
    templates.filters |= {"number": _number, "name": _name, "shown": _shown}
    keys = dict.fromkeys(key for run in runs for key in run.settings)
    settings = {key: [run.settings.get(key, "-") for run in runs] for key in keys}
    curves = [run.curves for run in runs]
    return templates.get_template("page.html").render(
        names=[_name(study.path) for study in studies] + [run.name for run in runs],
        studies=studies,
        study_charts=_study_charts,
        colour=charts.colour,
        runs=runs,
        charts=[(title, y, charts.chart(curves, x, y)) for title, x, y in charts.CHARTS if runs],
        differing={key: values for key, values in settings.items() if len(set(values)) > 1},
        shared={key: values[0] for key, values in settings.items() if len(set(values)) == 1},
    )


def _number(value: Any, decimals: int | None = None) -> str:
    if not isinstance(value, int | float):
        return "-"
    return figure(value) if decimals is None else f"{value:,.{decimals}f}"
