"""Private: what a model's outputs mean, and how far two answers lie apart."""
