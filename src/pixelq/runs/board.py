"""Metrics for TensorBoard."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any


class Board:
    def __init__(self, run: Path, steps: int) -> None:
        from torch.utils.tensorboard import SummaryWriter

        # What was logged after the checkpoint at `steps` is about to happen again.
        self._writer = SummaryWriter(run / "tensorboard", purge_step=steps + 1, flush_secs=5)

    def add(self, metrics: Mapping[str, Any]) -> None:
        for name, value in metrics.items():
            if value is not None and name != "steps":
                self._writer.add_scalar(name, value, metrics["steps"])

    def close(self) -> None:
        self._writer.close()
