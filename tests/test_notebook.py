"""The teaching notebook runs, shows something in each cell, and bears out what it says."""

import ast
import json
from pathlib import Path

NOTEBOOK = Path(__file__).parents[1] / "examples" / "blackjack.ipynb"


def test_the_notebook_goes_from_one_hand_to_a_better_player():
    names, shown = {}, []
    for cell in json.loads(NOTEBOOK.read_text("utf-8"))["cells"]:
        if cell["cell_type"] == "code":
            *statements, last = ast.parse("".join(cell["source"])).body
            exec(compile(ast.Module(statements, []), cell["id"], "exec"), names)
            shown.append(eval(ast.unparse(last), names))
    hand, _, _, surface, (estimate, exact), weighed, _, better, values = shown
    assert len(hand.steps) > 1
    assert surface.axes[0].name == "3d"
    assert estimate.low < exact < estimate.high
    assert {step.weight > 0 for step in weighed.steps} == {True, False}
    assert better.gain.low > 0
    assert "<img" in better._repr_html_()
    assert list(values.values()) == sorted(values.values())
