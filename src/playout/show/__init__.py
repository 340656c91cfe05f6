"""Results as people see them: terminal text, pictures and progress."""
