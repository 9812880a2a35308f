"""Writing a file so that a crash or a full disk leaves the old one whole."""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from pixelq.errors import PixelqError

StrPath = str | os.PathLike[str]
UNFINISHED = ".unfinished"
PAUSES = (0.01, 0.02, 0.05, 0.1, 0.3, 0.5)


class FileInUse(PixelqError):
    """The new file was written, but could not take the old one's place."""


def patiently[Result](action: Callable[[], Result]) -> Result:
    """Windows refuses to move or delete a file while another process reads it, and the reverse."""
    for pause in PAUSES:
        with suppress(PermissionError):
            return action()
        time.sleep(pause)
    return action()


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    unfinished = path.with_name(path.name + UNFINISHED)
    try:
        unfinished.unlink(missing_ok=True)  # it could be a link to some other file
        with unfinished.open("xb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        try:
            patiently(lambda: unfinished.replace(path))
        except PermissionError as error:
            raise FileInUse(str(cannot("replace", path, error))) from error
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
