"""The one table of cases that every backend runs, forward and backward."""

from .convolution import CASES as CONVOLUTION
from .rearranging import CASES as REARRANGING
from .sampling import CASES as SAMPLING

FAMILIES = {"sampling": SAMPLING, "convolution": CONVOLUTION, "rearranging": REARRANGING}
ALL = [case for cases in FAMILIES.values() for case in cases]
