"""Transposed convolution, and the convolution that is its adjoint."""
