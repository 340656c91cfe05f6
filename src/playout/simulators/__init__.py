"""Users' own simulators: their definition, their checks, and their compilation."""
