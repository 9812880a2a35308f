"""Shrinks a picture by averaging: each new pixel is the mean of the area that it covers."""

import cv2
import numpy as np

from pixelq.arrays import Array, compiled

MOST_FOR_OPENCV = 4  # channels at once; and old pixels to a new one, up to which it is quicker


def resized(picture: Array, size: tuple[int, int]) -> Array:
    """From (height, width, planes) to (planes, *size), in uint8."""
    (height, width, count), (rows, columns) = picture.shape, size
    shrinks = height >= rows and width >= columns
    if shrinks and picture.strides[0] < picture.strides[1]:  # pygame's lie column by column
        return resized(picture.swapaxes(0, 1), (columns, rows)).swapaxes(1, 2).copy()
    small = np.empty((count, rows, columns), np.uint8)
    if shrinks and height * width > MOST_FOR_OPENCV * rows * columns:
        _average(np.ascontiguousarray(picture).reshape(height, -1), small)
        return small
    for first in range(0, count, MOST_FOR_OPENCV):
        some = slice(first, first + MOST_FOR_OPENCV)
        planes = cv2.resize(picture[..., some], (columns, rows), interpolation=cv2.INTER_AREA)
        small[some] = planes.reshape(rows, columns, -1).transpose(2, 0, 1)
    return small


@compiled
def _average(lines: Array, small: Array) -> None:
    """Going down first, whole lines are added at once. OpenCV goes across first, which on a
    window-sized picture takes far longer than the game does.
    """
    planes, rows, columns = small.shape
    height, width = len(lines), lines.shape[1] // planes
    sums = np.empty(lines.shape[1], np.float32)
    for row in range(rows):
        sums[:] = 0
        for y in range(row * height // rows, -(-(row + 1) * height // rows)):
            line, share = lines[y], np.float32(_overlap(y, rows, row, height))
            for index in range(len(line)):
                sums[index] += share * np.float32(line[index])
        for column in range(columns):
            first, end = column * width // columns, -(-(column + 1) * width // columns)
            for plane in range(planes):
                total = 0.0
                for x in range(first, end):
                    total += (
                        _overlap(x, columns, column, width) * sums[np.uint64(x * planes + plane)]
                    )
                small[plane, row, column] = np.rint(total / (height * width))


@compiled
def _overlap(old: int, old_length: int, new: int, new_length: int) -> int:
    """Of two pixels, in a unit that makes both lengths whole, so that the sums are exact."""
    end = min((old + 1) * old_length, (new + 1) * new_length)
    return end - max(old * old_length, new * new_length)
