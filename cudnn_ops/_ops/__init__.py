"""The public functions, and each operator's order of backends."""
