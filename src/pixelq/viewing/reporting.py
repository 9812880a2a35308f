"""`report`: one self-contained HTML page on runs and studies."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jinja2

from pixelq.agent import Agent
from pixelq.display import notebook
from pixelq.envs.sources import GameOrMaker
from pixelq.errors import PixelqError
from pixelq.figures import figure
from pixelq.files import StrPath, replacing
from pixelq.learning.encoders import CustomEncoder
from pixelq.runs.folder import RunFolder
from pixelq.runs.loading import folder_of, load
from pixelq.studies.folder import StudyFolder
from pixelq.studies.results import Study
from pixelq.viewing import charts, run_charts
from pixelq.viewing.run_summary import RunSummary, shown
from pixelq.viewing.study_charts import draw_bands, draw_seeds

MOST_CLIPS = 4
Subject = StrPath | Agent | Study


def report(
    runs: Subject | Sequence[Subject],
    out: StrPath | None = None,
    *,
    env: GameOrMaker | None = None,
    encoder: CustomEncoder | None = None,
) -> Path:
    """Write the page and return its path: by default report.html, inside a single folder.

    It takes folders, and what `train` and `study` return. A notebook shows the page too.
    """
    listed = runs if isinstance(runs, Sequence) and not isinstance(runs, str) else [runs]
    paths = [one.path if isinstance(one, Study) else folder_of(one) for one in listed]
    if not paths:
        raise PixelqError("a report needs at least one run or study")
    default = paths[0] / "report.html" if len(paths) == 1 else "report.html"
    path = Path(out or default).expanduser()
    if path.suffix.lower() not in (".html", ".htm"):
        raise PixelqError(f"a report's name must end in .html, not {path.name!r}")

    subjects = {one.resolve(): (one, given) for one, given in zip(paths, listed, strict=True)}
    studies: dict[str, Study] = {}
    summaries: dict[RunSummary, Subject] = {}
    for name, (folder, given) in zip(labels([*subjects]), subjects.values(), strict=True):
        if StudyFolder(folder).exists:
            studies[name] = Study.read(StudyFolder(folder))
        else:
            summaries[RunSummary(RunFolder(folder), name, charts.colour(len(summaries)))] = given
    with replacing(path) as file:
        for index, (summary, given) in enumerate(summaries.items()):
            try:
                summary.read_evaluation()
                agent = (
                    given
                    if isinstance(given, Agent)
                    else load(summary.folder.path, encoder=encoder)
                )
                summary.play(agent, env, with_clip=index < MOST_CLIPS)
            except PixelqError as error:
                summary.missing = str(error)
        content = _page([*summaries], studies).encode(errors="replace")
        file.write(content)
    if notebook.in_a_notebook():
        notebook.Output().fill(notebook.rendered("page.html", page=content.decode()), "A report")
    return path


def labels(folders: Sequence[Path]) -> list[str]:
    """As much of the end of each path as tells it from the others, and no more: a page that is
    passed on should not show the way to the folder.
    """

    def label(parts: tuple[str, ...]) -> str:
        endings = (parts[-length:] for length in range(1, len(parts)))
        unique = (
            ending
            for ending in endings
            if sum(one.parts[-len(ending) :] == ending for one in folders) == 1
        )
        return "/".join(next(unique, parts[1:]))

    return [label(folder.parts) for folder in folders]


def _study_charts(study: Study, game: str) -> tuple[str, str]:
    bands, seeds = charts.new_axes(), charts.new_axes()
    draw_bands(bands, study, game)
    draw_seeds(seeds, study.arms_on(game), study.design.terms(game).measure)
    return charts.svg_address(bands), charts.svg_address(seeds)


def _page(runs: list[RunSummary], studies: dict[str, Study]) -> str:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("pixelq.viewing"), autoescape=True, trim_blocks=True
    )
    templates.filters |= {"number": _number, "shown": shown}
    keys = dict.fromkeys(key for run in runs for key in run.settings)
    settings = {key: [run.settings.get(key, "-") for run in runs] for key in keys}
    return templates.get_template("page.html").render(
        names=[*studies, *(run.name for run in runs)],
        studies=studies,
        study_charts=_study_charts,
        colour=charts.colour,
        runs=runs,
        charts=run_charts,
        differing={key: values for key, values in settings.items() if len(set(values)) > 1},
        shared={key: values[0] for key, values in settings.items() if len(set(values)) == 1},
    )


def _number(value: Any, decimals: int | None = None) -> str:
    if not isinstance(value, int | float):
        return "-"
    return figure(value) if decimals is None else f"{value:,.{decimals}f}"
