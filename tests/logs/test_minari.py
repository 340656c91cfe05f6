"""Data sets that Minari itself wrote."""

import shutil

import gymnasium as gym
import minari
import numpy as np
import pytest
from gymnasium import wrappers
from minari.data_collector import EpisodeBuffer
from toys import Recorder

import playout
from playout.core.spaces import numbers_in

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def stacked(states):
    if isinstance(states[0], dict):
        return {key: np.array([state[key] for state in states]) for key in states[0]}
    return (
        tuple(map(np.array, zip(*states, strict=True)))
        if isinstance(states[0], tuple)
        else np.array(states)
    )


def collect(name, layout, folder, monkeypatch):
    """Write 12 random episodes. As in Minari's collector, the first info is that of the reset."""
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(folder))
    env, buffers = Recorder(gym.make(name, max_episode_steps=6)), []
    env.action_space.seed(0)
    for seed in range(12):
        states, steps = [env.reset(seed=seed)[0]], []
        while not steps or not any(steps[-1][2:]):
            action = int(env.action_space.sample())
            state, *outcome, _ = env.step(action)
            states.append(state)
            steps.append((action, *outcome))
        actions, rewards, terminations, truncations = map(np.array, zip(*steps, strict=True))
        buffers.append(
            EpisodeBuffer(
                observations=stacked(states),
                actions=actions,
                rewards=rewards.astype(float),
                terminations=terminations,
                truncations=truncations,
                infos={"probability": np.append(1, (1 + actions) / 10)},
            )
        )
    minari.create_dataset_from_buffers("plays-v0", buffers, env=name, data_format=layout)
    return env.episodes


@pytest.mark.parametrize("layout", ["hdf5", "arrow", "parquet"])
@pytest.mark.parametrize("name", ["Blackjack-v1", "FrozenLake-v1"])
def test_episodes_come_back_in_order(name, layout, tmp_path, monkeypatch):
    played = collect(name, layout, tmp_path, monkeypatch)
    log = playout.read_log(tmp_path / "plays-v0")
    assert [list(zip(e.states, e.actions, e.rewards, strict=True)) for e in log] == played
    assert [e.probabilities for e in log] == [[(1 + a) / 10 for a in e.actions] for e in log]
    assert any(episode.truncated for episode in log) == (name == "FrozenLake-v1")
    assert playout.evaluate(str(tmp_path / "plays-v0")).episodes == 12


def as_dict(env):
    parts = {"total": gym.spaces.Discrete(32), "done": gym.spaces.MultiDiscrete([11, 2])}
    return wrappers.TransformObservation(
        env, lambda seen: {"total": seen[0], "done": np.array(seen[1:])}, gym.spaces.Dict(parts)
    )


@pytest.mark.parametrize("layout", ["hdf5", "arrow"])
@pytest.mark.parametrize(
    ("wrap", "columns"),
    [
        (wrappers.FlattenObservation, [f"state_{part}" for part in range(45)]),
        (lambda env: wrappers.FrameStackObservation(env, 3), [f"state_{n}" for n in range(9)]),
        (as_dict, ["done_0", "done_1", "total"]),
    ],
)
def test_a_wrapped_observation_is_read_as_stored(wrap, columns, layout, tmp_path, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    env = wrap(gym.make("Blackjack-v1"))
    seen, buffers = [], []
    for seed in range(6):
        first, (last, reward, *_) = env.reset(seed=seed)[0], env.step(0)
        seen.append([numbers_in(first)])
        buffers.append(
            EpisodeBuffer(
                observations=stacked([first, last]),
                actions=np.array([0]),
                rewards=np.array([reward]),
                terminations=np.array([True]),
                truncations=np.array([False]),
                infos={},
            )
        )
    minari.create_dataset_from_buffers(
        "wrapped-v0",
        buffers,
        env="Blackjack-v1",
        observation_space=env.observation_space,
        data_format=layout,
    )
    log = playout.read_log(tmp_path / "wrapped-v0")
    assert list(log.state_space.columns) == columns
    assert [episode.states for episode in log] == seen


def test_continuous_observations(tmp_path, monkeypatch):
    collect("CartPole-v1", "arrow", tmp_path, monkeypatch)
    log = playout.read_log(tmp_path / "plays-v0")
    assert all(len(episode.states[0]) == 4 for episode in log)
    assert max(abs(part) for episode in log for part in episode.states[0]) <= 0.05
    assert playout.evaluate(log).value.mean == pytest.approx(log.lengths.mean())


def test_what_cannot_be_read(tmp_path, monkeypatch):
    collect("FrozenLake-v1", "arrow", tmp_path / "lake", monkeypatch)
    shutil.rmtree(tmp_path / "lake/plays-v0/data/3")
    for folder, message in [
        ("lake/plays-v0", "11 of its 12"),
        ("", "glob"),
    ]:
        with pytest.raises(playout.InputError, match=message):
            playout.read_log(tmp_path / folder)


@pytest.mark.parametrize("layout", ["hdf5", "arrow"])
def test_pictures_are_read_as_minari_reads_them(layout, tmp_path, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    pictures = np.zeros((21, 32, 32), np.uint8)
    pictures[np.arange(21), np.arange(21) + 5] = 255
    flags = {"terminations": np.arange(20) == 19, "truncations": np.zeros(20, bool)}
    episode = EpisodeBuffer(
        observations=pictures, actions=np.zeros(20, int), rewards=np.ones(20), infos={}, **flags
    )
    stored = minari.create_dataset_from_buffers(
        "pictures-v0",
        [episode],
        observation_space=gym.spaces.Box(0, 255, (32, 32), np.uint8),
        action_space=gym.spaces.Discrete(2),
        data_format=layout,
    )
    log = playout.read_log(tmp_path / "pictures-v0")
    assert len(log.labels) == 20
    assert np.array_equal(log[0].states, stored[0].observations[:20].reshape(20, -1))
