"""Chooses what a thread of the tiled depthwise kernels holds in registers."""

from math import gcd, lcm
from typing import NamedTuple

from ....._core.layout import MAX_ALIGNMENT, Layout
from ....._planning.launches import (
    WARP,
    ceil_div,
    even_share,
    next_power_of_two,
    round_up,
    template,
    widest_pack,
)
from ...geometry import UNIT_AXIS, Axis
from .volume import Volume

# In float32 values. Together with a row of the window, they fit in 128 registers.
PATCH_VALUES, MAX_GROUP_TAPS, MAX_GROUP_WIDTH = 32, 50, 32
# A patch of twice the rows halves a thread's fixed work, where its group leaves the registers.
MAX_TALL_TAPS = 28
MIN_TALL_VALUES = 2**23  # in the fine image; fewer would not fill the GPU
MIN_TALL_STRIPS = 4  # in a planar row; fewer make a warp's reads share banks [k5, 14x14]
MAX_TALL_WASTE = 1.1
MAX_HALVED_TAPS = 16  # of a strided width, beyond which a narrow patch reads too much [k31]
MIN_INTERLEAVED_CHANNELS = 16  # fewer leave most of a warp's lanes idle
INTERLEAVED_SIZE = 8  # columns of a patch
MAX_PHASES = 2**16  # the kernels count them in 32 bits
MAX_DILATED_SPAN = 256  # of the width; a longer halo is most of a tile, and slow to compile
MAX_WIDTH_STRIDE = 4  # a longer one leaves little for neighbouring columns to share


class Relation(NamedTuple):
    """An axis on which source * down = target * up + tap * dilation - low."""

    source: int
    target: int
    kernel: int
    up: int
    down: int
    dilation: int
    low: int

    @classmethod
    def of(cls, axis: Axis, expands: bool) -> "Relation":
        """An expansion's taps are counted from the end."""
        dilation = axis.dilation if axis.kernel > 1 else 1
        if expands:
            low = axis.span - 1 - axis.low
            return cls(axis.coarse, axis.fine, axis.kernel, 1, axis.stride, dilation, low)
        return cls(axis.fine, axis.coarse, axis.kernel, axis.stride, 1, dilation, axis.low)

    @property
    def tap_step(self) -> int:
        return self.up * self.down

    @property
    def phases(self) -> int:
        """Of the target. It is also the spacing of one phase's targets."""
        return self.down * self.dilation

    @property
    def passes(self) -> int:
        return min(self.up, self.kernel)

    @property
    def phase_targets(self) -> int:
        return ceil_div(self.target, self.phases)

    @property
    def phase_taps(self) -> int:
        return ceil_div(self.kernel, self.tap_step)


class Patch(NamedTuple):
    """Patch in depthwise_tiled.cu, with the task that it is for."""

    axes: tuple[Relation, ...]
    source: Layout
    target: Layout
    interleaved: bool
    correlates: bool
    rows: int
    size: int
    height_taps: int  # in a group
    width_taps: int

    @property
    def chunk(self) -> int:
        return MAX_ALIGNMENT // self.source.dtype.itemsize

    @property
    def lanes(self) -> int:
        """The channels that a box interleaves."""
        return WARP if self.interleaved else 1

    @property
    def groups(self) -> tuple[int, int, int]:
        depth, height, width = self.axes
        rows = ceil_div(height.phase_taps, self.height_taps)
        return depth.phase_taps, rows, ceil_div(width.kernel, self.width_taps)

    @property
    def counts(self) -> tuple[int, int, int]:
        """The patches on each axis of one phase of the target."""
        depth, height, width = self.axes
        runs = ceil_div(height.phase_targets, self.rows)
        return depth.phase_targets, runs, ceil_div(width.target, self.size)

    @property
    def products(self) -> int:
        """The multiply-adds of a patch with one group of taps."""
        return self.rows * self.size * self.height_taps * self.width_taps // self.axes[-1].down

    @property
    def source_step(self) -> int:
        """The columns from one patch's window to the next."""
        return self.size // self.axes[-1].down * self.axes[-1].up

    @property
    def packs(self) -> tuple[int, int]:
        """The elements in one access to the source, and to the target."""
        source, target = self.source, self.target
        if self.interleaved:
            return widest_pack(source, source.shape[1]), widest_pack(target, target.shape[1])
        run = gcd(source.shape[-1], self.axes[-1].source, self.source_step)
        return widest_pack(source, run), widest_pack(target, gcd(target.shape[-1], self.size))

    @property
    def lead(self) -> int:
        """The columns by which a source box starts early, so that it starts on a pack."""
        width = self.axes[-1]
        return round_up(ceil_div(width.low, width.down), 1 if self.interleaved else self.packs[0])

    @property
    def shift(self) -> int:
        return self.lead * self.axes[-1].down - self.axes[-1].low

    @property
    def read(self) -> int:
        return 1 if self.interleaved else gcd(self.chunk, self.source_step)

    @property
    def window(self) -> tuple[int, int, int]:
        """The extent of the source that a patch's groups read."""
        (layers, rows, columns), width = self.groups, self.axes[-1]
        span = (columns * self.width_taps - 1) * width.dilation
        last = ((self.size - 1) * width.up + span + self.shift) // width.down
        return layers, self.rows + rows * self.height_taps - 1, round_up(last + 1, self.read)

    def type_name(self, index: str) -> str:
        _, height, width = self.axes
        counts = {height.phase_taps, height.kernel // height.tap_step} - {0}
        sure = min((count - 1) % self.height_taps + 1 for count in counts)
        last = (width.kernel - 1) % self.width_taps + 1
        if self.correlates:  # which drops the sums of missing taps at the end
            sure, last = self.height_taps, self.width_taps
        factors = width.up, width.down, width.dilation, self.shift
        across = template("Width", self.width_taps, last, self.groups[-1] > 1, *factors)
        shape = self.interleaved, self.rows, self.size, self.read
        return template("Patch", self.source.dtype, index, *shape, across, self.height_taps, sure)


def choose(volume: Volume) -> Patch | None:
    """None where the tiled kernels do not apply."""
    expands, axes, images = volume.task.kind == "expand", volume.axes, (volume.fine, volume.coarse)
    if axes[0] == UNIT_AXIS:  # the batch serves as the depth, so that small images can share a tile
        batch = volume.fine.shape[0]
        axes = (Axis(batch, batch, 1), *axes[1:])
        images = (images[0].transpose((2, 1, 0, 3, 4)), images[1].transpose((2, 1, 0, 3, 4)))
    relations = tuple([Relation.of(axis, expands) for axis in axes])
    source, target = images[::-1] if expands else images
    _, height, width = relations
    if source.shape[1] != target.shape[1] or not _may_be_tiled(relations):
        return None
    itemsize, interleaved = source.dtype.itemsize, volume.interleaved
    shape, group = _shape(height, width, itemsize, interleaved), _group(height, width, itemsize)
    correlates = volume.task.kind == "correlate"
    patch = Patch(relations, source, target, interleaved, correlates, *shape, *group)
    if _lacks_registers(patch):
        return patch._replace(rows=patch.rows // 2)
    return patch._replace(rows=2 * patch.rows) if _may_be_tall(patch) else patch


def _may_be_tiled(axes: tuple[Relation, ...]) -> bool:
    width = axes[-1]
    has_both = any(axis.tap_step > 1 and axis.dilation > 1 for axis in axes)
    has_few_phases = all(axis.phases <= min(axis.target, MAX_PHASES) for axis in axes[:-1])
    is_compact = width.dilation == 1 or width.dilation * (width.kernel - 1) <= MAX_DILATED_SPAN
    return has_few_phases and is_compact and width.tap_step <= MAX_WIDTH_STRIDE and not has_both


def _shape(height: Relation, width: Relation, itemsize: int, interleaved: bool) -> tuple[int, int]:
    """Rows and columns. Planar windows one chunk apart are read without bank conflicts."""
    words = max(itemsize // 4, 1)
    values = PATCH_VALUES // words
    size = INTERLEAVED_SIZE // words if interleaved else MAX_ALIGNMENT // itemsize
    if width.up > 1:  # a patch then has a longer window, and takes more shared memory
        size = max(size // 2, 4 // words) if width.kernel <= MAX_HALVED_TAPS else size
        values //= 2 if interleaved or (itemsize > 2 and width.kernel <= MAX_HALVED_TAPS) else 1
    size = lcm(size, width.down)
    rows = min(max(values // size, 1), next_power_of_two(height.phase_targets))
    is_thin = rows * size * 4 <= values and width.target >= WARP * size
    return rows, 2 * size if is_thin else size


def _group(height: Relation, width: Relation, itemsize: int) -> tuple[int, int]:
    """Its taps on the height and on the width."""
    words = max(itemsize // 4, 1)
    columns = even_share(width.kernel, MAX_GROUP_WIDTH // words)
    if columns < width.kernel:  # then every group's window must start on a chunk
        columns = round_up(columns, width.down * MAX_ALIGNMENT // itemsize)
    return even_share(height.phase_taps, max(MAX_GROUP_TAPS // words // columns, 1)), columns


def _lacks_registers(patch: Patch) -> bool:
    """Single 16-bit loads and a loop over the width's groups leave too few for a full patch."""
    is_narrow = patch.source.dtype.itemsize == 2 and patch.packs[0] == 1
    is_full = patch.rows > 1 and patch.rows * patch.size >= PATCH_VALUES
    return is_narrow and is_full and patch.groups[-1] > 1 and not patch.correlates


def _may_be_tall(patch: Patch) -> bool:
    """Wider types gain nothing, since fewer of their tiles then fit in shared memory."""
    targets = patch.axes[1].phase_targets
    return (
        patch.source.dtype.itemsize == 2
        and patch.height_taps * patch.width_taps <= MAX_TALL_TAPS
        and max(patch.source.size, patch.target.size) >= MIN_TALL_VALUES
        and (patch.interleaved or patch.counts[-1] >= MIN_TALL_STRIPS)
        and round_up(targets, 2 * patch.rows) <= MAX_TALL_WASTE * round_up(targets, patch.rows)
    )
