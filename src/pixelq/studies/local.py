"""Runs jobs on this machine's cores, in processes that may die without harming the others."""

import os
import signal
import sys
from collections import deque
from collections.abc import Generator, Sequence
from contextlib import suppress
from functools import partial
from multiprocessing.connection import Connection, wait

import cloudpickle
from loky.backend import get_context

from pixelq.studies.folder import StudyFolder
from pixelq.studies.jobs import Advanced, Ended, Job, attempt
from pixelq.training import machine

THREAD_LIMITS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "OPENCV_FOR_THREADS_NUM")


class Worker:
    def __init__(self) -> None:
        # Unlike the standard library's processes, loky's do not run the user's script again.
        context = get_context("loky")
        self.pipe, its_end = context.Pipe()
        self.process = context.Process(
            target=_serve, args=(its_end,), env=dict.fromkeys(THREAD_LIMITS, "1")
        )
        self.process.start()
        its_end.close()


def _serve(pipe: Connection) -> None:
    """Ends when the caller does: the next report of progress then fails, which saves the run."""
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # games print, and the table goes there
    signal.signal(signal.SIGINT, signal.SIG_IGN)

    def advanced(job: Job, share: float) -> None:
        pipe.send(Advanced(job.trial, share))

    with suppress(EOFError, ConnectionError, KeyboardInterrupt):
        while True:
            job, path = cloudpickle.loads(pipe.recv_bytes())
            pipe.send(attempt(job, path, partial(advanced, job)))


def worker_count(jobs: Sequence[Job]) -> int:
    if any(job.runs_alone for job in jobs):
        return 1
    by_cores = machine.cores() // max(job.settings.machine.threads for job in jobs)
    by_memory = machine.available_memory() // max(job.memory for job in jobs)
    return max(1, min(by_cores, by_memory, len(jobs)))


def run_locally(jobs: Sequence[Job], folder: StudyFolder) -> Generator[Advanced | Ended]:
    waiting, most = deque(jobs), worker_count(jobs)
    busy: dict[Worker, Job] = {}
    idle: list[Worker] = []
    try:
        while waiting or busy:
            while waiting and len(busy) < most:
                worker, job = idle.pop() if idle else Worker(), waiting.popleft()
                busy[worker] = job
                with suppress(ConnectionError):  # its death is noticed below
                    worker.pipe.send_bytes(cloudpickle.dumps((job, folder.run(job.trial).path)))
            ready = wait([worker.pipe for worker in busy])
            for worker in [worker for worker in busy if worker.pipe in ready]:
                try:
                    event = worker.pipe.recv()
                except EOFError, ConnectionError:
                    worker.process.join()
                    failure = f"its process died with status {worker.process.exitcode}"
                    event = Ended(busy.pop(worker).trial, failure)
                else:
                    if isinstance(event, Ended):
                        del busy[worker]
                        idle.append(worker)
                yield event
    finally:
        for worker in [*busy, *idle]:
            worker.pipe.close()
            worker.process.terminate()  # a run in training saves first
        for worker in [*busy, *idle]:
            worker.process.join()
