"""How much it takes for a pattern in a log to count. Every check uses the same figures."""

MOSTLY = 0.9
"""What holds for this share of the rows is the rule, and the other rows are its exceptions."""
CHANCE = 1e-3
"""A pattern that is less likely than this by chance is taken to have a cause."""
FEWEST_CASES = 10
"""Fewer rows or episodes than this show no pattern."""
FEW_VALUES = 20
"""A column with no more distinct values than this is not continuous."""
MOST_LEVELS = 50
"""A column with more distinct values than this does not name levels, strata or stages."""
