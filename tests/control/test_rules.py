"""Trees and fitted policies from logs."""

import gymnasium as gym
import numpy as np
import polars as pl
import pytest
from cohorts import Customers
from toys import z_bound
from twins import best_total

import playout
from playout.control.offline.trees import totals_by_cut
from playout.show.rules import rule_lines

OFFERS = {"one_step": True, "columns": {"state": "spend,town"}, "seed": 0}


@pytest.fixture
def no_drawings(monkeypatch):
    monkeypatch.setattr(playout.Result, "drawings", lambda _: {})


def offers(rows=6000, effect=1.0, seed=0, names=("call", "mail")):
    """The second offer is better in Ely above a spend of 40, and wherever the spend is unknown."""
    rng = np.random.default_rng(seed)
    spend, town = rng.uniform(0, 100, rows), rng.choice(["Ely", "Rye", "Wye"], rows)
    spend[rng.random(rows) < 0.2] = np.nan
    action, best = rng.integers(2, size=rows), (town == "Ely") & ~(spend <= 40)
    reward = effect * (action == best) + 0.5 * rng.normal(size=rows)
    return pl.DataFrame(
        {"spend": spend, "town": town, "action": np.array(names)[action], "reward": reward}
    )


@pytest.mark.parametrize("ahead", [False, True])
def test_the_search_finds_the_best_of_all_trees(ahead):
    rng = np.random.default_rng(0)
    codes, scores = rng.integers(4, size=(90, 3)).astype(np.uint8), rng.normal(size=(90, 3))
    found = totals_by_cut(codes, np.full(3, 4), scores, ahead).max()
    assert found == pytest.approx(best_total(list(zip(codes, scores, strict=True)), 1 + ahead, 10))


def test_a_tree_is_found_shown_and_stored(tmp_path):
    found = playout.learn(offers(), out=tmp_path, **OFFERS)
    states = [(90, "Ely"), (None, "ELY"), {"town": "Ely", "spend": 5}, (90.5, "Wye")]
    for policy in (found.policy, playout.load(tmp_path).policy):
        assert list(map(policy, states)) == ["mail", "mail", "call", "call"]
        assert policy((1e9, "a new town")) in ("call", "mail")
    assert len(rule_lines(found)) == 7
    assert rule_lines(playout.learn(offers(), "tree", **OFFERS)) == rule_lines(found)
    assert "if spend ≤ " in str(found)
    assert (tmp_path / "tree.png").exists()
    truths = {"player": 0.5, "constant": (0.2 + 0.8 * 0.6) / 3}
    for name, lead in found.baselines.items():
        assert abs(lead.mean - truths[name]) < z_bound(4) * lead.stderr + 0.01
    assert (found.verdict, found.gain) == ("ok", found.baselines["player"])
    fresh = playout.evaluate(offers(seed=1), tmp_path, one_step=True)
    assert fresh.episodes == 6000
    assert fresh.value.low > 0.9


def test_depth_limits_the_questions():
    assert len(rule_lines(playout.learn(offers(), "tree", depth=1, **OFFERS))) <= 4
    with pytest.raises(playout.InputError, match="learns from a log"):
        playout.learn("Blackjack-v1", "tree")


def test_a_constant_is_preferred_where_it_is_as_good():
    log = offers(effect=0).with_columns(pl.col("reward") + (pl.col("action") == "mail"))
    found = playout.learn(log, **OFFERS)
    assert rule_lines(found) == ["always mail  (no split did clearly better)"]
    assert found.baselines["constant"] == playout.Estimate(0, 0, 0, 0)


def test_a_slanted_rule_gets_a_fitted_policy(tmp_path, no_drawings):
    problem = Customers("slanted", 8000)
    playout.learn(problem.log(0), one_step=True, holdout=0, seed=0, out=tmp_path)
    policy = playout.load(tmp_path).policy
    value, player, best = problem.true_values(policy)
    assert not policy.rules.are_trees
    assert value - player > 0.8 * (best - player)


def test_renaming_the_actions_changes_nothing():
    one, other = (playout.learn(offers(600, names=n), **OFFERS) for n in (("a", "b"), ("z", "y")))
    assert vars(one.value) == pytest.approx(vars(other.value))
    states = offers(200, seed=1).select("spend", "town").rows()
    assert [one.policy(s) == "a" for s in states] == [other.policy(s) == "z" for s in states]


def test_stages_are_learned_backwards():
    """Investing costs 1, and gains 3 only if it is then harvested, which the player seldom does."""
    rng, rows = np.random.default_rng(0), 3000
    x, invests, harvests = rng.normal(size=rows), rng.random(rows) < 0.5, rng.random(rows) < 0.25
    first = {"step": 0, "x": x, "action": 1 * invests, "reward": -1.0 * invests}
    second = {"step": 1, "x": invests + rng.random(rows), "action": 1 * harvests}
    second["reward"] = harvests * (4.0 * invests * (x > 0) - 1) + rng.normal(size=rows)
    second["x"] = second["x"] * (x > 0)
    log = pl.concat(pl.DataFrame(one).with_row_index("episode") for one in (first, second))
    found = playout.learn(log, "tree", columns={"state": "x"}, clock=True, seed=0, holdout=0.2)
    states = [(1, 0), (-1, 0), (1.5, 1), (0.5, 1)]
    assert list(map(found.policy, states)) == [1, 0, 1, 0]
    assert rule_lines(found)[5::5] == ["Where clock is 1:"]


class Squares(gym.Env):
    """Two turns at taking a free square, each of which pays its prize."""

    observation_space, action_space = gym.spaces.Box(0, 1, (4,), float), gym.spaces.Discrete(4)

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.prizes, self.free = self.np_random.random(4), np.ones(4, np.int8)
        return self.prizes, {"action_mask": self.free.copy()}

    def step(self, action):
        assert self.free[action]
        self.free[action] = 0
        info = {"action_mask": self.free.copy()}
        return self.prizes, self.prizes[action], self.free.sum() == 2, False, info


def test_a_policy_keeps_to_what_is_allowed(tmp_path, no_drawings):
    task = {"action_mask": True, "seed": 0, "workers": 1}
    log = playout.record(Squares(), "random", episodes=750, **task).to_frame()
    taken = log.select(pl.col("action").shift().over("episode")).to_series()
    log = log.with_columns(allowed=pl.Series([[n for n in range(4) if n != a] for a in taken]))
    playout.learn(log, seed=0, holdout=0, out=tmp_path)
    assert playout.evaluate(Squares, tmp_path, episodes=500, **task).value.low > 1.2
    policy = playout.load(tmp_path).policy
    assert policy([0.9, 0.1, 0.8, 0.1], mask=[0, 1, 1, 1]) == 2
    assert policy([0.9, 0.1, 0.8, 0.1], mask="1|2") == 2
    with pytest.raises(playout.InputError, match="Pass mask="):
        policy([0.9, 0.1, 0.8, 0.1])


@pytest.mark.parametrize("rows", [600, 6000])
def test_a_result_is_not_scored_on_what_it_was_learned_from(rows, tmp_path, no_drawings):
    log = offers(rows, effect=0.2)
    learned = playout.learn(log, out=tmp_path, **OFFERS)
    assert learned.diagnostics["held_out_episodes"] == (600 if rows == 600 else 1200)
    for policy in (learned, learned.policy, tmp_path):
        again = playout.evaluate(log.reverse(), policy, one_step=True)
        assert again.episodes == learned.diagnostics["held_out_episodes"]
        assert abs(again.value.mean - learned.value.mean) < learned.value.stderr / 2
    for changed in (
        log.head(rows // 2),
        log.with_columns(pl.col("reward").round(1)),
        pl.concat([log, offers(rows, seed=1)]),
    ):
        with pytest.raises(playout.InputError, match="would look too good"):
            playout.compare(changed, [learned, "always:mail"], one_step=True)


def test_a_table_is_scored_on_what_was_held_out_too(tmp_path, no_drawings):
    log = playout.record("Blackjack-v1", "random", episodes=6000, seed=0)
    playout.learn(log, seed=0, out=tmp_path)
    assert playout.evaluate(log, tmp_path).episodes == 1200
    with pytest.raises(playout.InputError, match="would look too good"):
        playout.evaluate(log, playout.learn(log, holdout=0))


def test_a_cross_fitted_interval_is_for_the_policy_that_is_returned():
    """The whole of this log shows the tree, and four fifths of it do not."""
    problem = Customers("tree", 1000)
    found = problem.learned(18, "auto")
    value, player, _ = problem.true_values(found.policy)
    assert found.gain.mean + 3 * found.gain.stderr < value - player < found.gain.high


def balance(observation):
    return int(observation @ [0.1, 0.5, 10, 2] > 0)


@pytest.mark.parametrize(
    ("player", "episodes", "least"),
    [(balance, 50, 490), (lambda observation: int(observation[2] > 0), 300, 100)],
)
def test_long_episodes_give_a_copy_of_the_player_unless_a_rule_is_clearly_better(
    player, episodes, least
):
    """Without their random actions, the first player lasts 500 steps and the second 42."""
    task = {"seed": 0, "workers": 1}
    log = playout.record("CartPole-v1", player, epsilon=0.3, episodes=episodes, horizon=150, **task)
    found = playout.learn(log, holdout=0.2, **task)
    assert playout.evaluate("CartPole-v1", found, episodes=10, **task).value.mean > least


def test_a_game_with_its_board_as_text_gets_a_table_of_legal_moves():
    """Each of three turns takes a free square, and the prize is the last one's number."""
    rng, rows = np.random.default_rng(0), []
    for game in range(5001):
        board = ["."] * 8
        for turn, square in enumerate(rng.permutation(8)[:3]):
            free = [n for n in range(8) if board[n] == "."]
            rows.append((game, "".join(board), square, square * (turn == 2), free))
            board[square] = "XYZ"[turn]
    log = pl.DataFrame(rows, ["episode", "state", "action", "reward", "allowed"], orient="row")
    policy = playout.learn(log, seed=0).policy
    assert all(board[policy(board)] == "." for board in log["state"].unique())
    assert (policy("XY......"), policy("X......Y")) == (7, 6)


@pytest.mark.parametrize(
    ("method", "state"), [("auto", 0), ("off-policy", 0), ("auto", "noise"), ("tree", "noise")]
)
def test_sampling_weights_decide_what_is_learned(method, state):
    """Treating gains 1 in towns, which are most of the sample and a fifth of the population."""
    rng, rows = np.random.default_rng(0), 3000
    town, treated = rng.random(rows) < 0.8, rng.integers(2, size=rows)
    columns = {"action": treated, "reward": rng.normal(treated * np.where(town, 1, -1))}
    frame = pl.DataFrame(columns | {"sample_weight": np.where(town, 1, 16)})
    frame = frame.with_columns(noise=rng.random(rows)).with_columns(state=state).drop("noise")
    found = playout.learn(frame, method, one_step=True, holdout=0.2, seed=0)
    assert found.policy(frame["state"][0]) == 0
    assert abs(found.gain.mean - 0.3) < z_bound(4) * found.gain.stderr
