"""Rows that are missing, repeated or out of order, and honest logs that resemble them."""

import numpy as np
import polars as pl
import pytest

import playout

EPISODE, STEP = pl.col("episode"), pl.col("step")


def whole(seed=0, episodes=120, length=4):
    rng, rows = np.random.default_rng(seed), np.arange(episodes * length)
    columns = {"episode": rows // length, "step": rows % length, "state": rows % length}
    columns |= {"action": rng.integers(2, size=len(rows))}
    return pl.DataFrame(columns | {"reward": rng.normal(1, size=len(rows)).round(3)})


WHOLE = whole()
EPISODES = list(playout.read_log(WHOLE))
FLAGGED = WHOLE.with_columns(terminated=STEP == 3)
NOISE = pl.Series(np.random.default_rng(1).integers(1, 6, len(WHOLE)))


def files(folder, frames):
    for number, frame in enumerate(frames):
        frame.write_csv(folder / f"part-{number}.csv")
    return folder / "part-*.csv"


def twice(frame):
    return frame[np.repeat(np.arange(len(frame)), 2)]


@pytest.mark.parametrize(
    "frames",
    [
        [WHOLE.filter(STEP < 2), pl.concat([WHOLE[5:6], WHOLE.filter(STEP >= 2)])],
        [WHOLE] * 10,
        [WHOLE[:300], WHOLE[200:]],
        [WHOLE[:300].drop("step"), WHOLE[200:].drop("step")],
        [FLAGGED.drop("episode", "step")[:200], *[FLAGGED.drop("episode", "step")] * 2],
    ],
)
def test_rows_in_several_files_count_once(tmp_path, frames):
    log = playout.read_log(files(tmp_path, frames))
    assert list(log) == EPISODES
    assert "counted once" in log.notes[0]
    assert not log.cautions


def test_a_row_that_differs_between_files_is_refused(tmp_path):
    changed = pl.concat([WHOLE[5:6].with_columns(reward=9.0), WHOLE.filter(STEP >= 2)])
    with pytest.raises(playout.InputError, match=r"part-1\.csv, row 2, column step"):
        playout.read_log(files(tmp_path, [WHOLE.filter(STEP < 2), changed]))


@pytest.mark.parametrize("dropped", [[], ["step"]])
def test_runs_that_each_count_their_episodes_from_0(tmp_path, dropped):
    log = playout.read_log(files(tmp_path, [whole(seed).drop(dropped) for seed in (0, 1, 0)]))
    assert list(log) == EPISODES + list(playout.read_log(whole(1)))
    assert not log.cautions


def test_episodes_split_over_files_with_no_step_are_not_ok(tmp_path):
    days = [WHOLE.filter(step=step).drop("step") for step in range(4)]
    assert playout.evaluate(files(tmp_path, days)).verdict == "weak"


@pytest.mark.parametrize(
    ("frame", "sign"),
    [
        (WHOLE.filter((STEP != 1) | (EPISODE % 2 == 0)), "missing"),
        (WHOLE.filter((STEP != 1) | (EPISODE != 7)), "missing"),
        (WHOLE.filter(STEP.is_in([0, 3]) | (EPISODE < 9)), "missing"),
        (WHOLE.filter(STEP != 2).with_columns(STEP * 10.0), "missing"),
        (WHOLE.with_columns(step=pl.int_range(480)).filter(STEP != 9), "missing"),
        (FLAGGED.drop("episode").filter(pl.int_range(480) != 9), "missing"),
        (WHOLE[2:], "midway"),
        (WHOLE.filter(STEP >= EPISODE % 4), "midway"),
        (WHOLE.filter((STEP > 0) | (EPISODE < 5)), "midway"),
        (WHOLE.filter(STEP >= 2), "midway"),
        (WHOLE.with_columns(next_state=STEP + 1).drop("step").filter(NOISE > 1), "next state"),
        (twice(WHOLE.drop("step")), "2 times"),
        (pl.concat([WHOLE] * 3).sort("episode", maintain_order=True).drop("step"), "3 times"),
        (twice(FLAGGED.drop("step", "episode")), "2 times"),
    ],
)
def test_episodes_that_are_not_whole_are_never_ok(frame, sign):
    found = playout.evaluate(frame)
    assert found.verdict == "weak"
    assert sign in " ".join(found.reasons)


def test_no_verb_is_ok_on_them():
    frame = whole(episodes=2000).with_columns(reward=pl.col("reward") + 5 * pl.col("action"))
    frame = frame.with_columns(probability=0.5)
    for rows, verdict in ((frame, "ok"), (frame[1:], "weak")):
        assert playout.learn(rows, horizon=1, seed=0).verdict == verdict
        assert playout.compare(rows, ["always:0", "always:1"], horizon=1).verdict == verdict


@pytest.mark.parametrize(
    "step",
    [
        STEP + 1,
        STEP * 10 + 10,
        STEP + 2020,
        STEP.cast(pl.UInt8),
        STEP.cast(pl.UInt64) + 2**63,
        STEP + EPISODE,
        EPISODE * 4 + STEP,
        EPISODE // 2 * 8 + STEP * 2 + EPISODE % 2,
        pl.col("noise").cum_sum().over("episode"),
        (STEP + 1_700_000_000_000_000_000).cast(pl.String),
        pl.duration(minutes=STEP),
        STEP.replace_strict([0, 1, 2, 3], list("zbya")).cast(pl.Enum(list("zbya"))),
    ],
)
def test_honest_steps(step):
    frame = WHOLE.with_columns(noise=NOISE).with_columns(step=step).drop("noise")
    log = playout.read_log(frame.sample(fraction=1, shuffle=True, seed=0))
    assert list(log) == EPISODES
    assert not log.cautions


def test_unsigned_steps_that_start_again_in_the_next_file(tmp_path):
    steps = FLAGGED.with_columns(STEP.cast(pl.UInt32), terminated=False).drop("episode")
    for number in range(2):
        steps[4 * number : 4 * number + 4].write_parquet(tmp_path / f"{number}.parquet")
    assert list(map(len, playout.read_log(tmp_path / "*.parquet"))) == [4, 4]
    with pytest.raises(playout.InputError, match="row 4, column step"):
        playout.read_log(steps)


def test_one_step_rows_may_be_alike():
    rng = np.random.default_rng(0)
    frame = pl.DataFrame({"action": rng.integers(2, size=500), "reward": rng.integers(2, size=500)})
    for rows in (frame, frame.sort("action", "reward")):
        assert playout.evaluate(rows, one_step=True).verdict == "ok"
    assert playout.evaluate(twice(frame), one_step=True).verdict == "weak"


def test_one_step_rows_are_put_in_order():
    rng, step = np.random.default_rng(0), np.arange(2000)
    drifting = pl.DataFrame(
        {"step": step, "action": rng.random(2000) < step / 2000, "reward": rng.random(2000)}
    )
    shuffled = drifting.sample(fraction=1, shuffle=True, seed=0)
    first, second = (playout.evaluate(f, "always:1", one_step=True) for f in (drifting, shuffled))
    assert (second.value, second.reasons) == (first.value, first.reasons)
    assert second.codes[0] == "behavior_drifts"
    assert len(playout.read_log(drifting.with_columns(step=pl.lit("cart")), one_step=True)) == 2000
