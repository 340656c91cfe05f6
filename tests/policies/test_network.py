import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from playout.core.spaces import Space
from playout.policies.network import Architecture, Network, NetworkPolicy


def slow_outputs(policy, observation):
    shape = policy.architecture
    first, second = shape.layers(policy.weights)
    units = np.append(1, (observation - shape.centre) / shape.scale) @ first
    hidden = units[: shape.hidden]
    return units[shape.hidden :] + hidden / (1 + abs(hidden)) @ second


def network(rng, inputs, actions, scores, hidden=8):
    outputs = actions.size if scores else len(actions.low)
    shape = Architecture(rng.normal(size=inputs), rng.random(inputs) + 0.5, hidden, outputs, scores)
    states = Space(tuple(map(str, range(inputs))), (-np.inf,) * inputs, (np.inf,) * inputs)
    return NetworkPolicy(states, actions, Network(shape, rng.normal(0, 0.3, shape.size)))


@given(st.integers(0, 10**6), st.integers(1, 5), st.sampled_from([4, 8]), st.booleans())
def test_the_best_score_or_the_nearest_amount_among_the_legal(seed, inputs, hidden, scores):
    rng = np.random.default_rng(seed)
    policy = network(rng, inputs, Space(("action",), (3,), (9,)), scores, hidden)
    observation, legal = rng.normal(size=inputs), rng.permutation(7) < rng.integers(1, 8)
    merits = slow_outputs(policy, observation)
    merits = merits if scores else -abs(np.arange(3, 10) - (6 + 3.5 * merits))
    assert policy(observation) == 3 + merits.argmax()
    assert policy(observation, mask=legal) == 3 + np.where(legal, merits, -np.inf).argmax()


@given(st.integers(0, 10**6))
def test_continuous_actions_keep_to_their_bounds(seed):
    rng, low, high = np.random.default_rng(seed), (-2.0, 0.0, -np.inf), (4.0, np.inf, np.inf)
    policy = network(rng, 2, Space(tuple("abc"), low, high, ["array", [3], "float64"]), False)
    observation = rng.normal(size=2)
    amounts = [1, 0, 0] + [3, 1, 1] * slow_outputs(policy, observation)
    assert np.allclose(policy(observation), np.clip(amounts, low, high))
    assert np.isfinite(policy([np.inf, np.nan])).all()
