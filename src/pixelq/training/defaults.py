"""What `fast` changes for the kind of game, and for a budget that allows few steps."""

from pixelq.config.settings import Settings
from pixelq.config.sources import FAST, Layer, combine, preset_path, read_preset, read_toml
from pixelq.envs.observation import has_grids
from pixelq.envs.source import Source

WARM_UP_SHARE, STEPS_FOR_A_COPY = 0.1, 1000
ENOUGH_UPDATES, FEWEST_STEPS_PER_UPDATE = 2000, 2
UPDATE_SECONDS = {False: 1e-3, True: 3e-3}  # on a laptop, by whether there are pictures


def fast_defaults(source: Source, chosen: Layer, cores: int) -> Layer:
    """`chosen` is what the user set, and will be laid over these."""
    trial = source.trial
    grids = has_grids(trial.observation_space, trial.observations, source.settings.codes)
    _, kind = read_preset(source.picture_preset if grids else "features")
    defaults = combine(read_toml(preset_path(FAST)), kind)
    if "episode_limit" in chosen.get("env", {}):
        defaults["env"]["training_limit"] = 0

    usual = Settings.checked(combine(defaults, {"budget": chosen["budget"]}))
    budget, steps_per_update = usual.budget, usual.learning.steps_per_update
    if budget.seconds:
        speed = source.steps_per_second(cores, source.settings.count)
        steps = budget.seconds * speed
        # Learning may take as long as the game does.
        steps_per_update = min(steps_per_update, speed * UPDATE_SECONDS[grids])
    elif budget.steps and "warmup" not in chosen.get("replay", {}):
        steps = budget.steps  # never a timing, since such a run must repeat exactly
    else:
        return defaults
    steps_per_update = round(
        max(min(steps_per_update, steps / ENOUGH_UPDATES), FEWEST_STEPS_PER_UPDATE)
    )
    fitted = {
        "env.count": int(min(usual.env.count, max(steps / STEPS_FOR_A_COPY, 2))),
        "replay.warmup": int(min(usual.replay.warmup, WARM_UP_SHARE * steps)),
        "learning.steps_per_update": steps_per_update,
        "target.interval": round(
            usual.target.interval * steps_per_update / usual.learning.steps_per_update
        ),
    }
    if usual.exploration.unit == "steps":
        fitted["exploration.length"] = max(int(min(usual.exploration.length, steps / 3)), 1)
    return combine(defaults, fitted)
