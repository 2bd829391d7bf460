"""Private: run records, baselines, the gate, and everything that people read about a run."""
