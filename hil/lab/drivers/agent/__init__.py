"""The host's side of the agent: starting it on a board, and asking things of it."""
