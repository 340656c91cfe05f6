"""What a result keeps and says of its policy's conduct, and the commands that its page advises."""

import enum
import random
import shlex

import gymnasium as gym
import numpy as np
import polars as pl
import pytest
from typer.testing import CliRunner

import playout
from playout.cli.commands import app
from playout.envs.names import names_of
from playout.show.advice import advice
from playout.show.conduct import conduct, each_policy
from playout.show.names import Names
from playout.show.vocabulary import in_own_words


class Sky(enum.Enum):
    SUN = 1
    RAIN = 2


def follow_the_spin(observations):
    return (observations[:, 3] > 0).astype(int)


def test_only_the_input_that_a_policy_reads_has_an_effect():
    policy = playout.batched(follow_the_spin)
    found = playout.evaluate("CartPole-v1", policy, episodes=20, seed=0, engine="gymnasium")
    spin, *others = found.diagnostics["effects"]
    assert spin["input"] == "pole spin"
    assert spin["responses"][1] == [float(value > 0) for value in spin["values"]]
    assert not np.any([np.ptp(one["responses"], axis=1) for one in others])
    assert 'The higher pole spin is, the likelier it is to choose "push right".' in conduct(found)

    sample = found.diagnostics["sample"]
    pushes = ["push right" if value > 0 else "push left" for value in sample["inputs"]["pole spin"]]
    assert (sample["actions"], len(sample["rewards"])) == (pushes, len(pushes))
    assert {"inputs.png", "episode.png"} <= set(found.drawings())


def test_a_policy_that_refuses_a_new_observation_still_gets_its_answer():
    met = set()

    def careful(observations):
        new = set(observations[:, 0].tolist())
        assert not new <= met  # Only a changed copy of an observation repeats the position.
        met.update(new)
        return follow_the_spin(observations)

    found = playout.evaluate("CartPole-v1", playout.batched(careful), episodes=20, seed=0)
    assert (found.value.mean > 0, "effects" in found.diagnostics) == (True, False)


def test_names_go_only_with_the_tasks_own_spaces():
    env = gym.make("MountainCar-v0")
    assert names_of(env) == {"inputs": ["position", "speed"]}
    assert names_of(gym.wrappers.RescaleObservation(env, np.float32(0), np.float32(1))) == {}


def test_a_taxis_state_is_named_as_gymnasium_decodes_it():
    names, env = Names(playout.solve("Taxi-v4")), gym.make("Taxi-v4").unwrapped
    state = env.encode(1, 3, 4, 2)
    assert names.state((state,)) == "row 2, column 4, passenger in the taxi, destination yellow"


def test_a_comparison_keeps_each_policys_choices_and_shows_the_winners():
    found = playout.compare("Blackjack-v1", ["random", "stick:17"], episodes=5000, seed=0)
    winner, loser = each_policy(found)
    assert all(winner.policy(hand) == (hand[0] < 17) for hand in winner.table.labels)
    assert (len(winner.table), len(loser.states)) == (280, 0)
    assert "The policies choose differently in 180 of the 280 states" in conduct(found)
    assert conduct(playout.solve("Blackjack-v1", "random")) == "It chooses at random."
    assert set(Names(loser).choices(loser.table.labels)) == {"stick (50%)"}


def test_tuning_lists_its_settings_and_draws_the_rule(tmp_path):
    def rule(hand, total, unused):
        return int(hand[0] < total)

    params = {"total": [12, 16, 21], "unused": ["a", "=b"]}
    found = playout.tune("Blackjack-v1", rule, params, episodes="200k", seed=0, out=tmp_path)
    settings = pl.read_csv(tmp_path / "settings.csv")
    assert settings["standing"].to_list() == ["winner", "as good", *["worse"] * 4]
    assert set(settings["unused"]) == {"a", "'=b"}
    assert [len(axes.texts) for axes in found.plot("policy").axes] == [100, 180]
    assert len(found.plot("parameters").axes) == 1


def test_a_users_own_settings_file_is_kept(tmp_path):
    playout.solve("FrozenLake-v1", out=tmp_path)
    (tmp_path / "settings.csv").write_text("mine\n")
    playout.solve("FrozenLake-v1", out=tmp_path, overwrite=True)
    assert (tmp_path / "settings.csv").read_text() == "mine\n"


@pytest.mark.parametrize(
    ("line", "advised"),
    [
        ("evaluate Blackjack-v1 --policy random --episodes 5", "--episodes 100"),
        ("evaluate CliffWalking-v1 --policy always:up --episodes 50", "--horizon 1000"),
        (
            "evaluate Blackjack-v1 --policy random --step-size 0.1 --episodes 99",
            "random --episodes",
        ),
        ("evaluate log.csv --policy always:1 --one-step", "--column adjust=loyalty"),
        ("tune Blackjack-v1 --policy rule.py:rule --param n=5:12 --episodes 99k", "n=5:19"),
    ],
)
def test_the_advised_command_runs_and_mends_the_cause(line, advised, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(playout.Result, "drawings", lambda *_: {})
    (tmp_path / "rule.py").write_text("def rule(hand, n):\n    return int(hand[0] < n)\n")
    loyalty, noise = np.random.default_rng(0).normal(size=(2, 1000))
    action = (loyalty + 2 * noise > 0).astype(int)
    pl.DataFrame({"loyalty": loyalty, "action": action, "reward": loyalty}).write_csv("log.csv")
    CliRunner().invoke(app, f"{line} --seed 0 --out first")
    first = playout.load("first")
    (part,) = advice(first.next_step, first, "first")
    assert (advised in part.commands[0], part.blanks, "--" in part.text) == (True, [], False)
    CliRunner().invoke(app, [*shlex.split(part.commands[0])[1:], "--out", "second"])
    assert first.codes[0] not in playout.load("second").codes


def test_each_branch_of_a_readers_advice_gets_its_command():
    log = pl.DataFrame({"action": [0, 1] * 20, "reward": range(40), "sample wt": range(1, 41)})
    found = playout.evaluate(log, one_step=True, columns={"weight": None})
    text = "If it is, pass --column weight=sample wt. If it is not, pass --column weight=."
    yes, no = advice(text, found, "")
    assert (yes.text, no.text) == ("If it is, run this:", "If it is not, run this:")
    assert "weight=sample wt" in shlex.split(yes.commands[0])
    assert "weight=" in shlex.split(no.commands[0])


def test_names_stay_as_they_are_when_episodes_become_customers():
    log = pl.DataFrame({"customer_id": range(40), "action": 0, "reward": range(40)})
    found = playout.evaluate(log, columns={"episode": "customer_id"})
    text = 'An episode of episodes.csv, "episode" (--episodes) or the player: 40 episodes.'
    assert in_own_words(text, found) == (
        'A customer of episodes.csv, "episode" (--episodes) or past practice: 40 customers.'
    )
    assert "per customer" in str(found)


def test_a_small_table_is_told_state_by_state_with_its_enums_names():
    def step(sky, action, rng):
        return sky, 1.0 * (action == (sky is Sky.RAIN)), True

    def start(rng):
        return Sky.RAIN if rng.random() < 0.1 else Sky.SUN

    task = playout.Simulator(start, step, ["walk", "ride"], shape=2)
    found = playout.learn(task, episodes=2000, seed=0, engine="interpreted")
    assert conduct(found) == 'It chooses "walk" at state SUN and "ride" at state RAIN.'


def test_shares_on_a_log_are_the_populations():
    rng = np.random.default_rng(0)
    age, action = rng.random(3000), rng.integers(2, size=3000)
    log = pl.DataFrame({"state": age, "action": action, "reward": action * np.sign(age - 0.5)})
    log = log.with_columns(sample_weight=np.where(age > 0.5, 1, 9))
    tree = playout.learn(log, "tree", one_step=True, seed=0).rules.rules[0]
    assert [leaf.share for leaf in tree.leaves()] == pytest.approx([0.9, 0.1], abs=0.03)


def test_a_fitted_model_says_which_columns_it_goes_by():
    rng = np.random.default_rng(0)
    x, y, unused = rng.normal(size=(3, 4000))
    action, kind = rng.choice(["none", "water"], 4000), rng.choice(["clay", "$and^$"], 4000)
    log = pl.DataFrame({"x": x, "y": y, "unused": unused, "kind": kind, "action": action})
    log = log.with_columns(reward=(action == "water") * (x + 0.7 * y))
    found = playout.learn(
        log, one_step=True, columns={"state": log.columns[:4]}, holdout=0.2, seed=0
    )
    assert 'by x and y. The higher x is, the likelier it is to choose "water".' in conduct(found)
    assert "inputs.png" in found.drawings()


def test_a_bound_on_the_loss_is_only_for_policies_on_the_same_bins():
    found = playout.learn("CartPole-v1", bins=[1, 1, 2, 2], horizon=30, episodes=600, seed=0)
    assert "hidden_state" in found.codes
    assert not any("A better policy could" in reason for reason in found.reasons)


def test_a_policy_that_draws_has_the_same_effects_each_time_and_spares_the_users_generator():
    def noisy(observations):
        return follow_the_spin(observations + random.gauss(0, 0.3))

    before, policy = random.getstate(), playout.batched(noisy)
    one, other = (playout.evaluate("CartPole-v1", policy, episodes=20, seed=0) for _ in range(2))
    assert one.diagnostics["effects"] == other.diagnostics["effects"]
    assert random.getstate() == before
