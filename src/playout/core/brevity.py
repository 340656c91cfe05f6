"""How much of anything a result names, lists or draws."""

MOST_NAMED = 3
"""Things that one sentence names."""
MOST_PARTS = 6
"""Parts of a state, inputs or parameters that each get a column or a panel."""
FEW_ACTIONS = 10
"""So many actions are spoken of one by one."""
MOST_LISTED = 1000
"""States that the diagnostics list."""
