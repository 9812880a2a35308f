"""Runs jobs as Ray tasks. Files travel as arguments and results, so no disk is shared."""

import logging
import os
import secrets
import shutil
import socket
import warnings
from collections.abc import Generator, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from urllib.parse import urlsplit

import ray
from ray.exceptions import RayError, RayTaskError, TaskCancelledError

from pixelq.errors import PixelqError, describe
from pixelq.files import UNFINISHED, cannot, patiently, replacing
from pixelq.runs.folder import LOCK, RunFolder
from pixelq.studies.design import Trial
from pixelq.studies.folder import StudyFolder
from pixelq.studies.jobs import Advanced, Ended, Job, attempt

Files = dict[str, bytes]
RETRIES = 3  # after a worker or its node dies
POLL_SECONDS, KNOCK_SECONDS = 0.25, 10


@dataclass(frozen=True)
class Saved:
    """A run's files as they stood at a checkpoint."""

    trial: Trial
    checkpoint: str
    files: Files


class Inbox:
    """An actor that holds the tasks' news until the caller takes it.

    Not Ray's Queue: a task that waits for its reply lends out its core, and too many then run.
    """

    def __init__(self) -> None:
        self._news: list[Advanced | Saved] = []

    def add(self, item: Advanced | Saved) -> None:
        self._news.append(item)

    def take(self) -> list[Advanced | Saved]:
        taken, self._news = self._news, []
        return taken


def _packed(run: RunFolder) -> Files:
    return {
        path.relative_to(run.path).as_posix(): path.read_bytes()
        for path in run.path.rglob("*")
        if path.is_file() and path.name != LOCK
    }


def _unpack(files: Files, run: RunFolder) -> None:
    """Replaces the whole folder, since the files of two attempts do not fit each other."""
    draft, old = (run.path.with_name(run.path.name + end) for end in (UNFINISHED, ".old"))
    try:
        for leftover in (draft, old):
            shutil.rmtree(leftover, ignore_errors=True)
        for name, content in files.items():
            (draft / name).parent.mkdir(parents=True, exist_ok=True)
            with replacing(draft / name) as file:
                file.write(content)
        if run.path.exists():
            patiently(lambda: run.path.rename(old))
        draft.rename(run.path)
        shutil.rmtree(old, ignore_errors=True)
    except OSError as error:
        raise cannot("write", run.path, error) from error


def _newest_checkpoint(run: RunFolder) -> str:
    return max((path.name for path in run.checkpoints()), default="")


def _task(job: Job, files: Files, inbox: Any) -> tuple[Ended, Files]:
    with TemporaryDirectory(prefix="pixelq-") as scratch:
        run = RunFolder(Path(scratch, "run"))
        if files:
            _unpack(files, run)
        sent = _newest_checkpoint(run)

        def advanced(share: float) -> None:
            nonlocal sent
            inbox.add.remote(Advanced(job.trial, share))
            if (checkpoint := _newest_checkpoint(run)) != sent:
                sent = checkpoint
                inbox.add.remote(Saved(job.trial, checkpoint, _packed(run)))

        return attempt(job, run.path, advanced), _packed(run)


def _knock(address: str) -> None:
    """Ray would go on trying a wrong address for ten minutes."""
    parts = urlsplit(address if "://" in address else f"//{address}")
    if not (parts.hostname and parts.port):
        raise ValueError("an address is HOST:PORT, auto or local")
    socket.create_connection((parts.hostname, parts.port), KNOCK_SECONDS).close()


@contextmanager
def _connected(address: str) -> Iterator[None]:
    """A connection that the caller made is used, and left open."""
    if ray.is_initialized():
        yield
        return
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"  # for "local", which starts a cluster
    if address == "local" and not os.access(Path.home(), os.W_OK):
        os.environ.setdefault("RAY_AUTH_TOKEN", secrets.token_hex())  # Ray would store one there
    try:
        if address not in ("auto", "local"):
            _knock(address)
        ray.init(address, include_dashboard=False, logging_level=logging.ERROR, log_to_driver=False)
    except (OSError, ValueError, RuntimeError) as error:
        raise PixelqError(f"cannot join the Ray cluster at {address}: {describe(error)}") from error
    try:
        yield
    finally:
        ray.shutdown()


def _resources(job: Job) -> dict[str, int]:
    machine = job.settings.machine
    return {"CPU": machine.threads, "GPU": int(machine.device == "cuda"), "memory": job.memory}


def _warn_if_no_node_fits(jobs: Sequence[Job]) -> None:
    """Not an error: a cluster may grow."""
    nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
    for job in jobs:
        needs = _resources(job)
        if not any(all(node.get(name, 0) >= needs[name] for name in needs) for node in nodes):
            warnings.warn(f"no node has {needs} for {job.trial}; waiting for one", stacklevel=1)
            return


def run_on_cluster(
    jobs: Sequence[Job], folder: StudyFolder, address: str
) -> Generator[Advanced | Ended]:
    with _connected(address):
        _warn_if_no_node_fits(jobs)
        # News is only an early copy of what the results hold, so it may be lost with its node.
        inbox: Any = (
            ray.remote(Inbox).options(num_cpus=0, max_restarts=-1, max_task_retries=-1).remote()
        )
        task = ray.remote(_task)
        running: dict[Any, tuple[Job, int]] = {}

        def submit(job: Job, retries: int) -> None:
            needs = _resources(job)
            # Ray's own retries would start again from the files that were sent first.
            placed = task.options(
                num_cpus=needs["CPU"], num_gpus=needs["GPU"], memory=needs["memory"], max_retries=0
            )
            running[placed.remote(job, _packed(folder.run(job.trial)), inbox)] = job, retries

        try:
            for job in jobs:
                submit(job, RETRIES)
            while running:
                ready, _ = ray.wait(list(running), timeout=POLL_SECONDS)
                trials = {job.trial for job, _ in running.values()}
                yield from _read_news(ray.get(inbox.take.remote()), folder, trials)
                for result in ready:
                    job, retries = running.pop(result)
                    try:
                        yield _collect(result, folder.run(job.trial))
                    except RayError as error:
                        if retries and not isinstance(error, RayTaskError | TaskCancelledError):
                            submit(job, retries - 1)
                        else:
                            yield Ended(job.trial, describe(getattr(error, "cause", error)))
        finally:
            for result in running:
                ray.cancel(result, force=True)
            ray.kill(inbox)


def _read_news(
    news: list[Advanced | Saved], folder: StudyFolder, running: set[Trial]
) -> Iterator[Advanced]:
    for item in filter(lambda item: item.trial in running, news):
        run = folder.run(item.trial)
        if isinstance(item, Advanced):
            yield item
        elif item.checkpoint > _newest_checkpoint(run):  # a dead attempt's news may come late
            _unpack(item.files, run)


def _collect(result: Any, run: RunFolder) -> Ended:
    outcome: tuple[Ended, Files] = ray.get(result)
    ended, files = outcome
    if files:
        _unpack(files, run)
    return ended
