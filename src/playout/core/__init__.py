"""The vocabulary that every other layer shares: spaces, episodes, policies and errors."""
