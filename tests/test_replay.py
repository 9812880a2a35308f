import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pixelq.config.settings import Settings
from pixelq.replay.buffer import Replay
from pixelq.replay.layout import Layout, StreamLayout
from pixelq.replay.sum_tree import SumTree
from pixelq.steps import Choice, Step

DISCOUNT = 0.9


def make_replay(layout, copies, rows, n_step, sequence=1, priority=0.0):
    return Replay(
        layout,
        Settings.checked(
            {
                "env": {"count": copies},
                "learning": {"discount": DISCOUNT, "rewards": "raw", "life_loss_ends": True},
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
        seed=0,
    )


def stream(shape, tile=1):
    return StreamLayout("pictures" if len(shape) == 3 else "features", shape, tile=tile)


def play(replay, steps, random):
    """Random episodes into the replay and into its naive twin: whole episodes, kept for ever."""
    layout, copies = replay.history.layout, replay.history.copies
    twin, episodes, first = {}, [None] * copies, np.ones(copies, bool)
    for row in range(steps):
        frames = [
            random.integers(256, size=(copies, *one.shape)).astype(one.dtype)
            for one in layout.streams
        ]
        actions = random.integers(layout.choices, size=(copies, layout.parts))
        rewards = random.normal(size=copies)
        terminated, truncated, life_lost = (random.random((3, copies)) < 0.08) & ~first
        step = Step(tuple(frames), first, rewards, terminated, truncated, life_lost=life_lost)
        replay.add(step, Choice(actions, None, None))
        for copy in range(copies):
            if first[copy]:
                episodes[copy] = []
            terminal = terminated[copy] or life_lost[copy]
            episodes[copy].append(
                ([one[copy] for one in frames], actions[copy], rewards[copy], terminal)
            )
            slot = row % replay.history.rows * copies + copy
            twin[slot] = row, episodes[copy], len(episodes[copy]) - 1
        first = terminated | truncated
    return twin


def naive_inputs(layout, episode, time):
    stacks = []
    for number, one in enumerate(layout.streams):
        backs = reversed(range(layout.frames))
        frames = np.stack([episode[max(time - back, 0)][0][number] for back in backs])
        if one.grid:
            size, (rows, columns) = one.tile, one.grid
            frames = [
                frames[:, :, y * size : (y + 1) * size, x * size : (x + 1) * size]
                for y in range(rows)
                for x in range(columns)
            ]
        stacks.append(np.ravel(frames).tolist())
    past = np.zeros((layout.past_actions, layout.parts, layout.widest))
    for back in range(min(layout.past_actions, time)):
        past[back, range(layout.parts), episode[time - back][1]] = 1
    return stacks, past.ravel().tolist()


def naive_return(episode, time, n_step):
    total, ahead = 0, episode[time + 1 : time + 1 + n_step]
    for taken, (_, _, reward, terminal) in enumerate(ahead):
        total += DISCOUNT**taken * reward
        if terminal:
            return total, 0, taken + 1
    return total, DISCOUNT ** len(ahead), len(ahead)


def row_of(inputs, row):
    return [one[row].ravel().tolist() for one in inputs.stacks], inputs.past_actions[row].tolist()


@given(
    streams=st.lists(
        st.sampled_from([((3,), 1), ((1, 8, 4), 4), ((3, 4, 8), 4), ((2, 3, 5), 1)]),
        min_size=1,
        max_size=2,
    ),
    choices=st.sampled_from([(3,), (3,), (2, 4)]),
    frames=st.integers(1, 4),
    past_actions=st.integers(0, 5),
    n_step=st.integers(1, 5),
    returns=st.integers(1, 2),
    sequence=st.sampled_from([1, 1, 4]),
    copies=st.integers(1, 3),
    steps=st.integers(12, 70),
    seed=st.integers(0, 1000),
)
def test_replay_matches_its_naive_twin(
    streams, choices, frames, past_actions, n_step, returns, sequence, copies, steps, seed
):
    streams, rows = tuple(stream(*one) for one in streams), 20
    layout = Layout(streams, frames, past_actions, choices, returns=returns)
    replay, random = (
        make_replay(layout, copies, rows, n_step, sequence),
        np.random.default_rng(seed),
    )
    twin = play(replay, steps, random)
    batch, starts, *_ = replay.sample(0, 2 * rows * copies * sequence)
    actions = batch.actions.reshape(-1, returns, len(choices))
    next_rows = range(len(actions)) if batch.next_rows is None else batch.next_rows

    oldest = max(0, steps - rows + layout.reach)
    assert set(starts) == {
        slot
        for slot, (row, episode, time) in twin.items()
        if oldest <= row < steps - n_step and time < len(episode) - 1
    }
    for item, start in enumerate(starts):
        row, episode, time = twin[start]
        for step in range(sequence):
            real = time + step < len(episode) - 1 and row + step < steps - n_step
            at = item * sequence + step
            assert batch.weights[at] == real
            if real:
                for kind, length in enumerate([n_step, 1][:returns]):
                    total, discount, taken = naive_return(episode, time + step, length)
                    assert batch.returns[at * returns + kind] == pytest.approx(total, rel=1e-5)
                    assert batch.discounts[at * returns + kind] == pytest.approx(discount)
                    assert actions[at, kind].tolist() == episode[time + step + 1][1].tolist()
                    later, its_kind = divmod(next_rows[at * returns + kind], returns)
                    expected = naive_inputs(layout, episode, time + step + taken)
                    assert (row_of(batch.next_inputs, later), its_kind) == (expected, kind)
                assert row_of(batch.inputs, at) == naive_inputs(layout, episode, time + step)
            else:  # a user's rule still sees it, and must see a step that could happen
                assert row_of(batch.inputs, at) == row_of(batch.inputs, at - 1)
                assert actions[at].tolist() == actions[at - 1].tolist()


@given(st.lists(st.sampled_from([0, 0, 0.5, 1, 7]), min_size=1, max_size=40).filter(any))
def test_sum_tree_matches_a_cumulative_sum(weights):
    tree = SumTree(len(weights))
    tree.set(np.arange(len(weights)), np.ones(len(weights)))
    tree.set(np.arange(len(weights)), np.array(weights, float))
    shares = np.arange(64) / 64
    expected = np.searchsorted(np.cumsum(weights), shares * sum(weights), side="right")
    assert tree.spread(np.zeros(64)).tolist() == expected.tolist()
    assert weights[tree.spread(np.array([1.0]))[0]] > 0


def test_priorities_set_the_odds_and_weights_undo_them_by_the_end():
    replay = make_replay(
        Layout((stream((1,)),), 1, 0, (3,)), copies=1, rows=50, n_step=1, priority=0.5
    )
    random = np.random.default_rng(0)
    play(replay, 30, random)
    draw = replay.sample(0, 200)
    slots = np.unique(draw.starts)
    replay.reprioritise(draw, np.where(draw.starts == slots[0], 900.0, 100.0))
    batch, starts, *_ = replay.sample(1, 20_000)
    draws, weight = np.bincount(starts), np.bincount(starts, batch.weights)
    assert draws[slots[0]] / draws[slots[1]] == pytest.approx(3, rel=0.02)
    assert weight[slots[0]] / weight[slots[1]] == pytest.approx(1, rel=0.02)


def test_a_million_atari_frames_take_under_seven_and_a_half_gigabytes():
    layout = Layout((stream((1, 84, 84), tile=4),), frames=4, past_actions=8, choices=(18,))
    assert 1_000_000 * Replay.slot_bytes(layout) < 7.5e9
    replay = make_replay(layout, copies=1, rows=1025, n_step=3)
    owners = (replay, replay.history, replay._tree, replay._rewards)
    arrays = [a for owner in owners for a in vars(owner).values() if isinstance(a, np.ndarray)]
    assert sum(
        a.nbytes for a in arrays + replay.history.frames if a.base is None
    ) <= 1025 * Replay.slot_bytes(layout)
