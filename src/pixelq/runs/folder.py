"""The run folder: its lock, settings, metrics and checkpoints."""

import json
import os
import re
import warnings
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from itertools import accumulate, count
from pathlib import Path
from typing import Any

import filelock
import tomlkit

from pixelq.arrays import State
from pixelq.config.settings import Settings
from pixelq.config.sources import read_toml
from pixelq.errors import PixelqError
from pixelq.files import UNFINISHED, cannot, check_version, replacing, write_text
from pixelq.runs.checkpoint import DamagedCheckpoint, open_checkpoint, write_checkpoint
from pixelq.runs.upgrades import upgraded_settings

FORMAT = 8
SETTINGS, METRICS, EVALUATION, LOCK = "settings.toml", "metrics.jsonl", "evaluation.json", ".lock"
BEST, LATEST, START = "best.safetensors", "latest.safetensors", "start.safetensors"
CHECKS = "checks.jsonl"
CHECK_KEYS = (
    *("steps", "seconds", "episodes", "capped", "max_steps", "mean_return", "mean_score"),
    *("random_return", "predicted_value", "discounted_return"),
)
LONGEST_ROW = 4096


def free_path(game: str) -> Path:
    """Claims runs/NAME-1, or the next number."""
    name = re.sub(r"[^\w.-]+", "-", game.rpartition(":")[2].replace("<lambda>", "custom"))
    for number in count(1):
        path = Path("runs", f"{name}-{number}")
        try:
            path.mkdir(parents=True)
        except OSError as error:
            if not os.path.lexists(path):
                raise cannot("create", path, error) from error
        else:
            return path
    raise AssertionError


def refuse_if_taken(path: Path) -> None:
    if (path / SETTINGS).exists():
        raise PixelqError(f"{path} already holds a run: resume it, or choose another folder")
    refuse_unless_empty(path, SETTINGS)


def refuse_unless_empty(path: Path, first_file: str) -> None:
    """What a process leaves when it is killed before its first file does not count."""
    leftovers = (LOCK, first_file + UNFINISHED)
    if path.exists() and (path.is_file() or any(p.name not in leftovers for p in path.iterdir())):
        raise PixelqError(f"{path} exists and is not an empty folder; choose another")


def read_settings_file(path: Path) -> dict[str, Any]:
    """A settings file that a user or a run wrote. The latter keeps its `format`."""
    values = read_toml(path)
    check_version(path, version := values.get("format", FORMAT), FORMAT)
    return upgraded_settings(values, version)


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """The system releases the lock when the process dies, so it is never stale."""
    with ExitStack() as stack:
        try:
            folder.mkdir(parents=True, exist_ok=True)
            stack.enter_context(filelock.FileLock(folder / LOCK, blocking=False))
        except filelock.Timeout as error:
            raise PixelqError(f"another process is writing to {folder}") from error
        except OSError as error:
            raise cannot("write", folder, error) from error
        yield


def _line(row: Mapping[str, Any]) -> bytes:
    return json.dumps(row, allow_nan=False).encode() + b"\n"


def _whole_rows(lines: Iterable[bytes]) -> Iterator[dict[str, Any]]:
    """Passes over what is left of a cut row, also where a whole one follows on the same line."""
    for line in lines:
        for opening in re.finditer(rb"\{", line) if line.endswith(b"\n") else ():
            try:
                row = json.loads(line[opening.start() :])
            except ValueError:
                continue
            yield row
            break


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path

    def settings(self) -> Settings:
        if not (self.path / SETTINGS).is_file():
            raise PixelqError(f"{self.path} is not a run folder: it has no {SETTINGS}")
        values = read_settings_file(self.path / SETTINGS)
        return Settings.checked({key: values[key] for key in values if key != "format"})

    def write_settings(self, settings: Settings) -> None:
        values = {"format": FORMAT} | settings.model_dump(mode="json")
        write_text(self.path / SETTINGS, tomlkit.dumps(values))

    def metrics(self) -> Iterator[dict[str, Any]]:
        return self._rows(METRICS)

    def checks(self) -> Iterator[dict[str, Any]]:
        return self._rows(CHECKS)

    def _rows(self, name: str) -> Iterator[dict[str, Any]]:
        """The complete ones, also while the run is being written."""
        if (self.path / name).exists():
            with (self.path / name).open("rb") as file:
                yield from _whole_rows(file)

    def last_metrics(self) -> dict[str, Any]:
        """The last complete row; empty if there is none."""
        if (self.path / METRICS).exists():
            with (self.path / METRICS).open("rb") as file:
                # A power loss can leave a long tail of zeros, with no row in it.
                for start in max(file.seek(0, os.SEEK_END) - 2 * LONGEST_ROW, 0), 0:
                    file.seek(start)
                    if last := deque(_whole_rows(file), maxlen=1):
                        return last[0]
        return {}

    def damaged(self, name: str) -> PixelqError:
        return PixelqError(f"{self.path / name} has a row that is not {Path(name).stem}")

    def is_unfinished(self) -> bool:
        return (self.path / SETTINGS).is_file() and self.last_metrics().get("progress") != 1

    def add_metrics(self, row: Mapping[str, Any]) -> None:
        with self._appending(METRICS) as file:
            file.write(_line(row))

    def add_check(self, row: Mapping[str, Any]) -> None:
        with self._appending(CHECKS) as file:
            file.write(_line(row))

    def rewind(self, state: State | None) -> None:
        """Drop what was written after this checkpoint, since it is about to happen again."""
        with self._appending(METRICS) as file:
            saved = state["metrics_bytes"] if state else 0
            file.seek(0)
            # To the end of a line, so that the next row is never joined to a cut one.
            ends = accumulate(len(line) for line in file if line.endswith(b"\n"))
            file.truncate(max((end for end in ends if end <= saved), default=0))
        if (self.path / CHECKS).exists():
            steps = state["trainer"]["counters"]["steps"] if state else 0
            with replacing(self.path / CHECKS) as file:
                try:
                    file.writelines(_line(row) for row in self.checks() if row["steps"] <= steps)
                except (KeyError, TypeError, ValueError) as error:
                    raise self.damaged(CHECKS) from error
        for unfinished in self.path.glob(f"*{UNFINISHED}"):
            unfinished.unlink()

    def write_checkpoint(self, steps: int, state: State, cores: int) -> None:
        """Keeps the one before, and never more than two on disk."""
        with self._appending(METRICS) as file:
            os.fsync(file.fileno())
            state = state | {"metrics_bytes": file.tell()}
        path = self.path / f"checkpoint-{steps:013}.zip"
        for old in [other for other in self.checkpoints() if other != path][1:]:
            old.unlink()
        write_checkpoint(path, state, cores)

    def drop_spare_checkpoint(self) -> None:
        for old in self.checkpoints()[1:]:
            old.unlink()

    @contextmanager
    def newest_checkpoint(self) -> Iterator[State | None]:
        """The newest that is whole, or None if the run never saved one."""
        damaged: dict[Path, DamagedCheckpoint] = {}
        with ExitStack() as stack:
            state = None
            for path in self.checkpoints():
                try:
                    state = stack.enter_context(open_checkpoint(path))
                    break
                except DamagedCheckpoint as error:
                    damaged[path] = error
            if state is None and (damaged or (self.path / BEST).exists()):
                faults = "; ".join(map(str, damaged.values())) or f"{self.path} has lost them"
                raise PixelqError(
                    f"no checkpoint is whole: {faults}. train --from can go on from its agent"
                )
            for broken, fault in damaged.items():
                warnings.warn(f"{fault}; using {path.name}", stacklevel=1)
                broken.replace(self.path / "checkpoint.damaged")
            yield state

    def checkpoints(self) -> list[Path]:
        """Newest first. A copy that a user put beside them under another name is none."""
        return sorted(self.path.glob(f"checkpoint-{'[0-9]' * 13}.zip"), reverse=True)

    @contextmanager
    def _appending(self, name: str) -> Iterator[Any]:
        if (path := self.path / name).is_symlink():  # a stranger's run could point it at any file
            raise PixelqError(f"{path} is a link, which pixelq will not write through")
        try:
            with path.open("a+b") as file:
                yield file
        except OSError as error:
            raise cannot("write", path, error) from error
