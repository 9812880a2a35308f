"""Works out, and checks, everything about a run before anything is written."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from pixelq.agent import Agent, Description
from pixelq.config.settings import DEFAULT_SECONDS, CodeSettings, Settings
from pixelq.config.sources import FAST, Layer, combine, dotted, preset_path, read_preset, read_toml
from pixelq.envs.interface import Interface
from pixelq.envs.source import Source
from pixelq.envs.sources import GameOrMaker, id_of, source_of
from pixelq.errors import PixelqError, require_extra
from pixelq.learning import hardware
from pixelq.learning.ideas import Ideas
from pixelq.learning.network import QNetwork
from pixelq.training import machine
from pixelq.training.defaults import fitted, switched_off
from pixelq.training.effects import changed_keys, idle_settings
from pixelq.users_code import fingerprint, imported, name_of

NEEDED_FIRST = ("env", "picture", "budget", "machine")
LONGEST_TRIAL, TRIAL_SHARE = 1000, 0.03  # in steps, and of the budget


@dataclass(frozen=True)
class Plan:
    settings: Settings
    source: Source
    interface: Interface
    ideas: Ideas
    # The settings that the user changed to no effect, each with the reason.
    idle: dict[str, str] = field(default_factory=dict)

    @property
    def description(self) -> Description:
        return Description(
            env=self.settings.env,
            remove_background=self.settings.picture.remove_background,
            interface=self.interface,
            network=self.settings.network,
            gap=self.settings.learning.gap,
        )

    def outline(self) -> QNetwork:
        return self.description.network_outline(self.ideas.encoder)

    def noting_changes(self, keys: Iterable[str]) -> Plan:
        idle = idle_settings(self.settings, self.source, self.interface, self.ideas)
        return replace(self, idle={key: idle[key] for key in keys if key in idle})

    def check_ideas(self) -> None:
        self.ideas.check()
        if self.ideas.loss is not None and self.settings.network.bins:
            raise PixelqError(
                "network.bins learns chances by a loss of its own; for yours, set network.bins = 0"
            )

    def check_machine(self) -> None:
        if self.settings.saving.tensorboard:
            require_extra("tensorboard", "tensorboard", "logging to TensorBoard")
        hardware.device_for(self.settings.machine)
        machine.check_memory(self.settings, self.outline())


def make_plan(
    env: GameOrMaker,
    preset: str | None,
    layers: Sequence[Mapping[str, Any]],
    ideas: Ideas = Ideas(),  # noqa: B008
    start: Agent | None = None,
    here: bool = True,
) -> Plan:
    """Later layers win: textbook DQN, `fast` if the preset is laid over it, `start`, the preset,
    then the user's, which may name the preset. `here`: it must fit this machine too.
    """
    users = combine(*layers)
    named, _ = users.pop("preset", FAST), users.pop("format", None)
    base, preset_values = read_preset(preset or str(named))
    known = {"env.id": id_of(env)} | ({} if ideas.encoder is None else _with_an_encoder(users))
    inherited = _inherited(start.description) if start else {}
    stored = [layer for layer in layers if "format" in layer]  # a run's file lists every setting
    typed = combine(*(layer for layer in layers if "format" not in layer), known)
    known |= switched_off(dotted(typed))
    chosen = combine({"budget.seconds": DEFAULT_SECONDS}, inherited, preset_values, users, known)

    # The game must be tried before its defaults can be laid underneath.
    defaults = read_toml(preset_path(base))
    under_ours = combine(defaults, {"env.count": 16}, chosen)
    early = Settings.checked(
        {name: under_ours[name] for name in NEEDED_FIRST if name in under_ours}
    )
    source = source_of(env, early.env, early.picture.remove_background)
    interface = first_look(source, early, start)
    if base == FAST:
        defaults = fitted(defaults, source, interface, chosen, machine.cores(early.machine.threads))
    settings = Settings.checked(combine(defaults, chosen))
    source.settings = settings.env
    interface = source.paced(interface)

    changed = changed_keys(_full(combine(defaults, inherited, preset_values, *stored)), settings)
    colour = bool(interface.pictures and interface.pictures.in_colour)
    resolved = {
        "picture": settings.picture.model_copy(update={"colour": colour}),
        "code": code_names(env, ideas, settings.code),
    }
    plan = Plan(settings.model_copy(update=resolved), source, interface, ideas)
    plan.check_ideas()
    if here:
        plan.check_machine()
    if start:
        _check_fit(start, plan)
    return plan.noting_changes(key for key in dotted(users) if key in changed)


def _with_an_encoder(users: Layer) -> Layer:
    kind = str(dotted(users).get("network.kind", "custom")).strip().lower()
    if kind not in ("custom", "recurrent"):
        raise PixelqError("network.kind has no effect with your own encoder; leave it out")
    return {"network.kind": "custom"} | ({"network.memory": True} if kind == "recurrent" else {})


def first_look(source: Source, settings: Settings, start: Agent | None) -> Interface:
    """Watches the game, for a time only where the run follows the clock anyway."""
    steps = min(TRIAL_SHARE * settings.budget.steps or LONGEST_TRIAL, LONGEST_TRIAL)
    source.watch_for(int(steps), TRIAL_SHARE * settings.budget.seconds or math.inf)
    found = source.interface(settings.picture)
    if start and _is_seen_otherwise(start.description.interface, found):
        return source.serving(start.description.interface)  # as that agent learned to see it
    if start and start.description.interface.actions.joint:
        return found.model_copy(update={"actions": found.actions.joined()})
    return found


def _is_seen_otherwise(agents: Interface, found: Interface) -> bool:
    """As other kinds of stream, or by other cells. Other picture settings are the user's wish."""
    kinds, cells = (
        [[getattr(stream, trait, 0) for stream in one.streams] for one in (agents, found)]
        for trait in ("kind", "cell")
    )
    old, new = (one.pictures and one.pictures.settings for one in (agents, found))
    return kinds[0] != kinds[1] or (cells[0] != cells[1] and old == new)


def _full(layer: Layer) -> Layer:
    return combine(Settings().model_dump(mode="json"), layer)


def code_names(
    env: GameOrMaker, ideas: Ideas, before: CodeSettings, resumed: bool = False
) -> CodeSettings:
    """Refuses to go on without a rule that the settings say was there."""
    for what, name in before:
        if name and what not in (*ideas.given, "env", "encoder"):
            raise PixelqError(
                f"these settings are of a run with your own {what}, {name.partition(' ')[0]!r}; if "
                f"you trust that, name it yourself with --{what} ({what}= in Python)"
            )
    given = ideas.given | ({} if isinstance(env, str) else {"env": env})
    names = {}
    for what, one in given.items():
        names[what] = f"{name_of(one)} {fingerprint(imported(one, what))}"
        if resumed and (earlier := getattr(before, what)):
            # Not fingerprinted again: a study's processes may not know the text.
            same = earlier.startswith(f"{name_of(one)} ")
            names[what] = earlier if same else f"{names[what]} after {earlier}"
    return CodeSettings(**names)


def _inherited(start: Description) -> Layer:
    picture = {"picture": start.picture.model_dump(mode="json")} if start.picture else {}
    rewards = "sign" if start.network.bins else "scaled"
    no_beginner = {"learning.easing": 0, "exploration.patience": 0}
    network = start.network.model_dump(mode="json")
    as_learned = {"network": network, "env.action_repeat": start.env.action_repeat}
    return picture | no_beginner | as_learned | {"learning.rewards": rewards}


def _check_fit(start: Agent, plan: Plan) -> None:
    def traits(description: Description) -> dict[str, Any]:
        choices = description.interface.actions.choices
        return {
            "the number of actions": choices[0] if len(choices) == 1 else choices,
            "the observation": [f"{one.kind} {one.shape}" for one in description.streams],
            "the side of a cell": [one.cell for one in description.streams],
            "the observation's choices": [one.choices for one in description.streams],
        } | {f"network.{name}": value for name, value in description.network if name != "init"}

    old, new = traits(start.description), traits(plan.description)
    for name in old:
        if old[name] != new[name]:
            raise PixelqError(
                f"cannot start from that agent: {name} is {old[name]} there and {new[name]} here"
            )
