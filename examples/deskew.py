#!/usr/bin/env python3
"""Deskews a light-sheet volume from Zarr to Zarr, a chunk at a time.

The stage moves between the slices of such a volume, so each is shifted against the one before.
Without --input, it makes a small volume of its own, in which a ball has been sheared. It uses a GPU
if there is one. It needs this package's extra 'dask', and Zarr.
"""

import argparse
import math
import os
import sys
import tempfile
from pathlib import Path

import numpy as np

try:
    import dask.array as da
    import zarr
    from dask.diagnostics import ProgressBar
except ImportError as error:
    sys.exit(
        f"This example needs Dask and Zarr ({error}). To fix it, install zarr and "
        "this package's extra 'dask', or: pip install 'dask[array]' zarr"
    )

import cudnn_ops.dask

SAMPLE_SHAPE, SAMPLE_CHUNK, SAMPLE_RADIUS = (48, 64, 128), 32, 18


def deskewed(volume: zarr.Array, shear: float) -> da.Array:
    """Moves each slice along its rows, by `shear` pixels more than the slice before."""
    if volume.ndim < 3:
        raise ValueError(f"the input must have three axes or more, but its shape is {volume.shape}")
    *others, width = volume.shape  # any axes before the last three, such as time, stay as they are
    travel = shear * (volume.shape[-3] - 1)
    matrix = np.eye(volume.ndim, volume.ndim + 1)  # with the offset as its last column
    matrix[-1, -4], matrix[-1, -1] = -shear, min(travel, 0)
    shape = *others, width + math.ceil(abs(travel))
    return cudnn_ops.dask.affine_transform(volume, matrix, output_shape=shape)


def created(path: Path, result: da.Array, like: zarr.Array) -> zarr.Array:
    """It has shards if `like` does."""
    chunks = like.chunks if like.shards else result.chunksize
    return zarr.create_array(
        path, shape=result.shape, dtype=result.dtype, chunks=chunks, shards=like.shards
    )


def write(result: da.Array, target: zarr.Array) -> None:
    """Zarr rewrites a whole shard or chunk at a time, so each must be written by one task."""
    with ProgressBar():
        result.rechunk(target.shards or target.chunks).store(target, lock=False)


def sample(path: Path, shear: float) -> zarr.Array:
    z, y, x = (axis - (axis.size - 1) / 2 for axis in np.indices(SAMPLE_SHAPE, sparse=True))
    distance = np.sqrt(z**2 + y**2 + (x + shear * z) ** 2)
    ball = 2000 * (1 + np.tanh(SAMPLE_RADIUS - distance))
    return zarr.create_array(path, data=ball.astype(np.uint16), chunks=(SAMPLE_CHUNK,) * 3)


def opened(path: Path) -> zarr.Array:
    try:
        return zarr.open_array(path, mode="r")
    except (OSError, ValueError) as error:
        sys.exit(f"{path} is not a Zarr array: {error}")


def check_output(path: Path, source: Path | None, overwrite: bool) -> None:
    paths = source and (Path(os.path.realpath(source)), path)
    if paths and (paths[0].is_relative_to(paths[1]) or paths[1].is_relative_to(paths[0])):
        sys.exit("The output must lie apart from the input.")
    if path.is_symlink():
        sys.exit(f"{path} is a loop of links.")
    if path.exists():
        if not overwrite:
            sys.exit(f"{path} exists. Choose another path, or pass --overwrite.")
        opened(path)  # nothing else is ever replaced


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", type=Path, help="the Zarr array to write")
    parser.add_argument("--input", type=Path, help="a Zarr array of (..., slices, rows, columns)")
    parser.add_argument("--shear", type=float, default=1.7, help="pixels from slice to slice")
    parser.add_argument("--overwrite", action="store_true", help="replace an existing Zarr array")
    options = parser.parse_args()
    if not math.isfinite(options.shear):
        parser.error("--shear must be finite")
    output = Path(os.path.realpath(options.output))  # a link stays, and its target is written
    check_output(output, options.input, options.overwrite)

    try:
        # The result gets its name once it is whole, so a run that fails replaces nothing.
        with tempfile.TemporaryDirectory(dir=output.parent) as name:
            folder = Path(name)
            volume = (
                opened(options.input) if options.input else sample(folder / "in", options.shear)
            )
            result = deskewed(volume, options.shear)
            write(result, created(folder / "out", result, like=volume))
            if options.overwrite and output.exists():
                output.rename(folder / "old")
            (folder / "out").rename(output)
    except Exception as error:  # each of Zarr's codecs has its own, for a corrupt chunk
        cause = "; ".join([f"{type(error).__name__}: {error}", *getattr(error, "__notes__", ())])
        sys.exit(f"Cannot write {options.output}. {cause}")
    print(f"Wrote {options.output}.")


if __name__ == "__main__":
    main()
