"""Boards that a labgrid coordinator hands out."""
