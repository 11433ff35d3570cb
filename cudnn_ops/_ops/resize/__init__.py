"""Resize with a separable filter: linear, cubic, Lanczos or area."""
