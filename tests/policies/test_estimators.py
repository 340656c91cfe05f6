import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier

import playout

TASK = {"episodes": 64, "seed": 0, "workers": 1}


@pytest.mark.parametrize("names", [None, ["x", "speed", "angle", "spin"]])
def test_a_pipeline_acts_as_the_rule_that_it_fits(names):
    rows = np.array([[0, 0, -1.0, 0], [0, 0, 1.0, 0]])
    scaler = make_column_transformer((StandardScaler(), ["angle"])) if names else StandardScaler()
    model = make_pipeline(scaler, DecisionTreeClassifier())
    model.fit(pd.DataFrame(rows, columns=names) if names else rows, [0, 1])
    rule = playout.batched(lambda seen: (seen[:, 2] > 0).astype(int))
    found = playout.compare("CartPole-v1", [model, rule], engine="gymnasium", **TASK)
    assert found.values[0].mean == found.values[1].mean > 30


def test_a_numbered_state_is_one_column():
    best = playout.solve("CliffWalking-v1").policy
    model = DecisionTreeClassifier().fit(best.labels, [best(state) for (state,) in best.labels])
    assert playout.evaluate("CliffWalking-v1", model, **TASK).value.mean == -13


def test_columns_that_have_the_states_names_are_matched_by_name():
    names = playout.solve("Blackjack-v1", "stick:19").policy.state_space.columns
    frame = pd.DataFrame({names[1]: [5, 5], names[0]: [18, 19]})
    model = DecisionTreeClassifier().fit(frame, ["hit", "stick"])
    exact = playout.solve("Blackjack-v1", "stick:19").value.mean
    assert playout.solve("Blackjack-v1", model).value.mean == exact
