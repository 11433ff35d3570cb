"""The one table of cases that every backend runs, forward and backward."""

from .convolution import CASES as CONVOLUTION
from .sampling import CASES as SAMPLING

FAMILIES = {"sampling": SAMPLING, "convolution": CONVOLUTION}
ALL = [case for cases in FAMILIES.values() for case in cases]
