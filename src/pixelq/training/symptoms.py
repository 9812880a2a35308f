"""What was seen of an agent that plays no better than chance, each with its remedy."""

from collections.abc import Mapping
from typing import Any

from pixelq.training.trace import Trace

PAGE = "docs/it-does-not-learn.md"
LEAST_IN_MOTION = 0.001  # about two pixels of the usual picture
ALWAYS = 0.99
FEW_STEPS, FEW_UPDATES = 30_000, 1000


def symptoms(training: Mapping[str, Any], agents: Trace, random: Trace) -> list[str]:
    """`training` is the run's last row of metrics, or empty."""
    found, in_motion, commonest_action = {}, random.share_in_motion, agents.commonest_action_share
    if training.get("telling_rewards") == 0:
        found["no-reward-ever-came"] = (
            f"No reward ever came: all {training['steps']:,} steps paid the same. Check what the "
            "game returns, or start it nearer to its goal."
        )
    if in_motion < LEAST_IN_MOTION:
        found["the-picture-hardly-changes"] = (
            f"The picture hardly changes: {in_motion:.2%} of what the agent sees, in random play. "
            "Check what the game draws, or raise picture.size."
        )
    if commonest_action >= ALWAYS:
        found["one-action-is-always-chosen"] = (
            f"One action is always chosen: {commonest_action:.0%} of the time. Check that the "
            "others do something, and that it pays to take a risk."
        )
    if training and training.get("episodes") == training.get("capped"):
        found["episodes-never-end"] = (
            "Episodes never end: none did in training, except at a time limit. Check that the "
            "game reports a loss or a win."
        )
    steps, updates = training.get("steps", FEW_STEPS), training.get("updates", FEW_UPDATES)
    if steps < FEW_STEPS or updates < FEW_UPDATES:
        found["too-few-steps"] = (
            f"Too few steps: it had {steps:,}, and {updates:,} updates. Train for longer."
        )
    found = found or {"none-of-these": "None of the usual causes was seen."}
    return [f"{text} See {PAGE}#{section}" for section, text in found.items()]
