"""What was seen of an agent that plays no better than chance, each with its remedy."""

from collections.abc import Mapping
from typing import Any

PAGE = "docs/it-does-not-learn.md"
LEAST_IN_MOTION = 0.001  # about two pixels of the usual picture
ALWAYS = 0.99
FEW_STEPS, FEW_UPDATES = 30_000, 1000


def symptoms(
    training: Mapping[str, Any],
    in_motion: float = 1,
    commonest_action: float = 0,
    all_capped: bool = False,
) -> list[str]:
    """`training` is the run's last row of metrics, or empty. The rest is of fresh episodes."""
    counts, found = {key: one for key, one in training.items() if isinstance(one, int)}, {}
    if was_never_paid(training):
        found["no-reward-ever-came"] = (
            "No reward ever came: every step of the training paid the same. Check what the game "
            "returns, or start it nearer to its goal."
        )
    if in_motion < LEAST_IN_MOTION:
        found["the-picture-hardly-changes"] = (
            f"The picture hardly changes: {in_motion:.2%} of what the agent sees, in random play. "
            "Check what the game draws or observes."
        )
    if commonest_action >= ALWAYS:
        found["one-action-is-always-chosen"] = (
            f"One action is always chosen: {commonest_action:.0%} of the time. Check that the "
            "others do something, and that it pays to take a risk."
        )
    if all_capped or counts.get("episodes", 1) == counts.get("capped"):
        found["episodes-never-end"] = (
            f"Episodes never end: none {'of these did' if all_capped else 'did in training'}, "
            "except at the cap. Check that the game reports its end, and that it can be reached."
        )
    steps, updates = counts.get("steps", FEW_STEPS), counts.get("updates", FEW_UPDATES)
    if steps < FEW_STEPS or updates < FEW_UPDATES:
        found["too-few-steps"] = (
            f"Too few steps: it had {steps:,}, and {updates:,} updates. Train for longer."
        )
    found = found or {"none-of-these": "None of the usual causes was seen."}
    return [f"{text} See {PAGE}#{section}" for section, text in found.items()]


def was_never_paid(training: Mapping[str, Any]) -> bool:
    return training.get("telling_rewards") == 0
