"""Problems whose transition tables Playout derives itself."""
