"""Policy search over a small network."""
