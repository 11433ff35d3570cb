"""Validation and shape rules. Each operator's arguments become one frozen record."""
