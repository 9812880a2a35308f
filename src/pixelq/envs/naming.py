"""From what a user named to a function that makes the game, and the arguments that it takes."""

import inspect
import os
import sys
import threading
import warnings
from collections.abc import Callable, Mapping
from contextlib import nullcontext
from copy import deepcopy
from dataclasses import dataclass, replace
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType
from typing import Any

import gymnasium
from gymnasium.envs.registration import EnvSpec, load_env_creator
from pydantic import TypeAdapter, ValidationError

from pixelq.envs.game import takes
from pixelq.envs.plain import off_screen
from pixelq.errors import PixelqError, describe, require_extra, unknown
from pixelq.games import GAME_IDS
from pixelq.users_code import signature

EnvMaker = Callable[..., Any]
SLOW_IMPORT_SECONDS = 8
# The modules that register well-known games, by the start of their ids.
REGISTRARS = {
    ("minigrid-", "babyai-"): "minigrid",
    ("vizdoom",): "vizdoom.gymnasium_wrapper",
    ("highway-", "merge-", "roundabout-", "parking-", "intersection-", "racetrack-"): "highway_env",
    ("flappybird-",): "flappy_bird_gymnasium",
}


def short_name(env_id: str) -> str:
    """A built-in game's name, however it was written; any other id unchanged."""
    for game, game_id in GAME_IDS.items():
        if env_id.lower() == game or env_id.removeprefix("pixelq:") == game_id:
            return game
    return env_id


@dataclass(frozen=True)
class Maker:
    """A class or function, and its entry in Gymnasium's or the old Gym's registry if it has one."""

    function: EnvMaker
    spec: Any = None

    def __call__(self, arguments: Mapping[str, Any]) -> Any:
        """A registered game comes without its time limit, which the copies keep themselves."""
        is_plain = hasattr(self.function, "draw") and not hasattr(self.function, "unwrapped")
        with off_screen() if is_plain else nullcontext():
            if isinstance(self.spec, EnvSpec) and self.spec.additional_wrappers:
                bare = replace(self.spec, max_episode_steps=None)
                return gymnasium.make(bare, disable_env_checker=True, **arguments)
            arguments = deepcopy(self.registered_arguments) | dict(arguments)
            made = self.function(**arguments)
        if self.spec and hasattr(made, "unwrapped"):  # as its registry would
            is_new = isinstance(self.spec, EnvSpec)
            made.unwrapped.spec = replace(self.spec, kwargs=arguments) if is_new else self.spec
        return made

    @property
    def registered_arguments(self) -> dict[str, Any]:
        return dict(getattr(self.spec, "kwargs", None) or getattr(self.spec, "_kwargs", {}))

    @property
    def takes_render_mode(self) -> bool:
        """Any argument that a function takes may be meant for something else."""
        metadata = getattr(self.function, "metadata", None)
        modes = metadata.get("render_modes", ()) if isinstance(metadata, dict) else ()
        named = "render_mode" in signature(self.function).parameters
        return named or (self.takes("render_mode") and ("rgb_array" in modes or bool(self.spec)))

    def takes(self, name: str) -> bool:
        return name == "max_episode_steps" or takes(self.function, name)

    def typed(self, arguments: Mapping[str, Any]) -> dict[str, Any]:
        """Words such as `no` and `.5`, where the game expects a boolean or a number."""
        parameters, typed = signature(self.function).parameters, dict(arguments)
        for name, value in arguments.items():
            if not self.takes(name):
                raise unknown("argument for the game", name, [*parameters, "max_episode_steps"])
            if isinstance(value, str) and (kind := _expected(parameters.get(name))):
                try:
                    typed[name] = TypeAdapter(kind).validate_python(value.strip())
                except ValidationError:
                    if kind is bool:  # any word would count as true
                        raise PixelqError(f"{name} = {value!r}: should be true or false") from None
        given = typed.keys() | self.registered_arguments.keys()
        for name, one in parameters.items():
            is_gathering = one.kind in (one.VAR_POSITIONAL, one.VAR_KEYWORD)
            if (
                one.default is one.empty
                and not is_gathering
                and name not in {*given, "render_mode"}
            ):
                raise PixelqError(
                    f"the game needs its argument {name!r}: "
                    f"--env-arg {name}=VALUE (env_args= in Python)"
                )
        return typed


def _expected(parameter: inspect.Parameter | None) -> Any:
    if parameter is None:
        return None
    written = inspect.formatannotation(parameter.annotation).strip("'")
    if parameter.annotation is parameter.empty:
        written = type(parameter.default).__name__
    return {"bool": bool, "int": int | float, "float": float}.get(written.removesuffix(" | None"))


def find(env_id: str) -> Maker:
    module, _, name = GAME_IDS.get(env_id, env_id).rpartition(":")
    imported = _imported(module, env_id) if module else None
    if callable(named := getattr(imported, name, None)):
        return Maker(named)
    if name not in gymnasium.registry:
        if name.startswith("ALE/") or "NoFrameskip" in name:
            require_extra("ale_py", "atari", name)
        if find_spec("ale_py"):
            import_module("ale_py")
    old = _old_gym_registry()
    spec = (
        (old.get(name) if module == "gym" else None)
        or gymnasium.registry.get(name)
        or old.get(name)
    )
    if spec is None:
        raise _not_found(env_id, module, name, imported)
    try:
        entry = spec.entry_point
        return Maker(entry if callable(entry) else load_env_creator(str(entry)), spec)
    except Exception as error:
        raise PixelqError(f"cannot import {env_id}: {describe(error)}") from error


def _imported(module: str, env_id: str) -> ModuleType:
    guard = 'put the loop that plays it under `if __name__ == "__main__":`'
    note = f"still importing {module!r}; if that is playing the game, {guard}"
    reminder = threading.Timer(SLOW_IMPORT_SECONDS, warnings.warn, [note])
    reminder.start()
    try:
        with off_screen():  # a pygame script sets up its display as it is imported
            return import_module(module)
    except SystemExit:
        raise PixelqError(f"{module!r} exits as it is imported; {guard}") from None
    except Exception as error:
        is_path = module.endswith(".py") or Path(module).name != module
        hint = f"; from its folder, name it as {Path(module).stem}:{env_id.rpartition(':')[2]}"
        raise PixelqError(
            f"cannot import {module!r} for {env_id}: {describe(error)}{hint * is_path}"
        ) from error
    finally:
        reminder.cancel()


def _old_gym_registry() -> Mapping[str, Any]:
    registry = getattr(sys.modules.get("gym.envs.registration"), "registry", {})
    return getattr(registry, "env_specs", registry)


def _not_found(env_id: str, module: str, name: str, imported: object) -> PixelqError:
    stem = name.removesuffix(".py")
    files = [one for one in (stem, stem.lower()) if os.path.isfile(f"{one}.py")]  # noqa: PTH113
    if name.endswith(".py") or (files and not module):
        stem = files[0] if files else stem
        return PixelqError(f"name your game as {stem}:CLASS, or as {stem}:ID if it registers one")
    for starts, registrar in REGISTRARS.items():
        if name.lower().startswith(starts) and registrar not in sys.modules:
            package = registrar.partition(".")[0]
            install = "" if find_spec(package) else f"install {package}, and "
            return PixelqError(f"unknown game {env_id!r}; {install}name it as {registrar}:{name}")
    prefix = f"{module}:" if module else ""
    classes = [key for key, one in vars(imported).items() if inspect.isclass(one)] if module else []
    known = [prefix + one for one in (*gymnasium.registry, *_old_gym_registry(), *classes)]
    hint = "" if module or "-v" not in name else f". If a package registers it, use PACKAGE:{name}"
    return PixelqError(f"{unknown('game', env_id, [*GAME_IDS, *known])}{hint}")
