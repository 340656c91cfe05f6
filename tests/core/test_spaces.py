import numpy as np
import pytest

from playout.core.spaces import flatten
from playout.envs.blackjack import ACTIONS, STATES


@pytest.mark.parametrize(
    "spelling", ["13,2,1", "(13, 2, True)", " [13; 2.0; 1] ", [13, 2, True], np.array([13, 2, 1])]
)
def test_a_state_has_many_spellings(spelling):
    assert STATES.label(spelling) == (13, 2, 1)


@pytest.mark.parametrize("spelling", ["13,2", "13,2,2", "13.5,2,1", "", "nan,2,1", None, "a,b,c"])
def test_anything_else_is_refused(spelling):
    with pytest.raises(ValueError, match=r"."):
        STATES.label(spelling)


def test_mappings_flatten_by_key_however_they_were_built():
    assert flatten({"b": np.array([[1, 2]]), "a": 3}) == flatten({"a": 3, "b": (1, 2)}) == (3, 1, 2)


def test_actions_may_have_names():
    assert [ACTIONS.code(word) for word in ("Stick", "HIT", "1")] == [0, 1, 1]
