"""The summary: the answer first, short beside `ok`, and otherwise with a cause and a next step."""

import numpy as np
import polars as pl
import pytest

import playout
from playout.notes.numbers import sentences
from playout.show import wording
from playout.show.advice import advice


def log(episodes=5000):
    return playout.record("Blackjack-v1", "stick:20", epsilon=0.4, episodes=episodes, seed=0)


def confounded():
    rng = np.random.default_rng(0)
    loyalty = rng.normal(size=2000)
    action = (loyalty + rng.normal(size=2000) > 0).astype(int)
    return pl.DataFrame({"loyalty": loyalty, "action": action, "reward": loyalty + action})


GOOD = {
    "evaluate": lambda: playout.evaluate("FrozenLake-v1", "random", episodes=5000, seed=0),
    "compare": lambda: playout.compare("Blackjack-v1", ["stick:20", "stick:17"], seed=0),
    "solve": lambda: playout.solve("FrozenLake-v1"),
    "learn": lambda: playout.learn("FrozenLake-v1", seed=0),
    "evaluate a log": lambda: playout.evaluate(log(), "stick:17"),
    "learn from a log": lambda: playout.learn(log(20_000), seed=0),
}
DOUBTFUL = {
    "few episodes": lambda: playout.evaluate("Blackjack-v1", "stick:19", episodes=5, seed=0),
    "a tie": lambda: playout.compare("Blackjack-v1", {1: "stick:17", 2: "stick:17"}, seed=0),
    "little learning": lambda: playout.learn("Blackjack-v1", episodes=300, seed=0),
    "a thin log": lambda: playout.evaluate(log(30), "stick:12"),
    "a confounder": lambda: playout.evaluate(confounded(), "always:1", one_step=True),
}


def prose(result):
    return " ".join(str(result).split("\n\n")[0].split())


@pytest.mark.parametrize("name", GOOD)
def test_a_good_answer_is_short_and_keeps_the_rest_for_the_details(name):
    result = GOOD[name]()
    text = prose(result)
    assert (result.verdict, result.cause, result.next_step) == ("ok", None, None)
    assert text.startswith("On ")
    assert len(text.split()) < 100
    after_verdict = str(result).split("\n\n")[0].split("Verdict: ok")[1]
    assert len(after_verdict.splitlines()) <= 1 + 3
    verbose = " ".join(result.summary(verbose=True).split())
    assert all(note in verbose for note in [*result.reasons, *result.assumptions])
    assert not any(note in text for note in result.assumptions if note not in result.remarks)


@pytest.mark.parametrize("name", DOUBTFUL)
def test_a_doubtful_answer_has_one_cause_and_one_next_step(name):
    result = DOUBTFUL[name]()
    assert result.verdict != "ok"
    assert len(sentences(result.cause)) == len(sentences(result.next_step)) == 1
    assert prose(result).endswith(f"{result.cause} {result.next_step}")
    assert not any("--" in part.text for part in advice(result.next_step, result, ""))


def test_a_learned_policy_is_set_against_random_play():
    result, chance = GOOD["learn"](), playout.solve("FrozenLake-v1", "random").value.mean
    lead = result.baselines["random"]
    assert abs(lead.mean - (playout.solve("FrozenLake-v1", result).value.mean - chance)) < (
        4 * lead.stderr
    )
    assert "for random play" in prose(result)


def test_a_rare_chance_keeps_its_digits_beside_a_wide_interval():
    assert wording.cells(playout.Estimate(1e-7, None, 0.0, 0.0058))[0] == "1e-07"
    assert wording.cells(playout.Estimate(1e-7, None, -0.0058, 0.0058))[0] == "0.0000"


def test_the_codes_name_the_notes_with_the_cause_first(tmp_path):
    result = DOUBTFUL["few episodes"]()
    assert result.codes[0] == "too_few_episodes"
    assert len(set(result.codes)) == len(result.codes)
    result.save(tmp_path)
    assert playout.load(tmp_path).codes == result.codes
