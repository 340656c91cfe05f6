"""Rollouts: planning each decision by playing a base policy out from every action."""
