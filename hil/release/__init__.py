"""Private: run records, baselines, the gate, comparison and bundles."""
