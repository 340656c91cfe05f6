"""Planning each decision by Monte Carlo tree search, of which rollouts are the one-level case."""
