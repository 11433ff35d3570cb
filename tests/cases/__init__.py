"""The one table of cases that every backend runs, forward and backward."""

from .sampling import CASES as SAMPLING

FAMILIES = {"sampling": SAMPLING}
ALL = [case for cases in FAMILIES.values() for case in cases]
