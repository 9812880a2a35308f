import zipfile
from compression import zstd
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest import mock

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from pixelq.arrays import Series, fill
from pixelq.runs import checkpoint


@given(
    st.integers(0, 600),
    st.integers(1, 9),
    st.integers(1, 20),
    st.integers(1, 3),
    st.integers(50, 20_000),
)
def test_a_series_comes_back_whatever_the_pieces_it_is_read_in(steps, places, cell, copies, chunk):
    shape = steps * copies, places * cell
    frames = np.random.default_rng(0).integers(256, size=shape, dtype=np.uint8)
    back = np.zeros_like(frames)
    with TemporaryDirectory() as folder:
        path = Path(folder, "checkpoint.zip")
        checkpoint.write_checkpoint(path, {"frames": Series(frames, places, cell, copies)}, cores=1)
        with (
            checkpoint.open_checkpoint(path) as state,
            mock.patch.object(checkpoint, "CHUNK", chunk),
        ):
            fill({"frames": Series(back, places, cell, copies)}, state)
    assert np.array_equal(back, frames)


def test_a_series_is_stored_by_place_then_by_copy_then_by_step():
    frames = np.array([[0, 1], [10, 11], [100, 101], [110, 111]], np.uint8)  # step, copy, place
    checkpoint.write_checkpoint(Path("a.zip"), {"frames": Series(frames, 2, 1, 2)}, cores=1)
    with zipfile.ZipFile("a.zip") as archive, zstd.open(archive.open("0.zst")) as stream:
        assert list(stream.read()) == [0, 100, 10, 110, 1, 101, 11, 111]
