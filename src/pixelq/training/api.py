"""`train` and `resume`."""

import math
import warnings
from collections.abc import Mapping
from contextlib import ExitStack
from numbers import Real
from pathlib import Path
from typing import Any

from pixelq.agent import Agent
from pixelq.config.settings import Settings
from pixelq.config.sources import Layer, combine
from pixelq.envs.interface import Interface
from pixelq.envs.source import EnvSource
from pixelq.errors import PixelqError
from pixelq.files import StrPath
from pixelq.learning.encoders import CustomEncoder
from pixelq.runs.agent_file import read_agent, write_agent
from pixelq.runs.folder import (
    EVALUATION,
    START,
    RunFolder,
    free_path,
    locked,
    read_settings_file,
    refuse_if_taken,
)
from pixelq.runs.loading import load
from pixelq.training.clock import Counters, progress
from pixelq.training.plan import GameOrMaker, Plan, make_plan, stored_env
from pixelq.training.session import Callback, open_session


def train(
    env: GameOrMaker,
    *,
    steps: int | None = None,
    seconds: float | None = None,
    seed: int | None = None,
    out: StrPath | None = None,
    preset: str = "fast",
    config: StrPath | None = None,
    settings: Mapping[str, Any] | None = None,
    env_args: Mapping[str, Any] | None = None,
    pixels: bool | None = None,
    device: str | None = None,
    encoder: CustomEncoder | None = None,
    start_from: Agent | StrPath | None = None,
    callback: Callback | None = None,
) -> Agent:
    """Train in a new run folder, and return the run's best agent.

    `settings` maps keys such as "learning.rate" to values, and overrides `config`, a TOML file,
    which overrides `preset`. `callback` receives each row of metrics.
    """
    given = {"seed": seed, "env.args": env_args, "env.pixels": pixels, "machine.device": device}
    layers = [
        read_settings_file(Path(config).expanduser()) if config else {},
        settings or {},
        {key: value for key, value in given.items() if value is not None} | _budget(steps, seconds),
    ]
    path = None if out is None else Path(out).expanduser()
    if path:
        refuse_if_taken(path)
    start = start_from
    if start is not None and not isinstance(start, Agent):
        start = load(start, encoder=encoder)
    plan = make_plan(env, preset, layers, encoder, start)

    with open_session(plan, start) as session:
        folder = RunFolder(path or free_path(plan.settings.env.id))
        with locked(folder.path):
            refuse_if_taken(folder.path)
            if start:
                write_agent(folder.path / START, start.description, start.network.state_dict())
            folder.write_settings(plan.settings)
            session.run(folder, callback)
    return _result(folder, env, encoder)


def resume(
    run: StrPath,
    *,
    steps: int | None = None,
    seconds: float | None = None,
    env: GameOrMaker | None = None,
    encoder: CustomEncoder | None = None,
    callback: Callback | None = None,
) -> Agent:
    """Finish a run from its newest checkpoint or, with `steps` or `seconds`, train that much more.

    A run whose environment or encoder is your own code needs `env` or `encoder` again.
    """
    folder, more = RunFolder(Path(run).expanduser()), _budget(steps, seconds)
    folder.settings()  # a folder that is not a run gets no lock file
    with locked(folder.path), ExitStack() as stack:
        settings = folder.settings()
        env_id, maker = stored_env(settings.env.id, env)
        if settings.env.id and env_id != settings.env.id:
            raise PixelqError(
                f"this run is of {settings.env.id}, and resumes only on that; see train --from"
            )
        with folder.newest_checkpoint() as state:
            if more:
                settings = _extended(settings, more, state["trainer"]["counters"] if state else {})
            env_settings = settings.env.model_copy(update={"id": env_id})
            source = EnvSource(env_settings, settings.picture.remove_background, maker)
            interface = source.interface(settings.picture)
            if state:
                interface = Interface.checked(state["interface"]).serving(interface)
            plan = Plan(settings, source, interface, encoder)
            plan.check_machine()
            started_from = folder.path / START
            start = read_agent(started_from, encoder) if started_from.exists() else None
            session = stack.enter_context(open_session(plan, start))
            if state:
                session.restore(state, folder)
            folder.rewind(state)
        if more:
            folder.write_settings(settings)
            (folder.path / EVALUATION).unlink(missing_ok=True)
        session.run(folder, callback)
    return _result(folder, env, encoder)


def _budget(steps: int | None, seconds: float | None) -> Layer:
    if steps is not None and seconds is not None:
        raise PixelqError("give steps or seconds, not both")
    name, amount = ("steps", steps) if seconds is None else ("seconds", seconds)
    if amount is None:
        return {}
    if not isinstance(amount, Real) or not 0 < amount < math.inf:
        raise PixelqError(f"{name} must be a number above 0, not {amount!r}")
    return {f"budget.{name}": amount}


def _extended(settings: Settings, more: Layer, counters: Mapping[str, Any]) -> Settings:
    total = {key: more[key] + counters.get(key.removeprefix("budget."), 0) for key in more}
    extended = Settings.checked(combine(settings.model_dump(), total))
    if progress(settings.budget, Counters(**counters)) < 1:
        warnings.warn(
            "the run was not finished; this replaces what was left of its budget", stacklevel=1
        )
    return extended


def _result(folder: RunFolder, env: GameOrMaker | None, encoder: CustomEncoder | None) -> Agent:
    agent = load(folder.path, encoder=encoder)
    agent.env = env
    return agent
