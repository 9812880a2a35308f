"""Writes the settings reference, and the picture of each preprocessing stage."""

from pathlib import Path

import cv2
import numpy as np
from settings_page import reference_page

from pixelq.envs.pictures import adaptive_threshold
from pixelq.training.plan import make_plan

DOCS = Path(__file__).parent
PANEL, CAPTION, GAP = 256, 30, 12


def two_frames(preset):
    """Flappy Bird just before its first pipe, as this preset's game draws it."""
    plan = make_plan("flappy", preset, [])
    env = plan.source.making()().env
    env.reset(seed=1, options={"gaps": [190, 90, 150]})
    frames = [env.step(int(step in (14, 33, 53)))[0] for step in range(57)]
    return plan.interface.pictures, frames[-2], frames[-1]


def panel(caption, picture):
    picture = np.squeeze(picture)
    rgb = picture if picture.ndim == 3 else np.dstack([picture] * 3)
    scale = PANEL / len(rgb)
    method = cv2.INTER_AREA if scale < 1 else cv2.INTER_NEAREST
    rgb = cv2.resize(rgb, None, fx=scale, fy=scale, interpolation=method)
    card = np.full((PANEL + CAPTION + GAP, PANEL + GAP, 3), 255, np.uint8)
    card[CAPTION : CAPTION + PANEL, GAP : GAP + rgb.shape[1]] = rgb
    cv2.rectangle(card, (GAP - 1, CAPTION - 1), (GAP + rgb.shape[1], CAPTION + PANEL), (150,) * 3)
    cv2.putText(card, caption, (GAP, 21), cv2.FONT_HERSHEY_SIMPLEX, 0.5, (0, 0, 0), 1, cv2.LINE_AA)
    return card


def stages():
    fast, before, frame = two_frames("fast")
    adaptive, *_ = two_frames("chuchro-gupta")
    binary, _, bare = two_frames("yenchenlin")
    grey, change = fast.shades(frame), fast(frame).astype(int) - fast(before)
    rows = [
        {
            "fast: the frame": frame,
            "grey": grey,
            "64x36": fast(frame),
            "what moved (stressed)": np.uint8((128 + 2 * change).clip(0, 255)),
        },
        {
            "chuchro-gupta: the frame": frame,
            "grey": grey,
            "adaptive threshold": adaptive_threshold(grey[..., 0]),
            "80x80": adaptive(frame),
        },
        {
            "yenchenlin: no background": bare,
            "grey": binary.shades(bare),
            "80x80": binary.shrink(binary.shades(bare)),
            "binary threshold": binary(bare),
        },
    ]
    sheet = np.vstack([np.hstack([panel(*stage) for stage in row.items()]) for row in rows])
    return np.pad(sheet, ((0, 0), (0, GAP), (0, 0)), constant_values=255)


if __name__ == "__main__":
    (DOCS / "settings.md").write_text(reference_page(), encoding="utf-8")
    cv2.imwrite(str(DOCS / "images" / "preprocessing.png"), stages()[..., ::-1])
