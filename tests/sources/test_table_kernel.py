"""The interleaved sampler against one that plays a step at a time from the same random bits."""

import numpy as np
import pytest
from toys import Tabular, random_problem
from twins import episodes_of

from playout.core.alias import alias_slots
from playout.core.episodes import CUT, ENDED, Limit
from playout.core.table import END
from playout.options.shared import PlayOptions
from playout.policies.coded import CodedPolicy
from playout.sources.base import Play
from playout.sources.opening import open_source
from playout.sources.starts import Starts

WORD = 2**64


def splitmix(bits):
    bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9 % WORD
    bits = (bits ^ bits >> 27) * 0x94D049BB133111EB % WORD
    return bits ^ bits >> 31


def draw(weights, bits, epsilon=0.0):
    thresholds, aliases = alias_slots(np.array([0, len(weights)]), np.array(weights))
    slot, rest = divmod(bits % 2**32 * len(weights), 2**32)
    threshold = thresholds[slot] + (2**32 - thresholds[slot]) * epsilon
    return slot if rest < threshold else aliases[slot]


def play_plainly(table, policy, how, episode):
    def counter(step):
        return (how.seed + (episode * 2**24 + step) * 0x9E3779B97F4A7C15) % WORD

    if how.starts:
        state, first = divmod(
            draw(how.starts.probabilities.ravel(), splitmix(counter(0))), table.actions
        )
    else:
        state = np.flatnonzero(table.start)[
            draw(table.start[table.start > 0], splitmix(counter(0)))
        ]
    steps = []
    while state != END and len(steps) < how.limit.steps + how.limit.run_on:
        bits = counter(len(steps) + 1)
        action = draw(policy[state], splitmix(bits) >> 32, how.epsilon)
        action = first if how.starts and not steps else action
        rows = np.flatnonzero(table.pairs == state * table.actions + action)
        rows = sorted(rows, key=lambda row: (table.following[row], table.rewards[row]))
        row = rows[draw(table.probabilities[rows], splitmix(bits))]
        steps.append((state, action, table.rewards[row]))
        state = table.following[row]
    return steps, ENDED if state == END and len(steps) <= how.limit.steps else CUT


def source_of(env):
    with open_source(PlayOptions(env, engine="table", horizon=None)) as opened:
        return opened.source


@pytest.mark.parametrize("count", [1, 31, 200])
@pytest.mark.parametrize(
    "how",
    [
        Play(7, Limit("safety", 1000)),
        Play(2**64 - 1, Limit("horizon", 4, 3), epsilon=0.25),
        Play(0, Limit("horizon", 1, 0), starts=Starts(np.ones((6, 3)))),
        Play(
            3,
            Limit("discount", 5, 2),
            epsilon=0.5,
            starts=Starts(np.arange(18.0).reshape(6, 3) % 4),
        ),
    ],
)
def test_episodes_match_the_twin(how, count):
    source = source_of(random_problem(0))
    policy = np.random.default_rng(0).dirichlet(np.ones(3), 6)
    policy[0] = [0, 1, 0]
    batches = list(source.play(CodedPolicy.of(policy, source.labels), how, 5, count))
    expected = [play_plainly(source.table, policy, how, episode) for episode in range(5, 5 + count)]
    assert episodes_of(batches) == [steps for steps, _ in expected]
    assert np.concatenate([b.endings for b in batches]).tolist() == [end for _, end in expected]


def test_episodes_that_overflow_a_batch_are_the_same_as_when_played_alone():
    short, long = (0.5, 0, 1.0, True), (0.5, 1, 0.0, False)
    source = source_of(
        Tabular([[[short, long]], [[(1 - 4e-6, 1, 1.0, False), (4e-6, 0, 0, True)]]])
    )
    policy, how = CodedPolicy(source.labels, 1), Play(0, Limit("safety", 5_000_000))

    def lengths(first, count):
        batches = source.play(policy, how, first, count)
        return [length for batch in batches for length in np.diff(batch.bounds)]

    together = lengths(0, 40)
    assert together == [lengths(episode, 1)[0] for episode in range(40)]
    assert max(together) > 2 * source.engine.chunk_steps
