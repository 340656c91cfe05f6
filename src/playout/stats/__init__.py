"""From episodes to returns, from returns to tallies, and from tallies to intervals."""
