"""Streams pictures into an MP4 or a GIF."""

import os
import shutil
import signal
import subprocess
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory

import imageio_ffmpeg

from pixelq.arrays import Array
from pixelq.errors import PixelqError
from pixelq.files import replacing

# The palette comes from the first 60 frames, so that only those wait in memory.
GIF_FILTER = (
    "split[all][start];[start]trim=end_frame=60,palettegen[palette];"
    "[all][palette]paletteuse=dither=none:diff_mode=rectangle"
)
ENCODINGS = {
    ".mp4": ["-vcodec", "libx264", "-pix_fmt", "yuv420p", "-crf", "23", "-preset", "veryfast"],
    ".gif": ["-vcodec", "gif", "-pix_fmt", "pal8", "-vf", GIF_FILTER],
}


def write_video(path: Path, pictures: Iterator[Array], frames_per_second: float) -> None:
    suffix = path.suffix.lower()
    if suffix not in ENCODINGS:
        raise PixelqError(f"a video's name must end in .mp4 or .gif, not {path.name!r}")
    # ffmpeg would read a user's file name as an option or an address, so it never gets one.
    with replacing(path) as file, TemporaryDirectory() as folder:
        draft = Path(folder, f"video{suffix}")
        if failure := _encode(draft, pictures, frames_per_second):
            raise PixelqError(f"cannot write {path}: {failure}")
        with draft.open("rb") as finished:
            shutil.copyfileobj(finished, file)


def _encode(draft: Path, pictures: Iterator[Array], frames_per_second: float) -> str | None:
    """Why it failed, if it did. imageio's own writer ignores ffmpeg's exit status."""
    first, log = next(pictures), draft.with_suffix(".log")
    command = [
        *(imageio_ffmpeg.get_ffmpeg_exe(), "-v", "error", "-xerror"),
        *("-f", "rawvideo", "-pix_fmt", "rgb24", "-s", f"{first.shape[1]}x{first.shape[0]}"),
        *("-r", str(frames_per_second), "-i", "-", *ENCODINGS[draft.suffix], str(draft)),
    ]
    with log.open("wb") as errors:
        ffmpeg = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=errors, stderr=errors)
    assert ffmpeg.stdin
    stopped_early = False
    try:
        for picture in chain([first], pictures):
            try:
                ffmpeg.stdin.write(picture.tobytes())
            except OSError:
                stopped_early = True
                break
        ffmpeg.communicate()
    finally:
        ffmpeg.kill()
        with suppress(OSError):
            ffmpeg.stdin.close()
        ffmpeg.wait()
    if not (status := ffmpeg.returncode) and not stopped_early:
        return None
    if status < 0:
        return f"ffmpeg was stopped: {signal.strsignal(-status)}"
    said = log.read_text(errors="replace").strip().partition("\n")[0]
    # A full disk leaves no log, but ffmpeg's status is then the negated error number.
    return f"ffmpeg failed: {said or os.strerror(-status % 256)}"
