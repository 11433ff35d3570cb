"""Sampling at the positions that a grid, a flow or a matrix gives."""
