"""`learn` maximises the value under the horizon, and never looks past it."""

import gymnasium as gym
import pytest
from toys import Tabular, skip_baselines, z_bound

import playout

DAYS, PRICE, OFFERED = 8, 4.25, 0.3


def buying_until(last):
    """Give the value of buying at the first offer up to that day. The machine earns 1 a day."""
    return sum((1 - OFFERED) ** d * OFFERED * (DAYS - 1 - d - PRICE) for d in range(last + 1))


def open_shop(rng):
    return 0, 0, int(rng.random() < OFFERED)


def trade(state, action, rng):
    day, owned, offer = state
    buys = action == 1 and offer == 1 and owned == 0
    windfall = 1000.0 * owned * (day >= DAYS)  # It would make any purchase look good.
    after = day + 1, int(owned or buys), int(rng.random() < OFFERED)
    return after, owned - PRICE * buys + windfall, False


SHOP = playout.Simulator(open_shop, trade, 2, (1000, 2, 2), horizon=DAYS)
UNDATED = playout.Simulator(open_shop, trade, 2, (2, 2), observe=lambda s: s[1:], horizon=DAYS)


def assert_near(estimate, exact):
    assert abs(estimate.mean - exact) <= z_bound() * estimate.stderr


@pytest.mark.parametrize("method", ["auto", "exploring-starts", "epsilon-greedy", "off-policy"])
def test_a_machine_is_bought_only_while_it_can_pay_for_itself(method):
    found = playout.learn(SHOP, method, episodes="100k", seed=0)
    assert [found.policy((day, 0, 1)) for day in range(DAYS)] == [1, 1, 1, 0, 0, 0, 0, 0]
    assert_near(found.value, buying_until(2))
    assert found.states[DAYS - 1, 1, 0].mean == 1


@pytest.mark.parametrize("method", ["auto", "exploring-starts", "epsilon-greedy"])
@pytest.mark.parametrize("discount", [1, 0.3])
def test_step_is_never_called_past_the_horizon(method, discount):
    days = set()

    def noting(state, action, rng):
        days.add(state[0])
        return trade(state, action, rng)

    shop = playout.Simulator(open_shop, noting, 2, (1000, 2, 2))
    task = {"horizon": DAYS, "discount": discount, "episodes": 200, "score_episodes": 50}
    task |= {"seed": 0, "workers": 1}
    playout.learn(shop, method, engine="interpreted", **task)
    if method != "exploring-starts":
        playout.learn(shop.to_env(), method, **task)
    assert days == set(range(DAYS))


def test_where_the_day_is_hidden_the_better_of_two_stable_policies_is_found():
    """Never buying has no better single departure, and yet always buying is worth more."""
    assert buying_until(DAYS - 1) > 0
    found = playout.learn(UNDATED, episodes="1M", seed=0)
    assert found.policy((0, 1)) == 1
    assert_near(found.value, buying_until(DAYS - 1))


@pytest.mark.parametrize("engine", ["compiled", "interpreted", "gymnasium"])
def test_a_clock_tells_the_day(engine, monkeypatch):
    skip_baselines(monkeypatch)
    source = UNDATED.to_env() if engine == "gymnasium" else UNDATED
    source = gym.wrappers.TimeLimit(source, DAYS) if engine == "gymnasium" else source
    task = {"episodes": 3000, "score_episodes": 50, "seed": 0, "workers": 1}
    found = playout.learn(source, clock=True, engine=engine, **task)
    assert [found.policy((0, 1, day)) for day in range(6)] == [1, 1, 1, 0, 0, 0]
    assert found.policy.state_space.columns[-1] == "clock"


def test_a_function_is_shown_the_clock():
    found = playout.evaluate(UNDATED, lambda s: int(s[-1] < 3), clock=True, seed=0)
    assert_near(found.value, buying_until(2))


@pytest.mark.parametrize("engine", ["table", "gymnasium"])
@pytest.mark.parametrize(("horizon", "repairs"), [(4, 0), (40, 1)])
def test_a_repair_is_learned_only_if_there_is_time_to_gain_by_it(engine, horizon, repairs):
    good = [[(0.8, 0, 3.0, False), (0.2, 1, 3.0, False)], [(1.0, 0, -1.0, False)]]
    env = Tabular([good, [[(1.0, 1, 0.0, False)], [(1.0, 0, -5.0, False)]]], [1.0, 0.0])
    task = {"engine": engine, "episodes": 20_000 // horizon, "seed": 0, "workers": 1}
    found = playout.learn(env, horizon=horizon, score_episodes=50, **task)
    assert found.policy(1) == playout.solve(env, horizon=horizon).policy(1) == repairs
