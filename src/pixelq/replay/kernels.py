"""Replay's compiled loops. A slot is row * copies + copy."""

import numpy as np

from pixelq.arrays import Array, compiled


@compiled
def look_back(
    ages: Array, actions: Array, copies: int, slots: Array, sources: Array, past_actions: Array
) -> None:
    """Fills in the slots that each stack is made of, and the one-hot past actions."""
    depth = sources.shape[1]
    for item in range(len(slots)):
        slot = slots[item]
        for position in range(depth):
            # Before its episode began, a stack repeats the first frame.
            back = min(depth - 1 - position, ages[slot])
            sources[item, position] = (slot - back * copies) % len(ages)
        for back in range(min(past_actions.shape[1], ages[slot])):
            for part in range(actions.shape[1]):
                past_actions[
                    item, back, part, actions[(slot - back * copies) % len(ages), part]
                ] = 1


@compiled
def interleave(frames: Array, sources: Array, stacks: Array, tiles: int) -> None:
    """Puts the same tile of each frame of a stack side by side."""
    words, depth = frames.shape[1] // tiles, sources.shape[1]
    for item in range(len(sources)):
        stack = stacks[item]
        for position in range(depth):
            frame = frames[sources[item, position]]
            for word in range(words):
                for tile in range(tiles):
                    goal = np.uint64((tile * depth + position) * words + word)
                    stack[goal] = frame[np.uint64(tile * words + word)]


@compiled
def interleave_shifted(frames: Array, sources: Array, moves: Array, stacks: Array) -> None:
    """The same with each stack moved by its (down, right) pixels, and its edges drawn out.

    A word is one line of a tile. `frames` is [slot, row, column, plane, line], and `stacks` is
    [item, row, column, frame, plane, line].
    """
    _, rows, columns, planes, tile = frames.shape
    bits, byte = np.uint64(8 * tile), np.uint64(8)
    spread = ((np.uint64(1) << bits) - np.uint64(1)) // np.uint64(255)  # a pixel over a whole word
    margin = np.abs(moves).max() // tile + 1
    words = np.empty(columns + 2 * margin + 1, np.uint64)
    for item in range(len(sources)):
        whole, pixels = divmod(-moves[item, 1], tile)
        start, part = np.uint64(margin + whole), byte * np.uint64(pixels)
        for y in range(rows * tile):
            row, line = divmod(min(max(y - moves[item, 0], 0), rows * tile - 1), tile)
            for position in range(sources.shape[1]):
                for plane in range(planes):
                    source = frames[sources[item, position], row, :, plane, line]
                    goal = stacks[item, y // tile, :, position, plane, y % tile]
                    for column in range(columns):
                        words[np.uint64(margin + column)] = source[column]
                    for extra in range(margin):
                        words[extra] = (np.uint64(source[0]) & np.uint64(255)) * spread
                        words[margin + columns + extra] = (source[-1] >> (bits - byte)) * spread
                    for column in range(columns):
                        first = start + np.uint64(column)
                        goal[column] = (words[first] | words[first + np.uint64(1)] << bits) >> part


@compiled
def sum_returns(
    ages: Array,
    rewards: Array,
    terminal: Array,
    copies: int,
    newest: int,
    n_step: int,
    discount: float,
    starts: Array,
    steps: Array,
    values: Array,
) -> None:
    """For each step of each sequence: `steps` gets its place and its return's end, counted from the
    start, and `values` its return, discount and 1. Steps past the last real one repeat it, with 0.
    """
    size = len(ages)
    for item in range(len(starts)):
        start = starts[item]
        known = (newest + start % copies - start) % size // copies - n_step + 1
        for step in range(steps.shape[2]):
            end = (start + step * copies) % size
            total, factor, taken = 0.0, 1.0, 0
            while step < known and taken < n_step and factor > 0:
                following = (end + copies) % size
                if ages[following] == 0:
                    break
                end, taken = following, taken + 1
                total += factor * rewards[end]
                factor *= 0.0 if terminal[end] else discount
            if taken == 0:
                known = 0
                steps[0, item, step], steps[1, item, step] = (
                    steps[0, item, step - 1],
                    steps[1, item, step - 1],
                )
                values[0, item, step], values[1, item, step] = (
                    values[0, item, step - 1],
                    values[1, item, step - 1],
                )
            else:
                steps[0, item, step], steps[1, item, step] = step, step + taken
                values[0, item, step], values[1, item, step], values[2, item, step] = (
                    total,
                    factor,
                    1,
                )


@compiled
def typical_return(ages: Array, rewards: Array, copies: int, discount: float) -> float:
    """The root mean square, over these slots, of the discounted rewards so far in the episode."""
    sums, squares = np.zeros(copies), 0.0
    for row in range(len(ages) // copies):
        for copy in range(copies):
            slot = row * copies + copy
            sums[copy] = rewards[slot] + discount * sums[copy] if ages[slot] else 0.0
            squares += sums[copy] ** 2
    return float(np.sqrt(squares / len(ages)))
