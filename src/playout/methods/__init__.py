"""The algorithms. They see coded episodes and tables, never an environment or a file."""
