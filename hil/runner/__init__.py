"""Runs a case from start to end: leases a board, makes the reference, retries and judges. This package is private."""
