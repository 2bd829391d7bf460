"""Measurements too long or too sensitive to noise for the test suite."""
