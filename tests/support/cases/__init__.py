"""The one table of cases that every backend runs, forward and backward."""

from .attention import CASES as ATTENTION
from .convolution import CASES as CONVOLUTION
from .rearranging import CASES as REARRANGING
from .resize import CASES as RESIZE
from .sampling import CASES as SAMPLING
from .sampling_second import CASES as SAMPLING_SECOND
from .spline import CASES as SPLINE

FAMILIES = {
    "sampling": SAMPLING,
    "second": SAMPLING_SECOND,
    "convolution": CONVOLUTION,
    "rearranging": REARRANGING,
    "resize": RESIZE,
    "attention": ATTENTION,
    "spline": SPLINE,
}
ALL = [case for cases in FAMILIES.values() for case in cases]
