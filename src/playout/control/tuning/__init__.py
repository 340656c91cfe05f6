"""Finding the best parameters of a user's rule."""
