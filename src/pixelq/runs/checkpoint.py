"""A checkpoint file: a zip of `state.json` and one Zstandard stream for each array."""

import json
import zipfile
from collections.abc import Iterator
from compression import zstd
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

from pixelq.arrays import Array, Series, State
from pixelq.errors import PixelqError
from pixelq.files import check_version, replacing

FORMAT = 6
INDEX = "state.json"
LARGEST_INDEX = 10_000_000
CHUNK = 4_000_000
BLOCK_STEPS = 256


class DamagedCheckpoint(PixelqError):
    pass


def write_checkpoint(path: Path, state: State, cores: int) -> None:
    # A long window finds a frame's near twins many steps back, which halves the size.
    parameter = zstd.CompressionParameter
    options: dict[int, int] = {
        parameter.compression_level: 5,
        parameter.min_match: 7,
        parameter.window_log: 24,
        parameter.hash_log: 18,
        parameter.nb_workers: min(2 if cores > 1 else 0, parameter.nb_workers.bounds()[1]),
    }
    with replacing(path) as file, zipfile.ZipFile(file, "w") as archive:

        def store(leaf: Array | Series) -> dict[str, Any]:
            array, series = (
                (leaf.array, [leaf.places, leaf.cell_bytes, leaf.copies])
                if isinstance(leaf, Series)
                else (leaf, None)
            )
            name = f"{len(archive.namelist())}.zst"
            with (
                archive.open(name, "w", force_zip64=True) as entry,
                zstd.open(entry, "w", options=options) as stream,
            ):
                for piece in _pieces(np.ascontiguousarray(array), series):
                    # Turning a compact copy is quicker than reading across the whole array.
                    stream.write(
                        _bytes_of(np.ascontiguousarray(np.ascontiguousarray(piece).T)).data
                    )
            return {"array": name, "dtype": array.dtype.str, "shape": array.shape, "series": series}

        index = json.dumps({"format": FORMAT} | state, default=store, allow_nan=False)
        archive.writestr(INDEX, index)


@contextmanager
def open_checkpoint(path: Path) -> Iterator[State]:
    """The state, with a `StoredArray` for each array. All checksums are verified first."""
    try:
        archive = zipfile.ZipFile(path)
        entries = archive.infolist()
        if any(entry.compress_type != zipfile.ZIP_STORED for entry in entries):
            raise ValueError("an entry is packed in another way")
        if broken := archive.testzip():
            raise ValueError(f"bad checksum in {broken}")
        with archive.open(INDEX) as index:
            state = json.loads(
                index.read(LARGEST_INDEX),
                object_hook=lambda item: _Entry(archive, **item) if "array" in item else item,
            )
    except Exception as error:  # zipfile raises many kinds, depending on which byte is wrong
        raise DamagedCheckpoint(f"{path} is damaged ({error})") from error
    with archive:
        check_version(path, state.get("format") if isinstance(state, dict) else None, FORMAT)
        yield state


@dataclass(frozen=True)
class _Entry:
    archive: zipfile.ZipFile
    array: str
    dtype: str
    shape: list[int]
    series: list[int] | None = None

    def read_into(self, array: Array) -> None:
        if (array.dtype.str, list(array.shape)) != (self.dtype, self.shape):
            raise ValueError(f"it holds an array of shape {self.shape}, not {list(array.shape)}")
        with zstd.open(self.archive.open(self.array)) as stream:
            for piece in _pieces(array, self.series):
                turned = np.empty(piece.T.shape, piece.dtype)
                if stream.readinto(_bytes_of(turned).data) < turned.nbytes:
                    raise ValueError(f"{self.array} ends early")
                piece[...] = turned.T


def _pieces(array: Array, series: list[int] | None) -> Iterator[Array]:
    """Views whose transposes make up the stream.

    A series is stored place by place within each block of steps, which packs several times smaller.
    """
    raw = _bytes_of(array)
    if series is None:
        yield from (raw[start : start + CHUNK] for start in range(0, len(raw), CHUNK))
        return
    places, cell_bytes, copies = [*series, 1][:3]  # before format 6, the copies were more places
    cells = raw.view(f"V{cell_bytes}").reshape(-1, copies, places)
    width = max(1, CHUNK // (BLOCK_STEPS * copies * cell_bytes))
    for step, place in product(range(0, len(cells), BLOCK_STEPS), range(0, places, width)):
        yield cells[step : step + BLOCK_STEPS, :, place : place + width]


def _bytes_of(array: Array) -> Array:
    return array.reshape(-1).view(np.uint8)
