"""Runs the loop in a run folder: writes metrics and agents, saves, and stops safely."""

import logging
import shlex
import warnings
from collections.abc import Callable, Iterator
from compression.zstd import ZstdError
from contextlib import ExitStack, closing, contextmanager

import torch

from pixelq.agent import Agent
from pixelq.arrays import State
from pixelq.display.lines import Display
from pixelq.display.notebook import in_a_notebook
from pixelq.display.progress import OfTraining
from pixelq.envs.interface import Envs
from pixelq.envs.observation import left_out
from pixelq.errors import PixelqError, TrainingInterrupted, UsersFailure, describe
from pixelq.learning import hardware, transfers
from pixelq.learning.executor import Executor, executor_for
from pixelq.learning.learner import Learner
from pixelq.runs.agent_file import Weights, write_agent
from pixelq.runs.board import Board
from pixelq.runs.folder import BEST, LATEST, RunFolder
from pixelq.training import machine
from pixelq.training.best import BestAgent
from pixelq.training.checks import Check, Checks, Snapshot
from pixelq.training.interruptions import Timer, signals_noted
from pixelq.training.loop import Trainer
from pixelq.training.monitor import Metrics
from pixelq.training.plan import Plan
from pixelq.training.seeds import Use, derived

Callback = Callable[[Metrics], object]
LATEST_AGENT_SECONDS = 2  # for `watch` to follow
log = logging.getLogger("pixelq")


@contextmanager
def open_session(plan: Plan, start: Agent | None) -> Iterator[Session]:
    settings, source, outline = plan.settings, plan.source, plan.outline()
    cores, env = machine.cores(settings.machine.threads), settings.env
    device = hardware.device_for(settings.machine)
    with (
        closing(source.open(plan.interface, env.count, cores, env.training_limit)) as games,
        closing(Checks(plan)) as checks,
        # Not by `env.stepping`, which may follow a timing, while a seed must repeat exactly.
        hardware.threads_for(outline, cores, source.works_alongside),
        hardware.repeatable(derived(settings.seed, Use.WEIGHTS), device),
    ):
        network = plan.description.new_network(plan.ideas.encoder)
        if start:
            network.load_state_dict(start.network.state_dict())
        precision = hardware.precision_for(settings.machine, device)
        network.fuse(device.type == "cpu")
        learner = Learner(network.to(device), settings, plan.ideas, precision)
        if start and settings.learning.rewards == "scaled":
            learner.unit = start.description.reward_scale
        with closing(executor_for(learner, device, cores)) as executor:
            session = Session(plan, games, checks, executor, start is not None, cores)
            transfers.mirror_on_device(session.trainer.replay.history, device)
            yield session


class Session:
    def __init__(
        self,
        plan: Plan,
        games: Envs,
        checks: Checks,
        executor: Executor,
        pretrained: bool,
        cores: int,
    ) -> None:
        self._plan, self._checks, self._cores = plan, checks, cores
        explore = plan.ideas.explore_rule()
        self.trainer = Trainer(plan.settings, games, executor, explore, pretrained)
        self._best = BestAgent(executor)

    def introduce(self) -> None:
        """Says what was made of the game."""
        settings, interface = self._plan.settings, self._plan.interface
        if paths := left_out(self._plan.source.trial.observation_space):
            names = ", ".join(repr(".".join(map(str, path))) for path in paths)
            warnings.warn(f"left out of the observation, as not numbers: {names}", stacklevel=1)
        log.info("Sees: %s", "; ".join(stream.summary for stream in interface.streams))
        log.info("Acts: %s", interface.acts)
        log.info(
            "Plays: %s, with a warm-up of %s steps and an update every %g",
            f"{settings.env.count:,} cop{'y' if settings.env.count == 1 else 'ies'}"
            + self.trainer.games.whereabouts,
            f"{settings.replay.warmup:,}",
            settings.learning.steps_per_update,
        )
        if self.trainer.executor.learner.parameters[0].is_cuda:
            log.info("Learns: on %s", torch.cuda.get_device_name())

    def restore(self, state: State, folder: RunFolder) -> None:
        try:
            self.trainer.restore(state["trainer"])
            self._best.restore(state["best"])
        except (LookupError, ValueError, TypeError, AttributeError, EOFError, ZstdError) as error:
            raise PixelqError(
                f"the checkpoint in {folder.path} does not fit its settings: undo any change to "
                f"env.count, picture, network or replay.capacity ({describe(error)})"
            ) from error

    def run(self, folder: RunFolder, display: Display, callback: Callback | None) -> None:
        trainer, saving = self.trainer, self._plan.settings.saving
        checkpoints, latest_agents = Timer(saving.checkpoint_seconds), Timer(LATEST_AGENT_SECONDS)
        counters = trainer.clock.counters
        saved_steps, hint = counters.steps, self._resume_hint(folder)

        for check in folder.checks():
            display.plot_check(check)

        with signals_noted(trainer.games, self._checks.games) as signals, ExitStack() as stack:
            listeners: list[Callback] = [OfTraining(display), *([callback] if callback else [])]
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
                        self._best.consider(trainer.monitor.recent, counters.steps)
                        folder.add_metrics(events.metrics)
                        self._check(events.metrics, folder, display)
                        for listener in listeners:
                            self._call(listener, events.metrics, folder)
                    if signals:
                        break
                    if checkpoints.due:
                        with checkpoints.restarting():
                            self._save(folder)
                        saved_steps = counters.steps
            except UsersFailure as error:
                self._save(folder)
                if not signals:  # else the signal that reached us has reached its workers too
                    raise type(error)(f"{error}. {hint}") from error
            else:
                if counters.steps != saved_steps or not saved_steps:
                    self._save(folder)
                else:  # a kill may have come between the checkpoint and this file
                    self._write_best(folder)
                if trainer.clock.finished:  # half of the folder, and no work is left to guard
                    folder.drop_spare_checkpoint()
        if signals:
            raise TrainingInterrupted(f"Stopped at step {counters.steps:,}. {hint}", signals[0])
        if not trainer.executor.updates:
            warnings.warn(
                f"nothing was learned: the run ended within replay.warmup, "
                f"{self._plan.settings.replay.warmup:,} steps; train longer, or lower that",
                stacklevel=1,
            )

    def _check(self, row: Metrics, folder: RunFolder, display: Display) -> None:
        learner, clock, best = self.trainer.executor.learner, self.trainer.clock, self._best

        def note(check: Check | None) -> None:
            if check:
                folder.add_check(check)
                display.plot_check(check)

        with clock.stopped():
            newest = Snapshot(learner.average.state_dict(), learner.unit or 1, row["steps"], row)
            note(self._checks.go_on(newest))
            if clock.finished and learner.updates:
                kept = Snapshot(best.weights, best.reward_scale, best.steps, row)
                note(self._checks.conclude(kept))

    def _call(self, callback: Callback, metrics: Metrics, folder: RunFolder) -> None:
        try:
            callback(metrics)
        except BaseException:
            self._save(folder)
            raise

    def _resume_hint(self, folder: RunFolder) -> str:
        env_id, path = self._plan.settings.env.id, str(folder.path)
        again = {"env": env_id or None} if ":" in env_id or not env_id else {}
        again |= self._plan.ideas.given
        if all(isinstance(name, str) for name in again.values()) and not in_a_notebook():
            words = ["pixelq", "resume", f"./{path}" if path.startswith("-") else path]
            words += [word for what, name in again.items() for word in (f"--{what}", str(name))]
            command = shlex.join(words)
        else:
            arguments = [repr(path), *(f"{what}=..." for what in again)]
            command = f"pixelq.resume({', '.join(arguments)})"
        return f"The run is saved; to go on: {command}"

    def _save(self, folder: RunFolder) -> None:
        """The checkpoint first: a best agent with no checkpoint then means that it was deleted."""
        state = {
            "settings": self._plan.settings.model_dump_json(),
            "interface": self._plan.interface.model_dump(mode="json"),
            "trainer": self.trainer.state(),
            "best": self._best.state(),
        }
        self._write_latest(folder, LATEST)  # refuses weights that are not finite
        folder.write_checkpoint(self.trainer.clock.counters.steps, state, self._cores)
        self._write_best(folder)

    def _write_best(self, folder: RunFolder) -> None:
        best = self._best
        self._write(folder, BEST, best.weights, best.steps, best.reward_scale)

    def _write_latest(self, folder: RunFolder, name: str) -> None:
        self.trainer.monitor.catch_up()  # which says more of a loss that is not finite
        learner, steps = self.trainer.executor.learner, self.trainer.clock.counters.steps
        self._write(folder, name, learner.average.state_dict(), steps, learner.unit or 1.0)

    def _write(
        self, folder: RunFolder, name: str, weights: Weights, steps: int, scale: float
    ) -> None:
        description = self._plan.description.model_copy(
            update={"steps": steps, "reward_scale": scale}
        )
        write_agent(folder.path / name, description, weights)
