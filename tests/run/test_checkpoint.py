import contextlib
import json
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from toys import z_bound

import playout
from playout.control import scoring
from playout.core.errors import PlayoutWarning
from playout.core.storing import freeze
from playout.results.formats import to_files
from playout.run import checkpoint
from playout.run.checkpoint import CHECKPOINT, Checkpointer
from playout.stats.tallies import Tally
from playout.user_code.digests import fingerprint
from playout.user_code.loading import file_digest

HERE = Path(__file__).parent
ENV, SIMULATOR = f"{HERE}/wanderer.py:Wanderer", f"{HERE}/wanderer.py:hopper"
RULE = f"{HERE}/wanderer.py:rule"

SCORED = {"score_episodes": 1000}
EVALUATIONS = {
    "evaluate": lambda **k: playout.evaluate(ENV, "random", precision=0.1, **k),
    "behavior": lambda **k: playout.evaluate(
        "Blackjack-v1", "stick:19", behavior="random", episodes="300k", **k
    ),
    "compare": lambda **k: playout.compare(
        "Blackjack-v1", ["stick:17", "random"], episodes="1M", **k
    ),
}
RUNS = EVALUATIONS | {
    "auto": lambda **k: playout.learn("FrozenLake-v1", episodes="30k", **k),
    "auto, stepped": lambda **k: playout.learn(ENV, episodes=600, **SCORED, **k),
    "auto, compiled": lambda **k: playout.learn(SIMULATOR, episodes="20k", **k),
    "exploring starts": lambda **k: playout.learn(SIMULATOR, "exploring-starts", episodes=300, **k),
    "off-policy": lambda **k: playout.learn(
        "CliffWalking-v1", "off-policy", episodes=300, **SCORED, **k
    ),
    "search": lambda **k: playout.learn(ENV, "search", episodes=400, **SCORED, **k),
    "gradient": lambda **k: playout.learn(ENV, "gradient", episodes=400, **SCORED, **k),
    "tune": lambda **k: playout.tune(ENV, RULE, {"shift": (0, 10**6)}, episodes=400, **SCORED, **k),
}


FIRST = lambda state: 0  # noqa: E731


class Killed(BaseException):
    pass


@pytest.fixture
def kill_after(monkeypatch, no_drawings):
    """Give a list. The run writes a checkpoint and dies after its first number of chunks."""
    end_chunk, fuse = Checkpointer.end_chunk, []

    def ending(checkpointer):
        end_chunk(checkpointer)
        if fuse:
            fuse[0] -= 1
            if not fuse[0]:
                fuse.pop(0)
                checkpointer._write()
                raise Killed

    monkeypatch.setattr(Checkpointer, "end_chunk", ending)
    return fuse


@pytest.mark.parametrize("name", RUNS)
@pytest.mark.slow
def test_a_run_that_is_killed_again_and_again_gives_the_same_bytes(
    name, kill_after, tmp_path, monkeypatch
):
    """A learner goes on first from its state, and then from its jobs alone."""
    run = RUNS[name]
    unbroken = to_files(run(seed=4))
    for learner_seconds in [0] if name in EVALUATIONS else [0, 1e9]:
        monkeypatch.setattr(checkpoint, "LEARNER_SECONDS", learner_seconds)
        kill_after += [1, 2, 3, 5, 8, 13, 21, 34, 55, 89]
        seed, found, out = 4, None, tmp_path / str(learner_seconds)
        while not found:
            try:
                found = run(seed=seed, out=out, resume=True)
            except Killed:
                seed = None
        assert len(kill_after) < 7
        kill_after.clear()
        assert to_files(found) == unbroken == to_files(run(out=out, resume=True))
        assert not (out / CHECKPOINT).exists()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"seed": 2}, "--seed was 1, and is now 2"),
        ({"episodes": 600}, "--episodes was 500, and is now 600"),
        ({"discount": 0.5}, "--discount was 1.0, and is now 0.5"),
        ({"set": {"pause": 0}}, "--set was not given"),
        ({"visits": "every"}, "--visits was first"),
        ({"source": "FrozenLake-v1"}, "the source was .*mine.py"),
        ({"policy": {0: 1}}, "--policy was .*lambda.*, and is now dict"),
        ({"policy": lambda s: 1}, "a policy's code or table has changed"),
        ({}, "the source's code or data has changed"),
        ({"resume": False}, "unfinished run. Pass --resume"),
    ],
)
def test_another_run_is_refused(kill_after, tmp_path, change, message):
    code = (HERE / "wanderer.py").read_text()
    (tmp_path / "mine.py").write_text(code)
    task = {"source": f"{tmp_path}/mine.py:Wanderer", "episodes": 500, "seed": 1}
    task |= {"policy": FIRST, "out": tmp_path / "run", "resume": True}
    kill_after.append(3)
    with pytest.raises(Killed):
        playout.evaluate(**task)
    before = (tmp_path / "run" / CHECKPOINT).read_bytes()
    (tmp_path / "mine.py").write_text(
        "# A comment.\n" + (code if change else code.replace("0.2", "0.3"))
    )
    with pytest.raises(playout.InputError, match=message):
        playout.evaluate(**task | change)
    assert (tmp_path / "run" / CHECKPOINT).read_bytes() == before


def test_an_edit_is_noticed_in_an_imported_file_and_in_an_objects_values(tmp_path):
    (tmp_path / "mine.py").write_text("import os\nfrom prices import PRICE\nSTARTED = os.getpid()")
    digests = set()
    for text in ("PRICE = 1", "PRICE = 1  # each", "PRICE = 2"):
        (tmp_path / "prices.py").write_text(text)
        digests.add(file_digest(f"{tmp_path}/mine.py:make"))
    assert len(digests) == 2

    def priced(price):
        return lambda state: price * len(sys.argv)

    assert fingerprint(priced(1)) == fingerprint(priced(1)) != fingerprint(priced(2))


def test_a_full_disk_loses_neither_the_checkpoint_nor_the_answer(kill_after, tmp_path, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    kill_after.append(20)
    with pytest.raises(Killed):
        RUNS["auto"](seed=0, out=tmp_path)
    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", full)
        patch.setattr(checkpoint, "SECONDS", 0)
        with (
            pytest.warns(PlayoutWarning, match="Cannot write a checkpoint") as warned,
            pytest.raises(playout.InputError, match="No space left") as caught,
        ):
            RUNS["auto"](out=tmp_path, resume=True)
    assert len(warned) == 1
    assert [path.name for path in tmp_path.iterdir()] == [CHECKPOINT]
    assert to_files(RUNS["auto"](out=tmp_path, resume=True)) == to_files(caught.value.result)


def test_a_damaged_checkpoint_is_named(tmp_path):
    np.savez(path := tmp_path / CHECKPOINT, record=np.zeros(1))
    flipped = bytearray(path.read_bytes())
    flipped[flipped.index(b"PK\1\2") + 10] ^= 1  # The directory's method of compression.
    for content in (b"PK\3\4 half", flipped):
        path.write_bytes(content)
        with pytest.raises(playout.InputError, match=r"damaged.*--overwrite"):
            RUNS["auto"](out=tmp_path, resume=True)


def tampered(folder, change):
    """Rewrite a checkpoint's record."""
    with np.load(folder / CHECKPOINT) as file:
        arrays = dict(file)
    record = json.loads(arrays["record"].tobytes())
    change(record)
    arrays["record"] = np.frombuffer(json.dumps(record).encode(), np.uint8)
    np.savez(folder / CHECKPOINT, **arrays)


CHANGES = {
    "a new version": lambda state: state.update(version=99),
    "a new field": lambda state: state["of"].update(new=1),
    "an unknown part": lambda state: state["of"].update(
        {next(iter(state["of"])): {"is": "hunt", "version": 1, "of": {}}}
    ),
}
BLACKJACK = {"episodes": 20_000, "score_episodes": 2000, "workers": 1}
LEARNERS = {
    "textbook": lambda **k: playout.learn("Blackjack-v1", "exploring-starts", **BLACKJACK, **k),
    "search": lambda **k: playout.learn("Blackjack-v1", "search", **BLACKJACK, **k),
    "tune": lambda **k: playout.tune(
        "Blackjack-v1", stick_at, {"least": (4, 21.0)}, **BLACKJACK, **k
    ),
}


def stick_at(hand, least):
    return int(hand[0] < least)


@pytest.fixture(scope="module")
def first_runs():
    """By learner: the folder of a run that died as its scoring began, and an unbroken result."""
    return {}


@pytest.mark.parametrize(
    ("name", "change", "left"),
    [
        *((name, "a new version", left) for name in LEARNERS for left in (0, 1, 10_000)),
        ("textbook", "a new field", 50),
        ("textbook", "an unknown part", 50),
    ],
)
def test_a_learner_whose_state_does_not_fit_goes_on_from_its_best_policy(
    name, change, left, first_runs, kill_after, tmp_path, monkeypatch
):
    def by_another_version(record):
        CHANGES[change](record["learners"][0]["state"])
        record["learners"][0]["snapshot"]["of"]["counts"]["of"]["episodes"] = 20_000 - left

    def dying(sampling, **keywords):
        kill_after.append(1)
        return evaluate_policy(sampling, **keywords)

    run, evaluate_policy = LEARNERS[name], scoring.evaluate_policy
    monkeypatch.setattr(checkpoint, "LEARNER_SECONDS", 0)
    if name not in first_runs:
        with monkeypatch.context() as patch:
            patch.setattr(scoring, "evaluate_policy", dying)
            with pytest.raises(Killed):
                run(seed=0, out=tmp_path / "first")
        first_runs[name] = tmp_path / "first", run(seed=0)
    first, whole = first_runs[name]
    tampered(shutil.copytree(first, tmp_path / "once"), by_another_version)
    twice = shutil.copytree(tmp_path / "once", tmp_path / "twice")

    found = run(out=tmp_path / "once", resume=True)
    assert "began_afresh" in found.codes
    assert 20_000 - left <= found.episodes <= 20_200  # A first round has a least size.
    own, before = (playout.solve("Blackjack-v1", one).value.mean for one in (found, whole))
    assert own > before - z_bound() * np.sqrt(2 / 20_000)
    assert left or (own, found.verdict) == (before, "weak")
    assert str(found)

    kill_after.append(3)
    with contextlib.suppress(Killed):
        run(out=twice, resume=True)
    kill_after.clear()
    assert to_files(run(out=twice, resume=True)) == to_files(found)


def test_a_job_is_answered_only_by_its_own_entry(kill_after, tmp_path, monkeypatch):
    def without_the_first(record):
        assert len(record["jobs"]) > 3
        del record["jobs"][next(iter(record["jobs"]))]

    monkeypatch.setattr(checkpoint, "LEARNER_SECONDS", 1e9)
    kill_after.append(20)
    with pytest.raises(Killed):
        RUNS["auto"](seed=0, out=tmp_path)
    tampered(tmp_path, without_the_first)
    assert to_files(RUNS["auto"](out=tmp_path, resume=True)) == to_files(RUNS["auto"](seed=0))


def test_an_attribute_that_is_not_declared_cannot_be_stored():
    tally = Tally(1)
    assert freeze(tally)["of"].keys() == {"cells", "keep"}
    tally.more = 1
    with pytest.raises(TypeError, match="does not declare more"):
        freeze(tally)


@pytest.mark.skipif(sys.platform == "win32", reason="sends signals")
@pytest.mark.slow
def test_ctrl_c_and_kill_9_on_the_command_line(tmp_path):
    line = f"learn {ENV} --set pause=0.0005 --episodes 3000 --seed 1 --out run --resume --json"
    command, saved = [sys.executable, "-m", "playout", *line.split()], tmp_path / "run" / CHECKPOINT
    quiet = {"cwd": tmp_path, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    for sign, status in ((signal.SIGINT, 130), (signal.SIGKILL, -9)):
        before = saved.exists() and saved.stat().st_mtime_ns
        listen = {"preexec_fn": lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)}
        with subprocess.Popen(command, **quiet, **listen) as process:
            while (
                process.poll() is None and (saved.exists() and saved.stat().st_mtime_ns) == before
            ):
                time.sleep(0.02)
            process.send_signal(sign)
        assert process.returncode == status
        assert playout.load(tmp_path / "run").diagnostics["stopped"] == "interrupted"
    subprocess.run(command, check=True, **quiet)
    unbroken = to_files(playout.learn(ENV, episodes=3000, seed=1, workers=1))
    for name in ("values.csv", "policy.csv"):
        assert (tmp_path / "run" / name).read_bytes() == unbroken[name]


def test_a_network_resumes_to_the_same_bytes_unless_its_weights_have_changed(kill_after, tmp_path):
    def run(weight, **more):
        np.save(tmp_path / "weights.npy", [0.0, 0.0, 1.0, weight])
        task = {"engine": "gymnasium", "episodes": 200, "seed": 0, "workers": 1}
        return playout.evaluate("CartPole-v1", f"{tmp_path}/agent.py:network", **task, **more)

    shutil.copy(HERE / "agent.py", tmp_path)
    kill_after.append(3)
    with pytest.raises(Killed):
        run(0.0, out=tmp_path / "run")
    with pytest.raises(playout.InputError, match="weights has changed"):
        run(1e-9, out=tmp_path / "run", resume=True)
    assert to_files(run(0.0, out=tmp_path / "run", resume=True)) == to_files(run(0.0))
