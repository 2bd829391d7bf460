"""Private: one case from start to end: lease, reference, run, retry, judge."""
