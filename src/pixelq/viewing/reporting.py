"""`report`: one self-contained HTML page on one run or several."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import jinja2

from pixelq.errors import PixelqError
from pixelq.files import StrPath, replacing
from pixelq.learning.encoders import CustomEncoder
from pixelq.runs.folder import EVALUATION, METRICS, RunFolder
from pixelq.runs.loading import load
from pixelq.training.evaluation import Evaluation, evaluate
from pixelq.training.plan import GameOrMaker
from pixelq.viewing.charts import CHARTS, Curves, chart, colour, curves_of, data_address
from pixelq.viewing.watching import watch

CLIP_STEPS, MOST_CLIPS = 300, 4


@dataclass
class RunSummary:
    name: str
    colour: str
    settings: dict[str, str]
    curves: Curves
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
    """Write the page and return its path: by default report.html, inside a single run."""
    names = runs if isinstance(runs, Sequence) and not isinstance(runs, str) else [runs]
    folders = [RunFolder(Path(name).expanduser()) for name in names]
    if not folders:
        raise PixelqError("a report needs at least one run")
    default = folders[0].path / "report.html" if len(folders) == 1 else "report.html"
    path = Path(out or default).expanduser()
    if path.suffix.lower() not in (".html", ".htm"):
        raise PixelqError(f"a report's name must end in .html, not {path.name!r}")

    summaries = [_summary(folder, index) for index, folder in enumerate(folders)]
    with replacing(path) as file:
        for index, (folder, summary) in enumerate(zip(folders, summaries, strict=True)):
            try:
                _add_play(summary, folder, env, encoder, with_clip=index < MOST_CLIPS)
            except PixelqError as error:
                summary.missing = str(error)
        file.write(_page(summaries).encode(errors="replace"))
    return path


def _summary(folder: RunFolder, index: int) -> RunSummary:
    values = folder.settings().model_dump(mode="json")
    settings = {"seed": values.pop("seed")} | {
        f"{group}.{key}": value for group, keys in values.items() for key, value in keys.items()
    }
    try:
        curves = curves_of(folder.metrics())
    except (KeyError, TypeError, ValueError) as error:
        raise PixelqError(f"{folder.path / METRICS} has a row that is not metrics") from error
    shown = {key: json.dumps(value, ensure_ascii=False) for key, value in settings.items()}
    # The folder's name alone: a page that is passed on should not show the way to it.
    return RunSummary(folder.path.resolve().name, colour(index), shown, curves)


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
            summary.clip = data_address("video/mp4", clip.read_bytes())


def _page(runs: list[RunSummary]) -> str:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("pixelq.viewing", "."), autoescape=True, trim_blocks=True
    )
    templates.filters["number"] = _number
    settings = {key: [run.settings[key] for run in runs] for key in runs[0].settings}
    return templates.get_template("report.html").render(
        runs=runs,
        charts=[(title, y, chart([run.curves for run in runs], x, y)) for title, x, y in CHARTS],
        differing={key: values for key, values in settings.items() if len(set(values)) > 1},
        shared={key: values[0] for key, values in settings.items() if len(set(values)) == 1},
    )


def _number(value: Any, decimals: int = 1) -> str:
    return f"{value:,.{decimals}f}" if isinstance(value, int | float) else "-"
