import subprocess
import sys

import gymnasium as gym
import pytest
from gymnasium.utils.env_checker import check_env
from toys import assert_agrees

import playout
from playout.envs.tracks import TRACKS

TRACK = "playout/Racetrack-v0"
BEND = ["x..g", "x.xx", "xsxx"]


@pytest.mark.parametrize("imports", ["playout, gymnasium", "gymnasium, playout"])
def test_it_is_registered_whichever_is_imported_first(imports):
    subprocess.run(
        [sys.executable, "-c", f"import {imports}; gymnasium.spec('{TRACK}')"], check=True
    )


def test_gymnasium_can_be_the_one_to_import_playout():
    subprocess.run(
        [sys.executable, "-c", f"import gymnasium; gymnasium.make('playout:{TRACK}')"], check=True
    )


@pytest.mark.parametrize("track", TRACKS)
def test_it_passes_gymnasiums_checks(track):
    check_env(gym.make(TRACK, track=track).unwrapped)


def test_a_straight_takes_as_long_as_speeding_up_does():
    best = playout.solve(TRACK, set={"track": ["s.........g"], "noise": 0})
    assert best.value.mean == -4
    assert "S o . o . . o . . . G" in str(best)
    assert best.plot().axes[0].lines[0].get_xdata().tolist() == [0, 1, 3, 6, 10]


def test_a_car_cannot_jump_a_wall():
    env = gym.make(TRACK, track=["s..x.g", "......"], noise=0)
    env.reset(seed=0)
    assert [env.step(5)[0] for _ in range(2)] == [(0, 1, 0, 1), (0, 0, 0, 0)]


def test_the_table_is_the_process_that_step_plays():
    task = {"set": {"track": ["x..g", "s..x", "s.xx"], "max_speed": 2}, "horizon": 12}
    stepped = playout.evaluate(
        TRACK, "random", engine="gymnasium", episodes=3000, seed=0, workers=1, **task
    )
    exact = playout.solve(TRACK, "random", **task)
    assert_agrees(stepped.states, exact.states)


def test_a_track_file_as_people_save_it(tmp_path):
    (tmp_path / "mine").write_text("\ufeffdim: 3 4\r\n\r\n" + " \r\n".join(BEND).upper(), "utf-8")
    assert gym.make(TRACK, track=str(tmp_path / "mine")).unwrapped.rows == BEND


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"track": ["s.?g"]}, r"line 1 has '\?'"),
        ({"track": ["s..g", "..."]}, "line 2 has 3 cells"),
        ({"track": ["s..."]}, "needs a start and a goal"),
        ({"track": ["s.xg"]}, "no road leads"),
        ({"track": ["dim: 2 4", "s..g"]}, "has 1 rows of 4"),
        ({"track": "nowhere"}, "Cannot read the track nowhere"),
        ({"noise": 1}, "noise"),
    ],
)
def test_bad_tracks(options, message):
    with pytest.raises(playout.InputError, match=message):
        playout.solve(TRACK, set=options)
