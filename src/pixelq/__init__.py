"""Learn to play games from their pixels by deep Q-learning."""

import gc
from importlib import import_module
from typing import TYPE_CHECKING, Any

from pixelq.errors import PixelqError, TrainingInterrupted
from pixelq.games import register_games

if TYPE_CHECKING:
    from pixelq.agent import Agent
    from pixelq.runs.loading import load, metrics
    from pixelq.studies.api import study
    from pixelq.training.api import resume, train
    from pixelq.training.evaluation import evaluate
    from pixelq.training.scores import Evaluation
    from pixelq.viewing.export import export
    from pixelq.viewing.playing import play
    from pixelq.viewing.reporting import report
    from pixelq.viewing.watching import watch

__all__ = [
    "Agent",
    "Evaluation",
    "PixelqError",
    "TrainingInterrupted",
    "evaluate",
    "export",
    "load",
    "metrics",
    "play",
    "report",
    "resume",
    "study",
    "train",
    "watch",
]

# These bring in torch, which `--help` and the games do without.
_HOMES = {
    "Agent": "pixelq.agent",
    "Evaluation": "pixelq.training.scores",
    "evaluate": "pixelq.training.evaluation",
    "load": "pixelq.runs.loading",
    "metrics": "pixelq.runs.loading",
    "resume": "pixelq.training.api",
    "train": "pixelq.training.api",
    "study": "pixelq.studies.api",
    "export": "pixelq.viewing.export",
    "play": "pixelq.viewing.playing",
    "report": "pixelq.viewing.reporting",
    "watch": "pixelq.viewing.watching",
}


def __getattr__(name: str) -> Any:
    if name == "rules":
        return import_module("pixelq.rules")
    if name not in _HOMES:
        raise AttributeError(f"module 'pixelq' has no attribute {name!r}")
    # The collector would spend a quarter of the import on objects that are all there to stay.
    was_collecting = gc.isenabled()
    gc.disable()
    try:
        return getattr(import_module(_HOMES[name]), name)
    finally:
        if was_collecting:
            gc.enable()


register_games()
