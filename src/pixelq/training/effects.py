"""Which settings have no effect on a run, and which cannot change once it has begun."""

from collections.abc import Iterator, Mapping

from pixelq.config.settings import Settings
from pixelq.config.sources import dotted
from pixelq.envs.interface import Interface
from pixelq.envs.source import Source
from pixelq.errors import PixelqError
from pixelq.learning.ideas import Ideas

# What a checkpoint's weights and replay were made under.
FIXED = (
    *("seed", "env.id", "env.pixels", "env.codes", "env.count", "env.action_repeat"),
    *("picture.", "network."),
    *("replay.capacity", "replay.n_step", "replay.sequence", "target.update"),
    *("learning.rewards", "learning.life_loss_ends", "learning.optimiser"),
)


def idle_settings(
    settings: Settings, source: Source, interface: Interface, ideas: Ideas
) -> dict[str, str]:
    """Each key with the reason, which goes on from "it has no effect"."""
    known = list(Settings.dotted_keys())
    return {
        key: reason
        for is_idle, starts, reason in _rules(settings, source, interface, ideas)
        for key in known
        if is_idle and key.startswith(tuple(starts.split()))
    }


def _rules(
    settings: Settings, source: Source, interface: Interface, ideas: Ideas
) -> Iterator[tuple[bool, str, str]]:
    network, schedule, update = (
        settings.network,
        settings.exploration.schedule,
        settings.target.update,
    )
    kinds, pictures = {stream.kind for stream in interface.streams}, interface.pictures
    with_kind = f"with network.kind = {network.kind!r}"
    own_widths = network.encoder == "custom" or (
        network.encoder in ("nature", "pooled") and "codes" not in kinds
    )
    yield own_widths, "network.channels", with_kind
    yield kinds == {"features"}, "network.channels learning.narrow_boost", "on features alone"
    yield network.kind == "custom" and "features" not in kinds, "network.whiten", with_kind
    yield kinds == {"codes"}, "network.whiten", "on a grid of codes"
    yield not pictures, "picture.", "since the picture settings need pictures; --pixels gives some"
    yield bool(pictures and pictures.channels == "planes"), "picture.colour", "without RGB pictures"
    yield settings.picture.size != "auto", "picture.cells", "unless picture.size = 'auto'"
    yield not pictures, "replay.shift", "without pictures"
    yield bool(pictures and pictures.cell), "replay.shift", "on cells; see picture.cells"
    yield not network.remembers, "replay.sequence", "without network.memory"
    yield not settings.replay.priority, "replay.correction", "with replay.priority = 0"
    rewards = settings.learning.rewards
    yield rewards != "scaled", "learning.easing", f"with learning.rewards = {rewards!r}"
    yield not source.has_lives, "learning.life_loss_ends", "off Atari"
    yield not source.works_alongside, "env.stepping", "on the built-in games"
    yield (
        source.has_its_own_pace,
        "env.action_repeat",
        "on the built-in games, or on Atari, which has its frameskip",
    )
    yield update == "none", "target.interval", "with target.update = 'none'"
    yield update != "dynamic", "target.slope", f"with target.update = {update!r}"
    with_schedule = f"with exploration.schedule = {schedule!r}"
    yield schedule == "linear", "exploration.decay", with_schedule
    yield schedule == "exponential", "exploration.length", with_schedule
    yield schedule != "sinusoidal", "exploration.cycles", with_schedule
    yield ideas.targets is not None, "learning.double", "with your own targets"
    yield ideas.loss is not None, "learning.loss", "with your own loss"
    epsilon = " ".join(f"exploration.{key}" for key, _ in settings.exploration if key != "hold")
    yield not ideas.follows_epsilon, epsilon, "with your own exploration"


def refuse_idle(idle: Mapping[str, str]) -> None:
    for key, reason in idle.items():
        raise PixelqError(f"{key} has no effect {reason}; leave it out")


def changed_keys(before: Mapping[str, object], after: Settings) -> dict[str, object]:
    """With what each was before."""
    old, new = dotted(before), dotted(after.model_dump(mode="json"))
    return {key: value for key, value in old.items() if new.get(key, value) != value}


def refuse_edits(edited: Mapping[str, object]) -> None:
    for key, value in edited.items():
        if key.startswith(FIXED):
            raise PixelqError(
                f"the checkpoint does not fit its settings: it was made with {key} = {value}, "
                "which cannot change in a run; undo that, or go on from its agent with train --from"
            )
