import pytest

import playout

RULE = "BONUS = 0\ndef rule(state, limit):\n    return int(state[0] < limit + BONUS)\n"


def test_a_tuned_rule_is_refused_once_it_has_been_edited(tmp_path, monkeypatch):
    monkeypatch.setattr(playout.Result, "drawings", lambda _: {})
    file, folder = tmp_path / "rules.py", tmp_path / "tuned"
    file.write_text(RULE)
    playout.tune("Blackjack-v1", f"{file}:rule", {"limit": [17, 21]}, episodes=2000, out=folder)
    value = playout.solve("Blackjack-v1", folder).value.mean
    file.write_text(f"def another(state):\n    return 0\n{RULE}")
    assert playout.solve("Blackjack-v1", folder).value.mean == value
    for edited in (RULE.replace("<", "<="), RULE.replace("= 0", "= 1")):
        file.write_text(edited)
        with pytest.raises(playout.InputError, match="has changed since the result was made"):
            playout.solve("Blackjack-v1", folder)
