"""The one table of cases that every backend runs, forward and backward."""

from .attention import CASES as ATTENTION
from .convolution import CASES as CONVOLUTION
from .rearranging import CASES as REARRANGING
from .sampling import CASES as SAMPLING
from .sampling_second import CASES as SAMPLING_SECOND
from .separable import CASES as SEPARABLE
from .spline import CASES as SPLINE

FAMILIES = {
    "sampling": SAMPLING,
    "second": SAMPLING_SECOND,
    "convolution": CONVOLUTION,
    "rearranging": REARRANGING,
    "separable": SEPARABLE,
    "attention": ATTENTION,
    "spline": SPLINE,
}
ALL = [case for cases in FAMILIES.values() for case in cases]
