"""Runs programs on a GPU: the runner, the plan cache, the compiler and the libraries' handles."""
