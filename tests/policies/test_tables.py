import gzip

import numpy as np
import polars as pl
import pytest

import playout
from playout.core.label_rows import LabelRows
from playout.core.spaces import Space
from playout.envs.blackjack import ACTIONS, STATES
from playout.policies.coded import CodedPolicy
from playout.policies.reading import read_policy_file
from playout.policies.table import PolicyTable

CLEAN = "player,dealer,ace,action,probability\n12,1,0,0,0.25\n12,1,0,1,0.75\n20,10,1,0,1\n"


def read(tmp_path, content, states=STATES):
    path = tmp_path / "policy.csv"
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    policy = read_policy_file(path, states, ACTIONS)
    return dict(zip(policy.labels, policy.table.tolist(), strict=True))


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", "\t").upper(),
        "My plan, of action\n\n,,,,\n" + CLEAN.replace("\n", "\n,,,,\n\n"),
        CLEAN.replace(",", " , ").replace("12 ", "12.0 "),
        CLEAN.replace("0.25", "25%").replace("0.75", "3/4"),
        CLEAN.replace("player,dealer,ace", "state_0,state_1,state_2"),
        ",Probability,ace,Dealer,player,action,visits,note\n0,.25,False,1,12,stick,3,a\n"
        '1,.75,FALSE,1,12,Hit,3,"b, c"\n2,1,True,10,20,0,9\n',
        'state,action,probability\n"(12, 1, 0)",0,.25\n"12,1,0",1,.75\n"(20, 10, True)",0,1\n',
    ],
)
def test_a_table_as_people_save_it(tmp_path, content):
    assert read(tmp_path, content) == {(12, 1, 0): [0.25, 0.75], (20, 10, 1): [1, 0]}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN.replace("0.75", "0.7"), "row 2: in state .12, 1, 0. .* sum to 0.95"),
        (CLEAN.replace("0.75", "75"), "row 3, column probability: '75' is not a probability"),
        (CLEAN.replace("0.75", ""), "row 3, column probability: the cell is empty"),
        (CLEAN.replace("20,10", '"20,10'), "row 4 opens a quote"),
        (CLEAN.replace("0.75", "0,75"), "row 3 has more cells"),
        ("Title\n" + CLEAN.replace("20,", "40,"), "row 5, column player: '40' is not a whole"),
        (CLEAN.replace("1,0,1\n", "1,2,1\n"), "row 4, column action"),
        (CLEAN.replace("probability", "chance"), "row 3 repeats state .12, 1, 0. of row 2"),
        (CLEAN.replace("player", "total"), "need player, dealer, ace"),
        (CLEAN.replace("probability", "Action"), "2 columns called action"),
        (CLEAN.replace("action", "move"), "no header with an `action` column"),
        (CLEAN.splitlines()[0], "no rows"),
        ("", "no header"),
        (CLEAN.encode("utf-16"), "UTF-8"),
    ],
)
def test_a_broken_table_is_refused_with_its_place(tmp_path, content, message):
    with pytest.raises(playout.InputError, match=f"policy.csv.*{message}"):
        read(tmp_path, content)


def test_a_gzipped_table(tmp_path):
    (tmp_path / "policy.csv.gz").write_bytes(gzip.compress(CLEAN.encode()))
    assert len(read_policy_file(tmp_path / "policy.csv.gz", STATES, ACTIONS)) == 2


def test_a_fault_in_a_data_frame_has_its_place():
    frame = pl.DataFrame({"state": [0, None, 16], "action": [0, None, 1]})
    with pytest.raises(playout.InputError, match="data frame, row 2, column state: '16'"):
        playout.solve("FrozenLake-v1", frame)


def test_a_thousands_mark_is_read_unless_it_is_ambiguous(tmp_path):
    states = Space(("state",), (0,), (5000,))
    assert list(read(tmp_path, "Cell;action\n1.234;0\n12.000;0", states)) == [(1234,), (12,)]
    with pytest.raises(playout.InputError, match="could be 2 or 2000"):
        read(tmp_path, "state;action\n2.000;0", states)


def test_every_form_of_a_table_gives_the_same_value(tmp_path, monkeypatch):
    monkeypatch.setattr(playout.Result, "drawings", lambda _: {})
    best = playout.solve("Blackjack-v1", out=tmp_path)
    array = np.zeros((32, 11, 2), int)
    for state in best.states:
        array[state] = best.policy(state)
    frame = best.policy.to_frame()
    floats = frame.drop("action_name").cast(pl.Float64)
    forms = [best, best.policy, frame, floats, array, tmp_path, str(tmp_path)]
    for form in [*forms, tmp_path / "policy.csv", tmp_path / "result.json"]:
        assert playout.solve("Blackjack-v1", form).value == best.value


@pytest.mark.parametrize(
    ("policy", "message"),
    [
        ("stick:19", "Blackjack only"),
        ("greedy", "no policy or file called 'greedy'"),
        ("mine.py", "mine.py:policy"),
        ([0] * 15, r"shape \(16,\)"),
        ({16: 0}, "lists the state 16"),
        (3, "not a policy"),
        (None, "--policy"),
    ],
)
def test_a_policy_that_does_not_fit(policy, message):
    with pytest.raises(playout.InputError, match=message):
        playout.evaluate("FrozenLake-v1", policy)


def test_a_policy_for_another_problem_is_refused():
    with pytest.raises(playout.InputError, match="made for it"):
        playout.evaluate("Taxi-v4", playout.solve("FrozenLake-v1"))


def test_a_stochastic_policy_draws_when_called():
    policy = playout.solve("FrozenLake-v1", lambda _: {1: 0.5, 3: 0.5}).policy
    rng = np.random.default_rng(0)
    assert {policy(0, rng) for _ in range(40)} == {1, 3}


def test_a_learned_policy_guesses_only_in_states_that_can_exist():
    found = playout.learn("FrozenLake-v1", engine="gymnasium", episodes=20, seed=0, workers=1)
    assert found.policy(15) in range(4)
    with pytest.raises(playout.InputError, match="99 is not among the policy's states"):
        found.policy(99)


def test_a_table_that_lacks_a_state_still_explores_the_legal_actions_of_the_others():
    legal = np.array([[True, True, False]] * 2)
    labels = LabelRows(np.array([[0.0], [1.0]]), ((),), legal)
    spaces = Space.open(["state"]), Space.listing([(0,), (1,), (2,)])
    policy = CodedPolicy(labels, 3, PolicyTable(*spaces, [(0,)], np.eye(3)[:1]))
    mixed = policy.with_exploration(0.5)
    assert mixed.probabilities.tolist() == [[0.75, 0.25, 0], [0, 0, 0]]
    assert "no entry for state 1" in str(mixed.fault(1))
    assert policy.with_exploration(0.5) is mixed
    policy.assign(slice(1), np.eye(3)[1:2])
    assert policy.with_exploration(0.5).probabilities[0].tolist() == [0.25, 0.75, 0]
