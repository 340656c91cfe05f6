"""Policy gradient, for a network with two hidden layers."""
