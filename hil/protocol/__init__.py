"""Private: what goes to a board and what comes back. Plain immutable data that travels, so Python 3.9."""
