"""The grid of coordinates that a matrix describes."""
