"""Replay's compiled loops. A slot is row * copies + copy."""

from typing import NamedTuple

import numpy as np

from pixelq.arrays import Array, compiled


class Transitions(NamedTuple):
    """Of a batch's sequences. Steps past the last real one repeat it, with a weight of 0."""

    slots: Array  # [sequence, step]
    ends: Array  # [return, sequence, step], the slot at which it ends
    lengths: Array  # [return, sequence, step], from the sequence's start to there
    actions: Array  # [sequence, step, return, part]
    returns: Array  # [sequence, step, return]
    discounts: Array
    weights: Array  # [sequence, step]


@compiled
def begin_row(
    ages: Array, actions: Array, last: int, start: int, first: Array, chosen: Array
) -> int:
    """Gives the change in the sum of all ages."""
    change = 0
    for copy in range(len(first)):
        age = 0 if first[copy] else ages[last + copy] + 1
        change += age - ages[start + copy]
        ages[start + copy] = age
        for part in range(actions.shape[1]):
            actions[start + copy, part] = chosen[copy, part]
    return change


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
        if (words, depth) == (1, 4):  # the usual case, written out so that it is vectorised
            first, second = frames[sources[item, 0]], frames[sources[item, 1]]
            third, fourth = frames[sources[item, 2]], frames[sources[item, 3]]
            for tile in range(tiles):
                stack[4 * tile], stack[4 * tile + 1] = first[tile], second[tile]
                stack[4 * tile + 2], stack[4 * tile + 3] = third[tile], fourth[tile]
            continue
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
def follow(
    ring: tuple[Array, Array, Array, Array],
    copies: int,
    newest: int,
    n_step: int,
    discount: float,
    unit: float,
    starts: Array,
    weights: Array,
    found: tuple[Array, ...],
) -> None:
    """Fills in `Transitions`. A second return is that of one step."""
    ages, actions, rewards, terminal = ring
    slots, ends, lengths, taken_actions, returns, discounts, step_weights = found
    size = len(ages)
    for kind in range(len(ends)):
        longest = 1 if kind else n_step
        for item in range(len(starts)):
            start = starts[item]
            known = (newest + start % copies - start) % size // copies - longest + 1
            slot, length, total, factor = start, 0, 0.0, 0.0
            for step in range(slots.shape[1]):
                here = (start + step * copies) % size
                is_real = step < known and ages[(here + copies) % size] > 0
                if is_real:
                    slot, length, total, factor = here, step, 0.0, 1.0
                    while length < step + longest and factor > 0:
                        end = (start + (length + 1) * copies) % size
                        if ages[end] == 0:
                            break
                        length += 1
                        total += factor * rewards[end]
                        factor *= 0.0 if terminal[end] else discount
                else:
                    known = 0
                ends[kind, item, step] = (start + length * copies) % size
                lengths[kind, item, step] = length
                returns[item, step, kind], discounts[item, step, kind] = total / unit, factor
                if kind == 0:
                    slots[item, step], step_weights[item, step] = slot, is_real * weights[item]
                for part in range(actions.shape[1]):
                    taken = actions[(slots[item, step] + copies) % size, part]
                    taken_actions[item, step, kind, part] = taken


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
