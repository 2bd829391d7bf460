"""Private: takes jobs on the board, runs each in a forked child and returns evidence."""
