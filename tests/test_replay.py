import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pixelq.config.settings import Settings
from pixelq.replay.buffer import Replay
from pixelq.replay.history import InputLayout
from pixelq.replay.sum_tree import SumTree

DISCOUNT = 0.9


def make_replay(layout, copies, rows, n_step, sequence=1, priority=0.0):
    return Replay(
        layout,
        Settings.checked(
            {
                "env": {"count": copies},
                "learning": {"discount": DISCOUNT},
                "network": {
                    "kind": "recurrent" if sequence > 1 else "small",
                    "frames": layout.frames,
                    "past_actions": layout.past_actions,
                },
                "replay": {
                    "capacity": rows * copies,
                    "n_step": n_step,
                    "priority": priority,
                    "sequence": max(sequence, 2),
                },
            }
        ),
    )


def play(replay, steps, random):
    """Random episodes into the replay and into its naive twin: whole episodes, kept for ever."""
    layout, copies = replay.history.layout, replay.history.copies
    twin, episodes, first = {}, [None] * copies, np.ones(copies, bool)
    for row in range(steps):
        frames = random.integers(256, size=(copies, *layout.frame_shape))
        frames = frames.astype(np.uint8 if layout.is_picture else np.float32)
        actions, rewards = random.integers(3, size=copies), random.normal(size=copies)
        terminated, truncated, life_lost = (random.random((3, copies)) < 0.08) & ~first
        replay.history.add(frames, first, actions)
        replay.complete_row(rewards, terminated | life_lost)
        for copy in range(copies):
            if first[copy]:
                episodes[copy] = []
            terminal = terminated[copy] or life_lost[copy]
            episodes[copy].append((frames[copy], actions[copy], rewards[copy], terminal))
            slot = row % replay.history.rows * copies + copy
            twin[slot] = row, episodes[copy], len(episodes[copy]) - 1
        first = terminated | truncated
    return twin


def naive_inputs(layout, episode, time):
    frames = np.stack([episode[max(time - back, 0)][0] for back in range(layout.frames)][::-1])
    if layout.is_picture:
        size, (rows, columns) = layout.tile, layout.grid
        frames = [
            frames[:, :, y * size : (y + 1) * size, x * size : (x + 1) * size]
            for y in range(rows)
            for x in range(columns)
        ]
    past = np.zeros((layout.past_actions, 3))
    for back in range(min(layout.past_actions, time)):
        past[back, episode[time - back][1]] = 1
    return np.ravel(frames).tolist(), past.ravel().tolist()


def naive_return(episode, time, n_step):
    total, ahead = 0, episode[time + 1 : time + 1 + n_step]
    for taken, (_, _, reward, terminal) in enumerate(ahead):
        total += DISCOUNT**taken * reward
        if terminal:
            return total, 0, taken + 1
    return total, DISCOUNT ** len(ahead), len(ahead)


def row_of(inputs, row):
    return inputs.stacks[row].ravel().tolist(), inputs.past_actions[row].tolist()


@given(
    shape_and_tile=st.sampled_from([((3,), 1), ((1, 8, 4), 4), ((3, 4, 8), 4), ((2, 3, 5), 1)]),
    frames=st.integers(1, 4),
    past_actions=st.integers(0, 5),
    n_step=st.integers(1, 5),
    sequence=st.sampled_from([1, 1, 4]),
    copies=st.integers(1, 3),
    steps=st.integers(12, 70),
    seed=st.integers(0, 1000),
)
def test_replay_matches_its_naive_twin(
    shape_and_tile, frames, past_actions, n_step, sequence, copies, steps, seed
):
    shape, tile = shape_and_tile
    layout, rows = InputLayout(shape, frames, past_actions, actions=3, tile=tile), 20
    replay, random = (
        make_replay(layout, copies, rows, n_step, sequence),
        np.random.default_rng(seed),
    )
    twin = play(replay, steps, random)
    batch = replay.sample(2 * rows * copies, 0, random)

    inputs, (next_inputs, next_rows) = replay.inputs(batch), replay.next_inputs(batch)

    oldest = max(0, steps - rows + layout.reach)
    assert set(batch.starts) == {
        slot
        for slot, (row, episode, time) in twin.items()
        if oldest <= row < steps - n_step and time < len(episode) - 1
    }
    for item, start in enumerate(batch.starts):
        row, episode, time = twin[start]
        for step in range(sequence):
            real = time + step < len(episode) - 1 and row + step < steps - n_step
            assert batch.weights[item, step] == real
            if real:
                total, discount, taken = naive_return(episode, time + step, n_step)
                assert batch.returns[item, step] == pytest.approx(total)
                assert batch.discounts[item, step] == pytest.approx(discount)
                assert batch.actions[item, step] == episode[time + step + 1][1]
                assert batch.next_steps[item, step] == step + taken
                later = naive_inputs(layout, episode, time + step + taken)
                assert row_of(next_inputs, next_rows[item, step]) == later
                now = naive_inputs(layout, episode, time + step)
                assert row_of(inputs, item * sequence + step) == now


@given(st.lists(st.sampled_from([0, 0, 0.5, 1, 7]), min_size=1, max_size=40).filter(any))
def test_sum_tree_matches_a_cumulative_sum(weights):
    tree = SumTree(len(weights))
    tree.set(np.arange(len(weights)), np.ones(len(weights)))
    tree.set(np.arange(len(weights)), np.array(weights, float))
    shares = np.arange(64) / 64
    expected = np.searchsorted(np.cumsum(weights), shares * sum(weights), side="right")
    assert tree.find(shares).tolist() == expected.tolist()
    assert weights[tree.find(np.array([1.0]))[0]] > 0


def test_priorities_set_the_odds_and_weights_undo_them_by_the_end():
    replay = make_replay(InputLayout((1,), 1, 0, 3), copies=1, rows=50, n_step=1, priority=0.5)
    random = np.random.default_rng(0)
    play(replay, 30, random)
    slots = np.unique(replay.sample(200, 0, random).starts)
    replay.reprioritise(slots, np.where(slots == slots[0], 900.0, 100.0))
    batch = replay.sample(20_000, 1, random)
    draws, weight = np.bincount(batch.starts), np.bincount(batch.starts, batch.weights[:, 0])
    assert draws[slots[0]] / draws[slots[1]] == pytest.approx(3, rel=0.02)
    assert weight[slots[0]] / weight[slots[1]] == pytest.approx(1, rel=0.02)


def test_a_million_atari_frames_take_under_seven_and_a_half_gigabytes():
    layout = InputLayout((1, 84, 84), frames=4, past_actions=8, actions=18, tile=4)
    assert 1_000_000 * Replay.slot_bytes(layout) < 7.5e9
    replay = make_replay(layout, copies=1, rows=1025, n_step=3)
    owners = (replay, replay.history, replay._tree)
    arrays = [a for owner in owners for a in vars(owner).values() if isinstance(a, np.ndarray)]
    assert sum(a.nbytes for a in arrays if a.base is None) <= 1025 * Replay.slot_bytes(layout)
