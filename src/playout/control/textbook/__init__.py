"""The textbook's Monte Carlo control, and what gets it past policies that never end."""
