"""Runs a program with the switches on, in every Python process under it."""
