"""Whether a board works, and what to do when it does not: the health check, recovery and quarantine."""
