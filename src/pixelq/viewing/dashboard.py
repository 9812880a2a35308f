"""Draws the game beside its score, the agent's view and its Q-values."""

from collections.abc import Sequence

import cv2
import numpy as np

from pixelq.arrays import Array
from pixelq.figures import figure
from pixelq.viewing.playback import Moment

HEIGHT, WIDEST_GAME, PANEL, MARGIN = 512, 768, 240, 18
VIEW_TOP, VIEW_HEIGHT = 116, 128
BARS_TOP, BARS_HEIGHT = 292, 150
MOST_BARS, MOST_FEATURES = 10, 32

Colour = tuple[int, int, int]
PAPER, TRACK, DIM, BRIGHT = (22, 24, 36), (42, 46, 64), (150, 156, 178), (240, 242, 250)
CHOSEN, OTHER, HOT = (255, 206, 58), (96, 150, 250), (230, 80, 30)


def write(
    canvas: Array, text: str, x: int, y: int, size: float = 0.5, colour: Colour = DIM, bold: int = 1
) -> None:
    cv2.putText(canvas, text, (x, y), cv2.FONT_HERSHEY_SIMPLEX, size, colour, bold, cv2.LINE_AA)


def write_whole(canvas: Array, text: str, y: int, size: float, bold: int = 1) -> None:
    """Smaller if need be: a number that is cut off reads as another."""
    (width, _), _ = cv2.getTextSize(text, cv2.FONT_HERSHEY_SIMPLEX, size, bold)
    write(canvas, text, 0, y, size * min(1, 0.95 * canvas.shape[1] / width), BRIGHT, bold)


def fitted(picture: Array, height: int, width: int) -> Array:
    """As large as fits. Enlarged pixels stay square and sharp."""
    scale = min(height / picture.shape[0], width / picture.shape[1])
    size = max(1, round(picture.shape[1] * scale)), max(1, round(picture.shape[0] * scale))
    return cv2.resize(
        picture, size, interpolation=cv2.INTER_AREA if scale < 1 else cv2.INTER_NEAREST
    )


def heated(seen: Array, saliency: Array) -> Array:
    """The picture, dimmed, and glowing where it mattered."""
    glow = cv2.applyColorMap((255 * saliency).astype(np.uint8), cv2.COLORMAP_HOT)[..., ::-1]
    share = 0.8 * saliency[..., None] ** 0.5
    return np.asarray(0.55 * (1 - share) * seen + share * glow).astype(np.uint8)


def on_paper(picture: Array, room: int) -> Array:
    """With this much room to its right."""
    game = fitted(picture, HEIGHT, WIDEST_GAME)
    width = game.shape[1] + game.shape[1] % 2 + room  # video needs even sides
    canvas = np.empty((HEIGHT, width, 3), np.uint8)
    cv2.rectangle(canvas, (0, 0), (width, HEIGHT), PAPER, cv2.FILLED)
    top = (HEIGHT - len(game)) // 2
    canvas[top : top + len(game), : game.shape[1]] = game
    return canvas


def beside_a_panel(picture: Array, score: float, footer: Sequence[str]) -> tuple[Array, Array]:
    """The whole canvas, and the part of it that is the panel's inside."""
    canvas = on_paper(picture, PANEL)
    panel = canvas[:, MARGIN - PANEL : -MARGIN]
    write(panel, "SCORE", 0, 30)
    write_whole(panel, figure(score), 72, 1.3, 2)
    for line, text in enumerate(reversed(footer)):
        write(panel, text, 0, HEIGHT - 14 - 18 * line, 0.42)
    return canvas, panel


class Dashboard:
    def __init__(self) -> None:
        self._largest_gap = 0.0
        self._last_moment: Moment | None = None
        self._feature_reach: Array | float = 1e-12

    def draw(self, moment: Moment, footer: Sequence[str] = ()) -> Array:
        canvas, panel = beside_a_panel(moment.picture, moment.score, footer)
        write(panel, "WHAT THE AGENT SEES", 0, VIEW_TOP - 10)
        view = panel[VIEW_TOP : VIEW_TOP + VIEW_HEIGHT]
        if moment.seen.ndim == 3:
            planes = fitted(np.ascontiguousarray(moment.seen), *view.shape[:2])
            view[: planes.shape[0], : planes.shape[1]] = planes
        else:
            self._draw_features(view, moment.seen[:MOST_FEATURES], moment.saliency)
        write(panel, "Q-VALUES", 0, BARS_TOP - 10)
        self._draw_q_values(panel[BARS_TOP : BARS_TOP + BARS_HEIGHT], moment)
        if moment.saliency is None or moment.seen.ndim < 3:
            return canvas
        pane = on_paper(heated(moment.seen, moment.saliency), 0)
        write(pane, "WHAT ITS CHOICE RESTS ON", 8, 20, colour=BRIGHT)
        return np.hstack([canvas, pane])

    def _draw_features(self, view: Array, features: Array, saliency: Array | None) -> None:
        """Each as a share of the largest size that it has had. Its track glows if it matters."""
        self._feature_reach = np.maximum(self._feature_reach, abs(features))
        pitch, middle = min(view.shape[1] // len(features), 28), len(view) // 2
        for index, share in enumerate(features / self._feature_reach):
            column = view[:, index * pitch : (index + 1) * pitch - 2]
            heat = 0 if saliency is None else saliency[index]
            column[:] = np.add(TRACK, heat * np.subtract(HOT, TRACK))
            top, bottom = sorted((middle, middle - int(share * (middle - 1))))
            column[top : bottom + 1] = OTHER

    def _draw_q_values(self, area: Array, moment: Moment) -> None:
        """Values differ little, so bars show how far each falls short of the best."""
        values = moment.q_values
        shown = np.sort(np.argsort(-values, kind="stable")[:MOST_BARS])
        gaps = values.max() - values[shown]
        fading = 1 if moment is self._last_moment else 0.99
        self._last_moment = moment
        self._largest_gap = max(fading * self._largest_gap, gaps[np.isfinite(gaps)].max(), 1e-30)
        pitch, left = min(len(area) // len(shown), 34), 64
        for row, (action, gap) in enumerate(zip(shown, gaps, strict=True)):
            line, chosen = area[row * pitch : (row + 1) * pitch - 3], action in moment.chosen
            baseline = len(line) // 2 + 5
            write(
                line[:, : left - 2],
                moment.names[action],
                0,
                baseline,
                0.42,
                BRIGHT if chosen else DIM,
            )
            bar = line[:, left:-62]
            bar[:] = TRACK
            if np.isfinite(gap):  # else the action is forbidden
                length = round(bar.shape[1] * (1 - 0.9 * gap / self._largest_gap))
                bar[:, :length] = CHOSEN if chosen else OTHER
                text = min(figure(values[action], digits=3), f"{values[action]:.2e}", key=len)
                write_whole(line[:, -58:], text, baseline, 0.42)
