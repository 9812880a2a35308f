"""Streams pictures into an MP4 or a GIF."""

import shutil
from collections.abc import Iterator
from contextlib import closing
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
    ".mp4": {"codec": "libx264", "output_params": ["-crf", "23", "-preset", "veryfast"]},
    ".gif": {"codec": "gif", "pix_fmt_out": "pal8", "output_params": ["-vf", GIF_FILTER]},
}


def write_video(path: Path, pictures: Iterator[Array], frames_per_second: float) -> None:
    suffix = path.suffix.lower()
    if suffix not in ENCODINGS:
        raise PixelqError(f"a video's name must end in .mp4 or .gif, not {path.name!r}")
    # ffmpeg would read a user's file name as an option or an address, so it never gets one.
    with replacing(path) as file, TemporaryDirectory() as folder:
        first, draft = next(pictures), Path(folder, f"video{suffix}")
        options = {"fps": frames_per_second, "quality": None, "macro_block_size": 1}
        writer = imageio_ffmpeg.write_frames(
            draft, first.shape[1::-1], ffmpeg_log_level="error", **options, **ENCODINGS[suffix]
        )
        with closing(writer):
            writer.send(None)
            for picture in chain([first], pictures):
                writer.send(picture)
        with draft.open("rb") as finished:
            shutil.copyfileobj(finished, file)
