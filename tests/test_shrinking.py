import cv2
import numpy as np
import pygame
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pixelq.envs.shrinking import resized
from pixelq.envs.spaces import as_array

SIDES = st.tuples(st.integers(1, 40), st.integers(1, 40))


def noise(*shape):
    return np.random.default_rng(shape).integers(0, 256, shape, np.uint8)


def by_opencv(picture, size):
    planes = np.moveaxis(picture, 2, 0)
    return np.array([cv2.resize(one, size[::-1], interpolation=cv2.INTER_AREA) for one in planes])


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.integers(1, 12), st.integers(1, 12), SIDES, st.integers(1, 6))
def test_each_pixel_is_the_mean_of_its_area_however_the_picture_lies(rows, columns, more, planes):
    height, width = 2 * rows + more[0], 2 * columns + more[1]
    picture = noise(height, width, planes)
    fine = picture.repeat(rows, 0).repeat(columns, 1)  # both grids now fall on whole pixels
    means = fine.reshape(rows, height, columns, width, planes).mean((1, 3)).transpose(2, 0, 1)
    with_alpha = np.dstack([picture, picture])[..., :planes]
    for laid in picture, picture.swapaxes(0, 1).copy().swapaxes(0, 1), with_alpha:
        np.testing.assert_array_equal(resized(laid, (rows, columns)), means.round())
    np.testing.assert_array_equal(resized(picture[::-1], (rows, columns)), means.round()[:, ::-1])


@settings(max_examples=100, derandomize=True, deadline=None)
@given(SIDES, SIDES, st.integers(1, 6))
def test_at_any_size_it_is_within_a_shade_of_opencv(sides, size, planes):
    picture = noise(*sides, planes)
    for laid in picture, picture.swapaxes(0, 1).copy().swapaxes(0, 1):
        assert abs(resized(laid, size).astype(int) - by_opencv(picture, size)).max() <= 1


@pytest.mark.parametrize(
    ("sides", "size"),
    [((96, 96), (48, 48)), ((96, 96), (32, 32)), ((512, 288), (64, 36)), ((48, 48), (80, 80))],
)
def test_whole_factors_and_enlarging_give_exactly_what_stored_agents_learned(sides, size):
    picture = noise(*sides, 3)
    np.testing.assert_array_equal(resized(picture, size), by_opencv(picture, size))


@pytest.mark.parametrize("size", [(13, 7), (1, 5), (5, 1)])
@pytest.mark.parametrize(
    "kind",
    [
        (0, 32),
        (pygame.SRCALPHA, 32),
        (0, 32, (0xFF, 0xFF00, 0xFF0000, 0)),
        (0, 24),
        (0, 16),
        (0, 8),
    ],
)
def test_any_surface_is_copied_as_pygame_reads_it_and_left_unlocked(size, kind):
    whole = pygame.Surface((20, 10), *kind)
    whole.blit(pygame.surfarray.make_surface(noise(20, 10, 3)), (0, 0))
    for surface in whole, whole.subsurface((2, 1), size):
        expected, picture = pygame.image.tobytes(surface, "RGB"), as_array(surface)
        assert not whole.get_locked()
        surface.fill((9, 9, 9))
        assert (picture.shape, picture.tobytes()) == ((*surface.get_size()[::-1], 3), expected)
