"""Problems whose transition tables Playout derives itself, and their registration."""
