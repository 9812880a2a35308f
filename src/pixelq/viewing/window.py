"""A window that shows pictures and reports keys. It uses what pygame and pygame-ce share."""

import os
from contextlib import redirect_stdout

from pixelq.arrays import Array
from pixelq.errors import PixelqError

with redirect_stdout(None):  # its greeting
    import pygame

QUIT = "escape"


class Window:
    def __init__(self, title: str, without_display: str) -> None:
        if pygame.display.get_init() and pygame.display.get_driver() == "dummy":
            pygame.display.quit()  # a game was tried out off screen
        try:
            pygame.display.init()
            # With no display, SDL falls back on drivers that show nothing.
            unseen = pygame.display.get_driver() in ("offscreen", "dummy")
        except pygame.error:
            unseen = True
        if unseen and not (pygame.display.get_init() and os.environ.get("SDL_VIDEODRIVER")):
            raise PixelqError(f"there is no display to open a window on; {without_display}")
        self._title, self._clock = title, pygame.time.Clock()
        self.held: set[str] = set()

    def show(self, picture: Array, frames_per_second: float) -> None:
        size = picture.shape[1], picture.shape[0]
        screen = pygame.display.get_surface()
        if screen is None or screen.get_size() != size:
            screen = pygame.display.set_mode(size)
            pygame.display.set_caption(self._title)
        screen.blit(pygame.image.frombuffer(picture.tobytes(), size, "RGB"), (0, 0))
        pygame.display.flip()
        self._clock.tick(frames_per_second)

    def keys(self) -> list[str]:
        """Those pressed since the last call. Closing the window, or Q, counts as Escape."""
        pressed = []
        for event in pygame.event.get():
            if event.type == pygame.QUIT or (
                event.type == pygame.KEYDOWN and event.key == pygame.K_q
            ):
                pressed.append(QUIT)
            elif event.type == pygame.KEYDOWN:
                pressed.append(pygame.key.name(event.key))
                self.held.add(pressed[-1])
            elif event.type == pygame.KEYUP:
                self.held.discard(pygame.key.name(event.key))
        return pressed

    def close(self) -> None:
        pygame.display.quit()
