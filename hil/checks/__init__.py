"""Private: pure functions from an expectation and an observation to a verdict."""
