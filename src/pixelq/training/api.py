"""`train` and `resume`."""

import json
import math
import warnings
from collections.abc import Mapping
from contextlib import ExitStack
from numbers import Real
from pathlib import Path
from typing import Any

from pixelq.agent import Agent
from pixelq.arrays import State
from pixelq.config.settings import Settings
from pixelq.config.sources import Layer, combine
from pixelq.display.notebook import in_a_notebook
from pixelq.display.progress import showing
from pixelq.envs.interface import Interface
from pixelq.envs.source import Source
from pixelq.envs.sources import GameOrMaker, id_of, is_same_game, source_of, stored_game
from pixelq.errors import PixelqError
from pixelq.files import StrPath
from pixelq.learning.encoders import CustomEncoder
from pixelq.learning.exploration import Explore
from pixelq.learning.ideas import Ideas
from pixelq.learning.objective import Loss, Targets
from pixelq.runs.agent_file import read_agent, write_agent
from pixelq.runs.aside import set_aside
from pixelq.runs.folder import (
    EVALUATION,
    SETTINGS,
    START,
    RunFolder,
    free_path,
    locked,
    read_settings_file,
    refuse_if_taken,
)
from pixelq.runs.loading import folder_of, load
from pixelq.runs.upgrades import upgrade_checkpoint
from pixelq.training.clock import Counters, share_spent
from pixelq.training.effects import changed_keys, refuse_edits, refuse_idle
from pixelq.training.plan import Plan, code_names, first_look, make_plan
from pixelq.training.session import Callback, open_session
from pixelq.users_code import name_of


def train(
    env: GameOrMaker,
    *,
    steps: int | None = None,
    seconds: float | None = None,
    seed: int | None = None,
    out: StrPath | None = None,
    preset: str | None = None,
    config: StrPath | None = None,
    settings: Mapping[str, Any] | None = None,
    env_args: Mapping[str, Any] | None = None,
    pixels: bool | None = None,
    device: str | None = None,
    encoder: CustomEncoder | None = None,
    targets: Targets | str | None = None,
    loss: Loss | str | None = None,
    explore: Explore | type[Explore] | str | None = None,
    start_from: Agent | StrPath | None = None,
    callback: Callback | None = None,
    progress: bool | None = None,
) -> Agent:
    """Train in a new run folder, and return the run's best agent.

    `settings` maps keys such as "learning.rate" to values, and overrides `config`, a TOML file,
    which overrides `preset`, "fast" by default. `callback` receives each row of metrics.
    `encoder`, `targets`, `loss` and `explore` put your own functions in place of pixelq's.
    Progress is shown in a terminal or a notebook; `progress` shows it always or never.
    """
    given = {"seed": seed, "env.args": env_args, "env.pixels": pixels, "machine.device": device}
    layers = [
        read_settings_file(Path(config).expanduser()) if config else {},
        settings or {},
        {key: value for key, value in given.items() if value is not None} | _budget(steps, seconds),
    ]
    path = None if out is None else Path(out).expanduser()
    is_run_again = bool(path and in_a_notebook() and (path / SETTINGS).exists())
    if path and not is_run_again:
        refuse_if_taken(path)
    start = start_from
    if start is not None and not isinstance(start, Agent):
        start = load(start, encoder=encoder)
    plan = make_plan(env, preset, layers, Ideas(encoder, targets, loss, explore), start)
    refuse_idle(plan.idle)

    with open_session(plan, start) as session, showing(progress) as display:
        if path and is_run_again:
            set_aside(path)
        folder = RunFolder(path or free_path(name_of(plan.settings.env.id or env)))
        with locked(folder.path):
            refuse_if_taken(folder.path)
            if start:
                write_agent(folder.path / START, start.description, start.network.state_dict())
            folder.write_settings(plan.settings)
            session.introduce()
            session.run(folder, display, callback)
    return _result(folder, env, encoder)


def resume(
    run: Agent | StrPath,
    *,
    steps: int | None = None,
    seconds: float | None = None,
    env: GameOrMaker | None = None,
    encoder: CustomEncoder | None = None,
    targets: Targets | str | None = None,
    loss: Loss | str | None = None,
    explore: Explore | type[Explore] | str | None = None,
    callback: Callback | None = None,
    progress: bool | None = None,
) -> Agent:
    """Finish a run from its newest checkpoint or, with `steps` or `seconds`, train that much more.

    Whatever of a run is your own code must be given again.
    """
    folder, more = RunFolder(folder_of(run)), _budget(steps, seconds)
    env = run.env if env is None and isinstance(run, Agent) else env
    folder.settings()  # a folder that is not a run gets no lock file
    with locked(folder.path), ExitStack() as stack:
        stored = folder.settings()
        game, ideas = stored_game(stored.env.id, env), Ideas(encoder, targets, loss, explore)
        if isinstance(game, str) and stored.env.id and not is_same_game(id_of(game), stored.env.id):
            raise PixelqError(
                f"this run is of {stored.env.id}, and resumes only on that; see train --from"
            )
        code = code_names(game, ideas, stored.code, resumed=True)
        settings = stored.model_copy(update={"code": code})
        with folder.newest_checkpoint() as state:
            edited = _edits(state, stored, folder) if state else {}
            refuse_edits(edited)
            if more:
                settings = _extended(settings, more, state["trainer"]["counters"] if state else {})
            source = source_of(game, settings.env, settings.picture.remove_background)
            started_from = folder.path / START
            start = read_agent(started_from, encoder) if started_from.exists() else None
            plan = Plan(settings, source, _interface(source, settings, state, start), ideas)
            refuse_idle(plan.noting_changes(edited).idle)
            plan.check_ideas()
            plan.check_machine()
            session = stack.enter_context(open_session(plan, start))
            if state:
                session.restore(state, folder)
            folder.rewind(state)
        if more or stored.code != code:
            folder.write_settings(settings)
        if more:
            (folder.path / EVALUATION).unlink(missing_ok=True)
        session.run(folder, stack.enter_context(showing(progress)), callback)
    return _result(folder, env, encoder)


def _edits(state: State, settings: Settings, folder: RunFolder) -> dict[str, object]:
    try:
        upgrade_checkpoint(state)
        before = combine({"env.action_repeat": 1}, json.loads(state["settings"]))
        return changed_keys(before, settings)
    except (LookupError, TypeError, ValueError, AttributeError) as error:
        raise PixelqError(f"the newest checkpoint in {folder.path} holds no run") from error


def _interface(
    source: Source, settings: Settings, state: State | None, start: Agent | None
) -> Interface:
    if state is None:  # as when the run was planned
        return first_look(source, settings, start)
    stored = Interface.checked(state["interface"])
    return source.serving(stored).model_copy(update={"masked": stored.masked})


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
    if share_spent(settings.budget, Counters(**counters)) < 1:
        warnings.warn(
            "the run was not finished; this replaces what was left of its budget", stacklevel=1
        )
    return extended


def _result(folder: RunFolder, env: GameOrMaker | None, encoder: CustomEncoder | None) -> Agent:
    agent = load(folder.path, encoder=encoder)
    agent.env = env
    return agent
