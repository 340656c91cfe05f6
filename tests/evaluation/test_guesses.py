from dataclasses import replace

import numpy as np
import pytest
from toys import Recorder, Script

import playout

LINE = Script(list(range(100)), [1.0] * 100, actions=2)


def policy(visits, elsewhere="random"):
    """Take action 0 in the first states, having visited each that often."""
    table = playout.evaluate(LINE, [0] * 100, episodes=1).policy
    size = len(visits)
    return replace(
        table,
        labels=table.labels[:size],
        table=table.table[:size],
        visits=np.array(visits),
        elsewhere=elsewhere,
    )


def noisy():
    return Recorder(LINE, noise=1.0)


@pytest.mark.parametrize(
    ("visits", "share", "verdict"),
    [([5], 0.99, "weak"), ([5, 0] * 50, 0.5, "weak"), ([5] * 99, 0.01, "ok")],
)
def test_the_share_of_guesses_is_given(visits, share, verdict):
    found = playout.evaluate(noisy(), policy(visits), episodes=30, seed=0, workers=1)
    assert (found.diagnostics["guessed_share"], found.verdict) == (share, verdict)
    assert f"guessed on {100 * share:g}% of its steps" in found.reasons[-1]


def test_a_policy_that_knows_every_state_says_nothing():
    found = playout.evaluate(noisy(), policy([5] * 100), episodes=30, seed=0, workers=1)
    assert (found.verdict, "guessed_share" in found.diagnostics) == ("ok", False)


def test_steps_past_the_horizon_do_not_count():
    env = Script([0, 0, 1, 0, 2, 2, 2], [1.0] * 7, actions=2)
    given = replace(policy([5]), state_space=playout.evaluate(env, "random").policy.state_space)
    found = playout.evaluate(env, given, horizon=4, visits="every", episodes=10, workers=1)
    assert found.diagnostics["run_on_steps"] > 0
    assert found.diagnostics["guessed_share"] == 0.25


def test_a_comparison_names_the_policy_that_guessed():
    policies = {"sure": policy([5] * 100), "unsure": policy([5])}
    found = playout.compare(noisy(), policies, episodes=30, seed=0, workers=1)
    assert found.verdict == "weak"
    assert [reason[:34] for reason in found.reasons if "guessed" in reason] == [
        'The policy "unsure" guessed on 99%'
    ]


def fork(state, action, rng):
    return 1 + action, rng.normal(), state > 0


@pytest.mark.parametrize(("visits", "share"), [([5, 5, 0], 0), ([5, 0, 5], 0.5)])
def test_only_the_steps_that_the_target_would_take_count(visits, share):
    simulator = playout.Simulator(lambda rng: 0, fork, 2, shape=3)
    task = {"engine": "interpreted", "episodes": 2000, "seed": 0, "workers": 1}
    given = replace(playout.evaluate(simulator, [0, 0, 0], **task).policy, visits=np.array(visits))
    found = playout.evaluate(simulator, given, behavior="random", **task)
    assert found.diagnostics.get("guessed_share", 0) == pytest.approx(share, abs=0.03)
    assert found.verdict == ("weak" if share else "ok")
