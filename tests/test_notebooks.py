"""In a real kernel."""

import base64
import re
import shutil
import xml.etree.ElementTree as ElementTree
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient
from pages import Page

import pixelq

LAB = Path(__file__).parents[1] / "examples" / "lab.ipynb"
SMALL = "FLAPPY_SECONDS, CATCH_STEPS, STUDY_STEPS, SEEDS, EPISODES = 1, 1000, 300, 2, 5"
HOSTILE = "<img src=x onerror=alert(1)> $a$ {{7*7}}"


def executed(notebook, **options):
    NotebookClient(notebook, timeout=300, **options).execute()
    return [cell for cell in notebook.cells if cell.cell_type == "code"]


def html_of(cell):
    return "".join(output.get("data", {}).get("text/html", "") for output in cell.outputs)


def page_of(html):
    Path("cell.html").write_text(html, encoding="utf-8")
    return Page("cell.html")


def test_the_lab_runs_and_shows_everything_in_its_cells():
    notebook = nbformat.read(LAB, 4)
    assert not any(cell.get("outputs") for cell in notebook.cells)
    next(cell for cell in notebook.cells if cell.metadata.get("tags")).source = SMALL
    cells = executed(notebook)

    def shown(call):
        return page_of(html_of(next(cell for cell in cells if call in cell.source)))

    training = shown('train("flappy"')
    assert re.search(r"(?s)100%.*steps.*picture 64x36 in grey", training.text)
    curve = base64.b64decode(dict(training.tags)["img"]["src"].partition(",")[2])
    assert any(line.get("points") for line in ElementTree.fromstring(curve).iter())
    assert "random play" in shown("evaluate(agent").text
    assert dict(shown("watch(agent").tags)["video"]["src"].startswith("data:video/mp4")
    frame = dict(shown("report(agent").tags)["iframe"]
    assert frame["srcdoc"] == Path("runs/lab-flappy/report.html").read_text(encoding="utf-8")
    assert "sandbox" in frame
    assert "mean_q" in shown("metrics(agent").text
    assert re.search(r"(?s)4 of 4 runs.*Verdict.*mean of the next", shown("study(design").text)


@pytest.fixture(scope="module")
def cells(tmp_path_factory):
    """One kernel for all that follows."""
    train = "agent = pixelq.train(toys.Cue, steps=600, out='run', progress=False, seed={})"
    study = (
        "pixelq.study({{'games': [toys.Cue], 'steps': {}, 'seeds': 1, "
        f"'arms': {{{{{HOSTILE.replace('{', '{{').replace('}', '}}')!r}: {{{{}}}}}}}}}}}}, 'study')"
    )
    sources = {
        "setup": f"import sys; sys.path.append({str(Path(__file__).parent)!r})\n"
        "import os, signal, pixelq, toys",
        "first": train.format(1),
        "again": "earlier = agent\n" + train.format(2) + "\nprint(earlier.path.parent.name * 2)",
        "here": "os.chdir('run')\ntry: pixelq.train(toys.Cue, steps=9, out='.')\n"
        "finally: os.chdir('..')",
        "mistake": "pixelq.train(toys.Cue, out='run', settings={'no.such': 1})",
        "study": study.format(300),
        "same study": study.format(300),
        "other study": study.format(400),
        "agent": f"pixelq.train(toys.Cue, steps=300, out={HOSTILE!r}, progress=False)",
        "evaluation": f"pixelq.evaluate(agent, toys.Named, env_args={{'name': {HOSTILE!r}}})",
        "interrupted": "pixelq.train('CartPole-v1', steps=5000, out='stopped', "
        "callback=lambda row: os.kill(os.getpid(), signal.SIGINT))",
        "resumed": "pixelq.resume('stopped')",
    }
    folder = tmp_path_factory.mktemp("notebook")
    notebook = nbformat.v4.new_notebook(cells=[*map(nbformat.v4.new_code_cell, sources.values())])
    done = executed(notebook, allow_errors=True, resources={"metadata": {"path": folder}})
    yield dict(zip(sources, done, strict=True)), folder
    shutil.rmtree(folder)


def errors_of(cell):
    return [output for output in cell.outputs if output.output_type == "error"]


def test_a_notebook_runs_cells_again_survives_a_stop_and_keeps_text_as_text(cells):
    cells, folder = cells
    failed = [name for name, cell in cells.items() if errors_of(cell)]
    assert failed == ["here", "mistake", "interrupted"]
    assert not html_of(cells["first"])

    # Each earlier result is kept, and a mistake moves nothing.
    assert "run-earlier-1" * 2 in str(cells["again"].outputs)
    for name, seed in ("run", 2), ("run-earlier-1", 1):
        assert f"seed = {seed}" in (folder / name / "settings.toml").read_text()
    earlier = sorted(path.name for path in folder.glob("*-earlier-*"))
    assert earlier == ["run-earlier-1", "study-earlier-1"]
    assert "earlier" not in str(cells["same study"].outputs)
    assert "after 400 steps" in html_of(cells["other study"])

    (stop,) = errors_of(cells["interrupted"])
    assert re.fullmatch(r"Stopped at step .* pixelq.resume\('stopped'\)", *stop.traceback)
    assert pixelq.metrics(folder / "stopped")["progress"][-1] == 1
    assert "100%" in html_of(cells["resumed"])

    for name in ("study", "agent", "evaluation"):
        page = page_of(html_of(cells[name]))
        assert HOSTILE in page.text
        assert "img" not in dict(page.tags)
