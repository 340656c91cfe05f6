"""The ways a user can give a policy, each turned into action probabilities."""
