"""Runs the loop in a run folder: writes metrics and agents, saves, and stops safely."""

import shlex
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager

import torch
from zstandard import ZstdError

from pixelq.agent import Agent
from pixelq.arrays import State
from pixelq.envs.interface import Envs
from pixelq.errors import EnvironmentFailure, PixelqError, TrainingInterrupted, describe
from pixelq.learning.encoders import NamedEncoder
from pixelq.learning.learner import Learner
from pixelq.runs.agent_file import Weights, write_agent
from pixelq.runs.board import Board
from pixelq.runs.folder import BEST, LATEST, RunFolder
from pixelq.training import machine
from pixelq.training.best import BestAgent
from pixelq.training.interruptions import Timer, signals_noted
from pixelq.training.loop import Metrics, Trainer
from pixelq.training.plan import Plan
from pixelq.training.seeds import Use, derived

Callback = Callable[[Metrics], object]
LATEST_AGENT_SECONDS = 2  # for `watch` to follow


@contextmanager
def open_session(plan: Plan, start: Agent | None) -> Iterator["Session"]:
    settings, source = plan.settings, plan.source
    cores = machine.cores(settings.machine.threads)
    is_picture = plan.interface.preprocessing.kind == "pictures"
    # Not by `env.stepping`, which may follow a timing, while a seed must repeat exactly.
    threads = machine.network_threads(
        settings.network.kind, is_picture, cores, not source.is_builtin
    )
    with (
        closing(source.open(plan.interface, settings.env.count, cores)) as envs,
        machine.borrowed_torch(threads),
        ThreadPoolExecutor(1, "pixelq-learner") as helper,
    ):
        helps = machine.helper_pays(settings.network.kind, is_picture, cores)
        yield Session(plan, envs, start, cores, helper if helps else None)


class Session:
    def __init__(
        self, plan: Plan, envs: Envs, start: Agent | None, cores: int, helper: Executor | None
    ) -> None:
        self._plan, self._cores = plan, cores
        settings = plan.settings
        torch.manual_seed(derived(settings.seed, Use.WEIGHTS))
        network = plan.description.new_network(plan.encoder)
        if start:
            network.load_state_dict(start.network.state_dict())
        device = machine.device_for(settings)
        learner = Learner(
            network.to(device), settings, machine.precision_for(settings, device), helper
        )
        if start:
            learner.notice_rewards(start.description.reward_scale)
        self.trainer = Trainer(settings, envs, learner, pretrained=start is not None)
        machine.mirror_on_device(self.trainer.replay.history, device)
        self._best = BestAgent(learner)

    def restore(self, state: State, folder: RunFolder) -> None:
        try:
            self.trainer.restore(state["trainer"])
            self._best.restore(state["best"])
        except (LookupError, ValueError, TypeError, AttributeError, ZstdError) as error:
            raise PixelqError(
                f"the checkpoint in {folder.path} does not fit its settings: undo any change to "
                f"env.count, picture, network or replay.capacity ({describe(error)})"
            ) from error

    def run(self, folder: RunFolder, callback: Callback | None) -> None:
        trainer, saving = self.trainer, self._plan.settings.saving
        checkpoints, latest_agents = Timer(saving.checkpoint_seconds), Timer(LATEST_AGENT_SECONDS)
        saved_steps, hint = trainer.counters.steps, self._resume_hint(folder)

        with signals_noted() as signals, ExitStack() as stack:
            listeners: list[Callback] = [callback] if callback else []
            if saving.tensorboard:
                listeners.insert(
                    0, stack.enter_context(closing(Board(folder.path, saved_steps))).add
                )
            try:
                for events in trainer.run():
                    if events.mini_epoch:
                        self._write_latest(folder, f"mini-epoch-{events.mini_epoch}.safetensors")
                    if events.agent_due if saving.agent_steps else latest_agents.due:
                        with latest_agents.restarting():
                            self._write_latest(folder, LATEST)
                    if events.metrics:
                        self._best.consider(trainer.recent.returns, trainer.counters.steps)
                        folder.add_metrics(events.metrics)
                        for listener in listeners:
                            self._call(listener, events.metrics, folder)
                    if signals:
                        break
                    if checkpoints.due:
                        with checkpoints.restarting():
                            self._save(folder)
                        saved_steps = trainer.counters.steps
            except EnvironmentFailure as error:
                self._save(folder)
                if not signals:  # else the signal that reached us has reached its workers too
                    raise EnvironmentFailure(f"{error}. {hint}") from error
            else:
                if trainer.counters.steps != saved_steps or not saved_steps:
                    self._save(folder)
                else:  # a kill may have come between the checkpoint and this file
                    self._write_best(folder)
        if signals:
            raise TrainingInterrupted(
                f"Stopped at step {trainer.counters.steps:,}. {hint}", signals[0]
            )
        if not trainer.learner.updates:
            warnings.warn(
                f"nothing was learned: the run ended within replay.warmup, "
                f"{self._plan.settings.replay.warmup:,} steps; train longer, or lower that",
                stacklevel=1,
            )

    def _call(self, callback: Callback, metrics: Metrics, folder: RunFolder) -> None:
        try:
            callback(metrics)
        except BaseException:
            self._save(folder)
            raise

    def _resume_hint(self, folder: RunFolder) -> str:
        env_id, encoder, path = self._plan.settings.env.id, self._plan.encoder, str(folder.path)
        if env_id and (encoder is None or isinstance(encoder, NamedEncoder)):
            words = ["pixelq", "resume", f"./{path}" if path.startswith("-") else path]
            words += ["--env", env_id] if ":" in env_id else []
            command = shlex.join(words + (["--encoder", encoder.name] if encoder else []))
        else:
            again = ", env=..." * (not env_id or ":" in env_id) + ", encoder=..." * (
                encoder is not None
            )
            command = f"pixelq.resume({path!r}{again})"
        return f"The run is saved; to go on: {command}"

    def _save(self, folder: RunFolder) -> None:
        """The checkpoint first: a best agent with no checkpoint then means that it was deleted."""
        state = {
            "interface": self._plan.interface.model_dump(mode="json"),
            "trainer": self.trainer.state(),
            "best": self._best.state(),
        }
        self._write_latest(folder, LATEST)  # refuses weights that are not finite
        folder.write_checkpoint(self.trainer.counters.steps, state, self._cores)
        self._write_best(folder)

    def _write_best(self, folder: RunFolder) -> None:
        best = self._best
        self._write(folder, BEST, best.weights, best.steps, best.reward_scale)

    def _write_latest(self, folder: RunFolder, name: str) -> None:
        learner, steps = self.trainer.learner, self.trainer.counters.steps
        self._write(folder, name, learner.average.state_dict(), steps, learner.reward_scale)

    def _write(
        self, folder: RunFolder, name: str, weights: Weights, steps: int, scale: float
    ) -> None:
        description = self._plan.description.model_copy(
            update={"steps": steps, "reward_scale": scale}
        )
        write_agent(folder.path / name, description, weights)
