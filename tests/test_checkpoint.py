from pathlib import Path
from tempfile import TemporaryDirectory
from unittest import mock

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from pixelq.arrays import Series, fill
from pixelq.runs import checkpoint


@given(st.integers(0, 600), st.integers(1, 9), st.integers(1, 20), st.integers(50, 20_000))
def test_a_series_comes_back_whatever_the_pieces_it_is_read_in(steps, places, cell, chunk):
    frames = np.random.default_rng(0).integers(256, size=(steps, places * cell), dtype=np.uint8)
    back = np.zeros_like(frames)
    with TemporaryDirectory() as folder:
        path = Path(folder, "checkpoint.zip")
        checkpoint.write_checkpoint(path, {"frames": Series(frames, places, cell)}, cores=1)
        with (
            checkpoint.open_checkpoint(path) as state,
            mock.patch.object(checkpoint, "CHUNK", chunk),
        ):
            fill({"frames": Series(back, places, cell)}, state)
    assert np.array_equal(back, frames)
