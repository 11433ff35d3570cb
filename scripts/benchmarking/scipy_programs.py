"""Usage: scipy_programs.py NAME RUNS FILE

Runs one of the programs that spend their time in scipy.ndimage, prints the seconds of each run, and
saves the result. Each calls its package's own function on a synthetic scan, and knows nothing of
cudnn_ops.
"""

import json
import sys
import time
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

Step = Callable[[], Any]  # gives an array, or several
CT, CT_SPACING = (150, 512, 512), (2.0, 0.8, 0.8)
TRAINED, TRAINED_SPACING = (200, 410, 410), (1.5, 1.0, 1.0)


def scan(shape: tuple[int, ...], dtype: str = "float32", levels: float = 1000) -> np.ndarray:
    """Smooth blobs, with values from 0 to `levels`."""
    waves = [np.sin(np.arange(n, dtype="f4") / (7 + 5 * a)) for a, n in enumerate(shape)]
    return ((sum(np.ix_(*waves)) / len(shape) + 1) * (levels / 2)).astype(dtype)


def nnunet(
    images: list[tuple[np.ndarray, dict[str, Any]]], shape: tuple[int, ...], *spacings: Any
) -> Step:
    from nnunetv2.preprocessing.resampling.default_resampling import resample_data_or_seg_to_shape

    return lambda: [resample_data_or_seg_to_shape(x, shape, *spacings, **own) for x, own in images]


def nnunet_preprocessing(shape: tuple[int, ...], new: tuple[int, ...], *spacings: Any) -> Step:
    image = scan(shape)[None], {"force_separate_z": None}
    labels = scan(shape, "int8", 6.9)[None], {"force_separate_z": None, "is_seg": True, "order": 1}
    return nnunet([image, labels], new, *spacings)


def nnunet_export() -> Step:
    scores = scan((8, *TRAINED), levels=10), {"order": 1}
    return nnunet([scores], CT, TRAINED_SPACING, CT_SPACING)


def nifti(shape: tuple[int, ...], spacing: tuple[float, ...], dtype: str) -> Any:
    import nibabel

    return nibabel.Nifti1Image(np.asfortranarray(scan(shape, dtype)), np.diag([*spacing, 1]))


def turned(spacing: float) -> np.ndarray:
    cosine, sine = np.cos(0.1), np.sin(0.1)
    return spacing * np.array([[cosine, -sine, 0], [sine, cosine, 0], [0, 0, 1]])


def total_segmentator() -> Step:
    from totalsegmentator.resampling import change_spacing

    image = nifti((512, 512, 200), (0.8, 0.8, 2), "int16")

    def step() -> Any:
        coarse = change_spacing(image, [1.5] * 3, order=3, dtype=np.int32)
        fine = change_spacing(coarse, [1.5] * 3, image.shape, order=0, dtype=np.uint8)
        return coarse.dataobj, fine.dataobj

    return step


def nilearn() -> Step:
    from nilearn.image import resample_img

    series, target = nifti((64, 76, 64, 100), (3, 3, 3), "float32"), np.eye(4)
    target[:3, :3] = turned(2)
    return lambda: resample_img(series, target, (91, 109, 91)).dataobj


def nibabel_conform() -> Step:
    from nibabel.processing import conform

    image = nifti((176, 256, 256), (1.3, 1, 1), "float32")
    labels = image.__class__(scan(image.shape, "uint8", 40), image.affine)
    for own in (image, labels):
        own.affine[:3, :3] = turned(1) @ own.affine[:3, :3]
    return lambda: (conform(image).dataobj, conform(labels, order=0).dataobj)


def batchgenerators() -> Step:
    from batchgenerators.augmentations.spatial_transformations import augment_spatial

    images, labels = scan((2, 1, 190, 190, 190)), scan((2, 1, 190, 190, 190), levels=4).round()

    def step() -> Any:
        np.random.seed(0)
        return augment_spatial(images, labels, (128,) * 3, order_seg=1, random_crop=False)

    return step


def scikit_image() -> Step:
    from skimage.transform import rescale

    return partial(rescale, scan((80, 1024, 1024)), 0.5)


def small_calls() -> Step:
    from scipy import ndimage

    crop = scan((64, 64))
    return lambda: [ndimage.zoom(crop, 1.5, order=1) for _ in range(5000)][-1]


def on_cupy() -> Step:
    import cupy
    from cupyx.scipy import ndimage

    volume = cupy.asarray(scan((400, 400, 400)))

    def step() -> Any:
        for angle in range(1, 51):
            smooth = ndimage.gaussian_filter(volume, 2)
            result = ndimage.rotate(smooth, angle, reshape=False, mode="nearest")
        return result[::4].get()

    return step


class Program(NamedTuple):
    prepare: Callable[[], Step]
    target: float  # the speed-up, once warm


THICK = (80, 512, 512), (80, 640, 640), (5, 0.8, 0.8), (5, 0.64, 0.64)
PROGRAMS = {
    "nnU-Net, preprocessing a CT of 150x512x512 with 6 labels": Program(
        partial(nnunet_preprocessing, CT, TRAINED, CT_SPACING, TRAINED_SPACING), 5.5
    ),
    "nnU-Net, exporting 8 classes to that size": Program(nnunet_export, 8),
    "nnU-Net, preprocessing 80 thick slices": Program(partial(nnunet_preprocessing, *THICK), 1.9),
    "TotalSegmentator, to 1.5 mm and back": Program(total_segmentator, 7),
    "nilearn, resample_img of 100 volumes": Program(nilearn, 45),
    "nibabel, conform of a scan and its labels to 256x256x256": Program(nibabel_conform, 80),
    "batchgenerators, augment_spatial of 2x128x128x128": Program(batchgenerators, 9),
    "scikit-image, rescale of 80x1024x1024": Program(scikit_image, 7.5),
    "5,000 zooms of 64x64": Program(small_calls, 0.95),
    "cupyx.scipy.ndimage, 50 times smoothing and turning 400x400x400": Program(on_cupy, 1),
}


def main(name: str, runs: str, file: str) -> None:
    step, seconds = PROGRAMS[name].prepare(), []
    for _ in range(int(runs)):
        result = None  # so that freeing the last one is not timed
        start = time.perf_counter()
        result = step()
        seconds.append(time.perf_counter() - start)
    arrays = result if isinstance(result, list | tuple) else [result]
    np.savez(file, *[np.asarray(array)[..., ::3, ::3] for array in arrays])
    print(json.dumps(seconds))


if __name__ == "__main__":
    main(*sys.argv[1:])
