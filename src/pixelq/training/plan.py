"""Works out, and checks, everything about a run before anything is written."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from pixelq.agent import Agent, Description
from pixelq.config.settings import DEFAULT_SECONDS, PictureSettings, Settings
from pixelq.config.sources import Layer, combine, preset_path, read_toml
from pixelq.envs.interface import Interface
from pixelq.envs.pictures import is_picture
from pixelq.envs.source import EnvMaker, EnvSource, short_name
from pixelq.errors import PixelqError, require_extra
from pixelq.learning.encoders import CustomEncoder
from pixelq.learning.network import QNetwork
from pixelq.training import machine

GameOrMaker = str | EnvMaker


@dataclass(frozen=True)
class Plan:
    settings: Settings
    source: EnvSource
    interface: Interface
    encoder: CustomEncoder | None

    @property
    def description(self) -> Description:
        return Description(
            env=self.settings.env,
            remove_background=self.settings.picture.remove_background,
            interface=self.interface,
            network=self.settings.network,
        )

    def outline(self) -> QNetwork:
        return self.description.network_outline(self.encoder)

    def check_machine(self) -> None:
        if self.settings.saving.tensorboard:
            require_extra("tensorboard", "tensorboard", "logging to TensorBoard")
        machine.device_for(self.settings)
        machine.check_memory(self.settings, self.outline())


def split_env(env: GameOrMaker) -> tuple[str, EnvMaker | None]:
    if isinstance(env, str):
        return short_name(env), None
    if not callable(env):
        raise PixelqError(
            f"env must be a name, or a class or a function that makes an environment, not a "
            f"{type(env).__name__} that is made already"
        )
    return "", env


def stored_env(stored_id: str, named: GameOrMaker | None) -> tuple[str, EnvMaker | None]:
    """The environment for a stored run or agent, which may not have code imported by itself."""
    if named is not None:
        return split_env(named)
    if not stored_id:
        raise PixelqError(
            "this was trained on an environment made by a function: pass that as env= in Python, "
            "or name a registered one with --env"
        )
    if ":" in stored_id:
        raise PixelqError(
            f"this was trained on {stored_id!r}, which imports code; if you trust that, "
            "name it yourself with --env (env= in Python)"
        )
    return stored_id, None


def make_plan(
    env: GameOrMaker,
    preset: str,
    layers: Sequence[Mapping[str, Any]],
    encoder: CustomEncoder | None = None,
    start: Agent | None = None,
    here: bool = True,
) -> Plan:
    """Later layers win: the kind of environment, `start`, the preset, then the user's.

    `here`: it will run on this machine, so that is checked too.
    """
    env_id, maker = split_env(env)
    chosen = [
        read_toml(preset_path(preset)),
        *layers,
        {"env.id": env_id} | ({} if encoder is None else {"network.kind": "custom"}),
    ]
    inherited = _inherited(start.description) if start else {}
    # The environment must be made before its kind's defaults can be laid underneath.
    early = Settings.checked(
        {
            name: part
            for name, part in combine(inherited, *chosen).items()
            if name in ("env", "picture")
        }
    )
    source = EnvSource(early.env, early.picture.remove_background, maker)
    values = combine(
        {"budget.seconds": DEFAULT_SECONDS},
        read_toml(preset_path(_kind(source))),
        inherited,
        *chosen,
    )
    settings = Settings.checked(values)

    source.settings = settings.env
    interface = source.interface(settings.picture)
    if interface.preprocessing.kind == "features" and settings.picture != PictureSettings():
        raise PixelqError(
            "the picture settings need pictures, and this environment observes features; "
            "remove them, or use --pixels"
        )
    plan = Plan(settings, source, interface, encoder)
    if here:
        plan.check_machine()
    if start:
        _check_fit(start, plan)
    return plan


def _kind(source: EnvSource) -> str:
    if not is_picture(source.trial.observation_space):
        return "features"
    return "endless" if source.is_builtin else "atari" if source.is_atari else "outside"


def _inherited(start: Description) -> Layer:
    return {
        "network": start.network.model_dump(),
        "picture": start.picture.model_dump(),
        "learning.rewards": "sign" if start.network.bins else "scaled",
    }


def _check_fit(start: Agent, plan: Plan) -> None:
    def traits(description: Description) -> dict[str, Any]:
        preprocessing = description.interface.preprocessing
        return {
            "the number of actions": description.interface.actions.count,
            "the observation": preprocessing.frame_shape,
            "the observation's choices": getattr(preprocessing, "choices", None),
        } | {f"network.{name}": value for name, value in description.network if name != "init"}

    old, new = traits(start.description), traits(plan.description)
    for name in old:
        if old[name] != new[name]:
            raise PixelqError(
                f"cannot start from that agent: {name} is {old[name]} there and {new[name]} here"
            )
