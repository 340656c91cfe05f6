"""Whatever plays episodes: compiled tables and real Gymnasium environments."""
