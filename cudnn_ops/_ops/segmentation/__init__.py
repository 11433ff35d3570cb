"""Scores and labels, resized linearly and reduced at once."""
