import gc
import itertools
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import settings

import pixelq
from pixelq.cli import main

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")
signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background job ignores it

QUICK = {"replay.warmup": 500, "replay.capacity": 20_000, "machine.threads": 1}
QUICK["saving.check_share"] = 0


def pytest_collection_modifyitems(items):
    """Once Ray is imported, workers are no longer forked, and each takes seconds to start."""
    items.sort(key=lambda item: item.path.name == "test_cluster.py")


@pytest.fixture(autouse=True)
def _in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def train():
    """`pixelq.train` with a short warm-up and a new folder. `a__b=` stands for the setting a.b."""
    numbers = itertools.count()

    def quick_train(env, steps=4000, **options):
        changes = {key.replace("__", "."): options.pop(key) for key in list(options) if "__" in key}
        options.setdefault("out", f"run-{next(numbers)}")
        return pixelq.train(env, steps=steps, settings=QUICK | changes, **options)

    return quick_train


@pytest.fixture
def cli(monkeypatch, capsys):
    """Runs the command in this process, and gives its status, output and errors."""

    def run(*words):
        monkeypatch.setattr(sys, "argv", ["pixelq", *map(str, words)])
        monkeypatch.setattr(sys, "path", list(sys.path))
        with pytest.raises(SystemExit) as stopped:
            main()
        gc.unfreeze()  # the command expects its process to end
        return stopped.value.code or 0, *capsys.readouterr()

    return run


@pytest.fixture
def spawn():
    """Starts the command as a process group of its own, with the toys importable."""
    started = []
    paths = filter(None, [os.environ.get("PYTHONPATH"), str(Path(__file__).parent)])
    environment = {"PYTHONPATH": os.pathsep.join(paths)}

    def start(*words):
        process = subprocess.Popen(
            [sys.executable, "-m", "pixelq", *map(str, words)],
            env=os.environ | environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            start_new_session=True,
        )
        started.append(process)
        return process

    yield start
    for process in started:
        process.kill()
        process.communicate()
