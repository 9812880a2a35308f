"""Writing a file so that a crash or a full disk leaves the old one whole."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from pixelq.errors import PixelqError

StrPath = str | os.PathLike[str]
UNFINISHED = ".unfinished"


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    unfinished = path.with_name(path.name + UNFINISHED)
    try:
        unfinished.unlink(missing_ok=True)  # it could be a link to some other file
        with unfinished.open("xb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        unfinished.replace(path)
    except OSError as error:
        raise cannot("write", path, error) from error
    finally:
        if unfinished.exists():
            unfinished.unlink()


def write_text(path: Path, text: str) -> None:
    with replacing(path) as file:
        file.write(text.encode())


def cannot(verb: str, path: StrPath, error: OSError) -> PixelqError:
    return PixelqError(f"cannot {verb} {path}: {error.strerror or error}")


def check_version(path: Path, found: object, newest: int) -> None:
    if type(found) is not int or found < 1:
        raise PixelqError(f"{path} has no valid format version")
    if found > newest:
        raise PixelqError(
            f"{path} has format {found}, newer than this pixelq reads ({newest}); upgrade pixelq"
        )
