"""The default learner of a table: count transitions, plan on the counts, and check by returns."""
