"""Turns the JSON of a benchmark run into the tables and the chart of the docs."""
