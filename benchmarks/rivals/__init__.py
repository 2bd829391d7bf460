"""What someone would write without the harness, to measure it against."""
