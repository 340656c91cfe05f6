from pathlib import Path

import pytest
from gymnasium import spaces
from toys import Recorder, Script, random_problem

import playout

TASK = {"source": "FrozenLake-v1", "policy": lambda _: 1, "epsilon": 0.4, "horizon": 5, "seed": 0}


def test_the_log_is_what_was_played():
    env = Recorder(random_problem(0))
    log = playout.record(env, lambda s: s % 3, epsilon=0.3, episodes=150, seed=0)
    assert [list(zip(e.states, e.actions, e.rewards, strict=True)) for e in log] == env.episodes
    for episode in log:
        pairs = zip(episode.states, episode.actions, strict=True)
        assert episode.probabilities == [
            0.8 if action == state % 3 else 0.1 for state, action in pairs
        ]


@pytest.mark.parametrize("name", ["a.csv", "a.csv.gz", "a.jsonl", "a.jsonl.gz", "deep/a.parquet"])
def test_every_format_holds_the_same_episodes(tmp_path, name):
    expected = playout.record(**TASK, episodes=40_000, workers=1).to_frame()
    assert playout.record(**TASK, episodes=40_000, out=tmp_path / name).to_frame().equals(expected)
    assert expected.columns[-3:] == ["probability", "terminated", "truncated"]
    assert expected["step"].max() == 4
    assert expected["terminated"].sum() + expected["truncated"].sum() == 40_000
    assert [path.name for path in (tmp_path / name).parent.iterdir()] == [name.split("/")[-1]]


def test_dict_states_and_actions_of_several_parts(tmp_path):
    space = spaces.Dict({"reward": spaces.Discrete(3), "lives": spaces.Discrete(2)})
    env = Script([{"reward": 2, "lives": 1}], [1], spaces.MultiDiscrete([2, 2]), space)
    log = playout.record(env, "random", episodes=200, out=tmp_path / "log.csv", seed=0)
    assert (log[0].states, len({episode.actions[0] for episode in log})) == ([(1, 2)], 4)
    assert playout.evaluate(env, playout.learn(log, seed=0), episodes=2).value.mean == 1


def test_a_file_is_never_lost(tmp_path):
    path = tmp_path / "log.csv"
    path.write_text("mine")
    with pytest.raises(playout.InputError, match="--overwrite"):
        playout.record(**TASK, episodes=1, out=path)
    with pytest.raises(playout.InputError, match="--horizon"):
        playout.record("CliffWalking-v1", lambda _: 0, episodes=1, out=path, overwrite=True)
    with pytest.raises(playout.InputError, match="must end in"):
        playout.record(**TASK, episodes=1, out=tmp_path / "log.xlsx")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]
    assert len(playout.record(**TASK, episodes=3, out=path, overwrite=True)) == 3


def test_a_log_of_the_first_release_opens():
    path = Path(__file__).with_name("format-1.csv")
    assert playout.read_log(path).to_frame().write_csv() == path.read_text()
