"""The NumPy implementation: it serves CPU arrays and is the tests' oracle.

Each function takes a problem and the call's arrays in slot order, and fills the results.
"""
