"""Nearest resize."""
