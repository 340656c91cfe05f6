"""Whatever a small log holds, the verbs give a result that is coherent and can be stored."""

import tempfile
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

import playout
from playout.results.formats import to_files

steps = st.tuples(
    st.sampled_from(["a", "-b", "1", "2.5"]),
    st.sampled_from([0, 1]),
    st.sampled_from([0.0, 1.0, -3.0, 1e9]),
    st.sampled_from([0.0, -0.7, -3.0, -900.0]),
)
episodes = st.lists(
    st.tuples(st.lists(steps, min_size=1, max_size=4), st.booleans()), min_size=1, max_size=5
)
tasks = st.fixed_dictionaries(
    {
        "discount": st.sampled_from([0, 0.9, 1]),
        "horizon": st.sampled_from(["default", None, 2, 10**9]),
        "return_range": st.sampled_from([None, (-20, 5e9)]),
    }
)
VERBS = {
    "player": (playout.evaluate, {}),
    "random": (playout.evaluate, {"policy": "random", "estimator": "ordinary", "visits": "every"}),
    "function": (playout.evaluate, {"policy": lambda _: 0}),
    "auto": (playout.learn, {"seed": 0}),
    "off-policy": (playout.learn, {"seed": 0, "method": "off-policy"}),
}
FITTED = [
    ([("2.5", 0, 1e9, -900.0), ("1", 1, -3.0, 0.0)], False),
    ([("1", 1, 0.0, -0.7)], True),
]
"""Forty copies have enough fractions and drop-outs for every model to be fitted."""


@pytest.mark.parametrize("verb", VERBS.values(), ids=VERBS)
@settings(max_examples=16)
@example(played=FITTED, copies=40, counted=False, task={"horizon": None}, holdout=None)
@given(episodes, st.sampled_from([1, 40]), st.booleans(), tasks, st.sampled_from([0.2, 0, None]))
def test_any_log(verb, played, copies, counted, task, holdout):
    rows = [
        (number, *step, cut and place == len(episode))
        for number, (episode, cut) in enumerate(played * copies)
        for place, step in enumerate(episode, 1)
    ]
    names = ["episode", "state", "action", "reward", "log_probability", "truncated"]
    frame = pl.DataFrame(rows, schema=names, orient="row")
    frame = frame.drop("log_probability") if counted else frame
    run, options = verb
    if run is playout.learn:
        options = options | {"holdout": holdout}
    found = run(frame, workers=1, **task, **options)

    for estimate in [found.value, *found.estimates.values(), *found.states.values()]:
        if estimate.low is not None:
            assert estimate.low - 1e-6 <= estimate.mean <= estimate.high + 1e-6
    assert (found.verdict == "unanswerable") <= (found.value.mean is None)
    assert (found.verdict == "ok") <= (found.value.low is not None)
    assert np.allclose(found.policy.table.sum(axis=1), 1)
    with tempfile.TemporaryDirectory() as folder:
        for name, content in to_files(found).items():
            Path(folder, name).write_bytes(content)
        assert str(playout.load(folder)) == str(found)
