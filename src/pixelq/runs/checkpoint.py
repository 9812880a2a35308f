"""A checkpoint file: a zip of `state.json` and one Zstandard stream for each array."""

import json
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import zstandard

from pixelq.arrays import Array, State
from pixelq.errors import PixelqError
from pixelq.files import check_version, replacing

FORMAT = 1
INDEX = "state.json"
LARGEST_INDEX = 10_000_000
CHUNK = 1 << 22


class DamagedCheckpoint(PixelqError):
    pass


def write_checkpoint(path: Path, state: State, cores: int) -> None:
    # A long window finds a frame's near twins many steps back, which halves the size.
    parameters = zstandard.ZstdCompressionParameters.from_level(
        3, window_log=24, hash_log=18, threads=2 if cores > 1 else 0
    )
    compressor = zstandard.ZstdCompressor(compression_params=parameters)
    with replacing(path) as file, zipfile.ZipFile(file, "w") as archive:

        def store(array: Array) -> dict[str, Any]:
            name = f"{len(archive.namelist())}.zst"
            with (
                archive.open(name, "w", force_zip64=True) as entry,
                compressor.stream_writer(entry) as stream,
            ):
                raw = _bytes_of(np.ascontiguousarray(array))
                for start in range(0, len(raw), CHUNK):
                    stream.write(raw[start : start + CHUNK])
            return {"array": name, "dtype": array.dtype.str, "shape": array.shape}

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

    def read_into(self, array: Array) -> None:
        if (array.dtype.str, list(array.shape)) != (self.dtype, self.shape):
            raise ValueError(f"it holds an array of shape {self.shape}, not {list(array.shape)}")
        rest = _bytes_of(array)
        with zstandard.ZstdDecompressor().stream_reader(self.archive.open(self.array)) as stream:
            while len(rest):
                if not (count := stream.readinto(rest[:CHUNK])):
                    raise ValueError(f"{self.array} ends early")
                rest = rest[count:]


def _bytes_of(array: Array) -> memoryview:
    return array.reshape(-1).view(np.uint8).data
