"""The registry of the operators. docs/architecture.md says what the files in each folder do."""

from .affine_grid.api import AFFINE_GRID
from .attention.api import ATTENTION
from .convolution.api import CONV, TRANSPOSE
from .deformable.api import DEFORM
from .filtering.api import CORRELATE
from .nearest.api import NEAREST
from .resize.api import RESIZE
from .sampling.api import SAMPLE, TRANSFORM
from .segmentation.api import ARGMAX, LABELS, LOSS
from .shuffle.api import TO_DEPTH, TO_SPACE
from .spline.api import AT_COORDINATES, BY_AXIS, BY_MATRIX, PREFILTER

FUNCTIONS = (
    SAMPLE,
    AFFINE_GRID,
    TRANSFORM,
    TRANSPOSE,
    CONV,
    DEFORM,
    ATTENTION,
    TO_DEPTH,
    TO_SPACE,
    NEAREST,
    RESIZE,
    LOSS,
    ARGMAX,
    LABELS,
    PREFILTER,
    AT_COORDINATES,
    BY_MATRIX,
    BY_AXIS,
    CORRELATE,
)
