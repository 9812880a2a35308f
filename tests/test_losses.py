"""Full disks, damaged files, files in use and tight machines lose nothing and mislead nobody."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import cv2
import imageio_ffmpeg
import numpy as np
import pytest
import torch

import pixelq
from pixelq import PixelqError
from pixelq.display.progress import describe_progress
from pixelq.runs.folder import RunFolder
from pixelq.training import machine
from pixelq.viewing.dashboard import beside_a_panel

STORED_RUN = Path(__file__).parent / "data/format-3/cartpole-run"
posix = pytest.mark.skipif(os.name != "posix", reason="needs a POSIX shell")


@posix
@pytest.mark.parametrize("name", ["v.mp4", "v.gif"])
@pytest.mark.parametrize("steps", [3, 100], ids=["at the end", "midway"])
def test_a_video_that_cannot_be_written_leaves_the_old_one(cli, monkeypatch, name, steps):
    real = imageio_ffmpeg.get_ffmpeg_exe()
    Path("ffmpeg").write_text(f'#!/bin/sh\nulimit -f 2\nexec "{real}" "$@"\n')
    Path("ffmpeg").chmod(0o700)
    monkeypatch.setenv("IMAGEIO_FFMPEG_EXE", str(Path("ffmpeg").absolute()))
    Path(name).write_text("good")
    status, _, errors = cli("watch", "flappy", "--video", name, "--max-steps", steps)
    assert (status, errors.count("\n")) == (1, 1)
    assert f"cannot write {name}" in errors
    assert Path(name).read_bytes() == b"good"
    assert {path.name for path in Path().iterdir()} == {"ffmpeg", name}


CUTS = {
    "cut": lambda text: text[:-40],
    "no newline": lambda text: text[:-1],
    "zeros": lambda text: text[:-40] + bytes(40),
    "many zeros": lambda text: text[:-40] + bytes(20_000),
}


@pytest.mark.parametrize("cut", CUTS)
def test_a_run_with_a_cut_row_resumes_and_reports(train, cut):
    train("CartPole-v1", 3000, out="run")
    run, file = RunFolder(Path("run")), Path("run/metrics.jsonl")
    before = list(run.metrics())
    file.write_bytes(CUTS[cut](file.read_bytes()))
    assert run.last_metrics() == before[-2]
    pixelq.resume("run", steps=1000)
    after = [json.loads(line) for line in file.read_bytes().splitlines()]
    assert after[:-1] == before[:-1]
    assert after[-1]["progress"] == 1
    pixelq.report("run")


@pytest.mark.parametrize("cut", CUTS)
def test_a_row_that_is_joined_to_a_cut_one_is_read(cut):
    run = RunFolder(shutil.copytree(STORED_RUN, Path("run")))
    file, row = run.path / "metrics.jsonl", run.last_metrics()
    file.write_bytes(CUTS[cut](file.read_bytes()) + file.read_bytes())
    assert list(run.metrics()) == [row] == [run.last_metrics()]
    pixelq.resume("run")
    assert run.last_metrics()["progress"] == 1
    pixelq.report("run")


@pytest.mark.parametrize(
    "spoil",
    [
        lambda content: content[:-4000] + bytes(2000) + content[-2000:],
        lambda content: content.replace(b'steps\\": 1', b'steps\\": 2'),
        lambda content: content.replace(b'format\\": 6', b'format\\": 2'),
        lambda content: content.replace(b"checksum", b"checksun"),
    ],
    ids=["weights", "description", "format", "key"],
)
def test_a_damaged_agent_is_refused(train, spoil):
    path = train("CartPole-v1", 1000).path
    path.write_bytes(spoil(path.read_bytes()))
    with pytest.raises(PixelqError, match="is damaged"):
        pixelq.load(path)


def test_a_users_copy_of_a_checkpoint_is_neither_resumed_nor_deleted(train):
    train("toys:Cue-v0", 600, out="run")
    copy = shutil.copy(*RunFolder(Path("run")).checkpoints(), "run/checkpoint-backup.zip")
    for _ in range(2):
        pixelq.resume("run", steps=600, env="toys:Cue-v0")
    assert pixelq.load("run/latest.safetensors").description.steps >= 1800
    assert Path(copy).exists()


def test_agent_files_repeat_byte_for_byte(train):
    assert len({train("CartPole-v1", 600).path.read_bytes() for _ in range(6)}) == 1


@pytest.mark.filterwarnings("ignore:.* is in use")
@pytest.mark.parametrize("refusals", [2, 10**9], ids=["briefly", "for good"])
def test_an_agent_file_that_is_open_on_windows_costs_nothing(train, monkeypatch, refusals):
    for run in "free", "held":
        train("CartPole-v1", 1000, out=run)
    expected = pixelq.resume("free", steps=1000)
    replace, left = os.replace, dict.fromkeys(["latest.safetensors", "best.safetensors"], refusals)

    def as_on_windows(source, target):
        if left.get(name := Path(target).name):
            left[name] -= 1
            raise PermissionError(13, "Access is denied")
        replace(source, target)

    monkeypatch.setattr(os, "replace", as_on_windows)
    agent = pixelq.resume("held", steps=1000)
    assert agent.description == expected.description
    torch.testing.assert_close(
        agent.network.state_dict(), expected.network.state_dict(), rtol=0, atol=0
    )
    assert pixelq.load("held/latest.safetensors").description.steps >= 2000
    assert bool(list(Path("held").glob("*.newer"))) == (refusals > 2)

    left.clear()
    for run in "free", "held":
        pixelq.resume(run, steps=1000)
    assert not list(Path("held").glob("*.newer"))
    assert Path("held/best.safetensors").read_bytes() == Path("free/best.safetensors").read_bytes()


def test_a_read_only_install_with_no_home_runs():
    """Files stand where the folders would go, which stops the superuser too."""
    ignored = shutil.ignore_patterns("__pycache__")
    package = shutil.copytree(Path(pixelq.__file__).parent, Path("site/pixelq"), ignore=ignored)
    for module in list(package.rglob("__init__.py")):
        (module.parent / "__pycache__").touch()
    Path("home").touch()
    kept = {k: v for k, v in os.environ.items() if not k.startswith(("XDG_", "NUMBA_", "MPL"))}
    places = {"PYTHONPATH": str(Path("site").absolute()), "HOME": str(Path("home").absolute())}
    script = (
        "import pixelq; pixelq.train('flappy', steps=600, out='run', "
        "settings={'replay.warmup': 500, 'replay.capacity': 5000}); pixelq.report('run')"
    )
    subprocess.run([sys.executable, "-c", script], env=kept | places, check=True)
    assert "<video" in Path("run/report.html").read_text(encoding="utf-8")


V1 = "memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file"
V2 = "memory.max", "memory.current", "inactive_file"


@pytest.mark.parametrize(
    ("membership", "root", "kind", "files", "limited"),
    [
        ("0::/", "/", "cgroup2", V2, ""),
        ("0::/job/step", "/", "cgroup2", V2, "job/step"),
        ("0::/job/step", "/", "cgroup2", V2, "job"),
        ("4:memory:/job/step\n1:cpu:/\n0::/", "/", "cgroup", V1, "job"),
        ("4:cpu,memory:/docker/id", "/docker/id", "cgroup", V1, ""),
        ("4:memory:/docker/id/job/step", "/docker/id", "cgroup", V1, "job/step"),
    ],
)
def test_every_memory_limit_counts(monkeypatch, tmp_path, membership, root, kind, files, limited):
    monkeypatch.setattr("pixelq.training.memory.PROCESS", tmp_path)
    Path("cgroup").write_text(membership)
    Path("mountinfo").write_text(f"40 36 0:36 {root} {tmp_path}/top rw - {kind} {kind} rw\n")
    Path("top/job/step").mkdir(parents=True)
    limit, use, cache = files
    for level in "", "job", "job/step":
        none = "max" if kind == "cgroup2" else str(2**63 - 4096)
        Path("top", level, limit).write_text("9000000" if level == limited else none)
        Path("top", level, use).write_text("5000000")
        Path("top", level, "memory.stat").write_text(f"{cache} 2000000\n")
    assert machine.available_memory() == 6_000_000
    with pytest.raises(PixelqError, match="GB of memory"):
        pixelq.train("flappy", steps=10)


@pytest.mark.parametrize(("score", "text"), [(2.5e-6, "2.5e-06"), (1e9, "1,000,000,000")])
def test_a_score_of_any_size_is_shown_whole(monkeypatch, score, text):
    row = RunFolder(STORED_RUN).last_metrics() | {"mean_score": score}
    assert f"score {text} " in describe_progress(row, row)

    written, put_text = [], cv2.putText
    monkeypatch.setattr(cv2, "putText", lambda *how: (written.append(how[1]), put_text(*how)))
    _, panel = beside_a_panel(np.zeros((8, 8, 3), np.uint8), score, [])
    assert text in written
    assert (panel[:, -1] == panel[0, -1]).all()
