"""What docs/porting.md says about OpenCV, checked against OpenCV."""

import itertools

import cv2
import numpy as np
import pytest

import cudnn_ops as ops

pytestmark = pytest.mark.skipif(
    int(cv2.__version__.partition(".")[0]) < 5, reason="the page describes OpenCV 5"
)

FILL = 7
MODES = {"nearest": cv2.INTER_NEAREST, "linear": cv2.INTER_LINEAR, "cubic": cv2.INTER_CUBIC}
BORDERS = {
    "CONSTANT": {"fill": FILL},
    "REPLICATE": {"padding_mode": "border"},
    "REFLECT": {"padding_mode": "reflection"},
    "REFLECT_101": {"padding_mode": "reflection", "align_corners": True},
    "WRAP": {"padding_mode": "wrap"},
}
PIXELS = {"coords": "pixel", "channels_last": True}
# Each reaches past every edge, by less than the image's size, and has no position near a tie.
AFFINE = np.array([[0.9137, 0.3171, 2.213], [-0.2831, 1.1093, 3.377]])
PERSPECTIVE = np.vstack([AFFINE, [0.003, -0.002, 1]])
HEIGHT, WIDTH = 30, 34


def picture(dtype="float32", channels=3, size=(19, 23)):
    return np.random.default_rng(0).uniform(0, 255, (*size, channels)).astype(dtype)


def points(low=-12, high=30):
    return np.random.default_rng(1).uniform(low, high, (HEIGHT, WIDTH, 2)).astype("float32")


def border(name):
    return {"borderMode": getattr(cv2, f"BORDER_{name}"), "borderValue": (FILL,) * 4}


def difference(ours, theirs):
    assert ours.dtype == theirs.dtype and ours.shape[1:3] == theirs.shape[:2]
    return np.abs(ours.reshape(theirs.shape).astype(float) - theirs).max()


def rounding(image):
    return 5e-3 if image.dtype.kind == "f" else 1  # of values up to 255


@pytest.mark.parametrize("name", BORDERS)
@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("dtype", ["uint8", "uint16", "float32"])
def test_warps_and_remaps_agree(dtype, mode, name):
    flag, theirs, ours = MODES[mode], border(name), {"mode": mode, **BORDERS[name], **PIXELS}
    for channels in (1, 3, 4):
        image, grid = picture(dtype, channels), points()
        tolerance = 0 if mode == "nearest" else rounding(image)
        for warp, matrix, theta, inverse in (
            (cv2.warpAffine, AFFINE, cv2.invertAffineTransform(AFFINE), 0),
            (cv2.warpAffine, AFFINE, AFFINE, cv2.WARP_INVERSE_MAP),
            (cv2.warpPerspective, PERSPECTIVE, np.linalg.inv(PERSPECTIVE), 0),
        ):
            want = warp(image, matrix, (WIDTH, HEIGHT), flags=flag | inverse, **theirs)
            got = ops.spatial_transformer(image[None], theta, (HEIGHT, WIDTH), **ours)
            assert difference(got, want) <= tolerance
        got = ops.grid_sample(image[None], grid[None], **ours)
        for maps in ((grid[..., 0].copy(), grid[..., 1].copy()), (grid, None)):
            assert difference(got, cv2.remap(image, *maps, flag, **theirs)) <= tolerance


def test_the_defaults_agree():
    image, theta = picture(), cv2.invertAffineTransform(AFFINE)
    got = ops.spatial_transformer(image[None], theta, (HEIGHT, WIDTH), **PIXELS)
    assert difference(got, cv2.warpAffine(image, AFFINE, (WIDTH, HEIGHT))) <= rounding(image)
    got = ops.resize(image[None], (7, 40), channels_last=True)
    assert difference(got, cv2.resize(image, (40, 7))) <= rounding(image)


def test_a_relative_map_is_a_flow():
    image, flow = picture(), points(-3, 3)
    want = cv2.remap(image, flow, None, cv2.INTER_LINEAR | cv2.WARP_RELATIVE_MAP)
    got = ops.grid_sample(image[None], flow[None], coords="flow", channels_last=True)
    assert difference(got, want) <= rounding(image)


def test_one_border_value_fills_only_opencvs_first_channel():
    image, outside = picture(), np.full((1, 1, 2), -5, "float32")
    want = cv2.remap(image, outside, None, cv2.INTER_LINEAR, borderValue=FILL)
    assert want.ravel().tolist() == [FILL, 0, 0]
    assert (ops.grid_sample(image[None], outside[None], fill=FILL, **PIXELS) == FILL).all()


@pytest.mark.parametrize(("dtype", "channels"), [("float32", 2), ("float64", 3), ("int16", 1)])
def test_opencv_rounds_the_positions_in_other_images(dtype, channels):
    image, grid = picture(dtype, channels), points()
    want = cv2.remap(image, grid, None, cv2.INTER_LINEAR)
    exact, rounded = (
        difference(ops.grid_sample(image[None], positions[None], **PIXELS), want)
        for positions in (grid, np.round(grid * 32) / 32)
    )
    assert rounded <= rounding(image) < exact


def test_a_tie_goes_to_the_even_pixel_here_and_to_either_in_opencv():
    row, shift = np.tile(np.arange(8, dtype="float32"), (2, 1)), [[1, 0, 0.5], [0, 1, 0]]
    flags = cv2.INTER_NEAREST | cv2.WARP_INVERSE_MAP
    want = cv2.warpAffine(row, np.array(shift), (6, 1), flags=flags)
    got = ops.spatial_transformer(row[None, ..., None], shift, (1, 6), mode="nearest", **PIXELS)
    assert got.ravel().tolist() == [0, 2, 2, 4, 4, 6]
    assert (abs(want - np.arange(6) - 0.5) == 0.5).all()


@pytest.mark.parametrize("name", ["REFLECT", "REFLECT_101", "WRAP"])
def test_far_outside_the_cubic_filter_gives_opencvs_values_for_a_padded_image(name):
    image, grid, margin = picture(), points(-40, 60), 64
    padded = cv2.copyMakeBorder(image, *[margin] * 4, border(name)["borderMode"])
    got = ops.grid_sample(image[None], grid[None], mode="cubic", **BORDERS[name], **PIXELS)
    assert difference(got, cv2.remap(padded, grid + margin, None, cv2.INTER_CUBIC)) <= 5e-3


def resize_difference(image, size, flag, mode):
    want = cv2.resize(image, size[::-1], interpolation=getattr(cv2, f"INTER_{flag}"))
    return difference(ops.resize(image[None], size, mode=mode, channels_last=True), want)


@pytest.mark.parametrize("dtype", ["uint8", "uint16", "int16", "float32", "float64"])
@pytest.mark.parametrize("flag", ["LINEAR", "LINEAR_EXACT", "CUBIC", "AREA"])
def test_filtered_resizes_agree(flag, dtype):
    sizes = [(7, 9), (18, 5), (38, 46), (31, 50), (20, 99)]
    for channels, size in itertools.product((1, 2, 3), sizes):
        image, mode = picture(dtype, channels), flag.removesuffix("_EXACT").lower()
        assert resize_difference(image, size, flag, mode) <= rounding(image)


def test_the_resizes_that_differ():
    assert resize_difference(picture(), (7, 50), "AREA", "area") > 10
    assert resize_difference(picture(), (31, 50), "LANCZOS4", "lanczos") > 10


@pytest.mark.parametrize(
    ("flag", "rule"), [(cv2.INTER_NEAREST, "floor"), (cv2.INTER_NEAREST_EXACT, "center")]
)
def test_nearest_resizes_agree_except_exactly_between_two_pixels(flag, rule):
    for old, new in itertools.product(range(1, 40), repeat=2):
        row = np.arange(old, dtype="float32")[None]
        want = cv2.resize(row, (new, 1), interpolation=flag)[0]
        ahead = ops.resize_nearest(row[None], new, rule=rule)[0, 0] - want
        is_between = (2 * np.arange(new) + (rule == "center")) * old % (2 * new) == 0
        assert ((ahead == 0) | (is_between & (ahead == 1))).all()


@pytest.mark.parametrize(("fy", "fx", "fewer"), [(1.3, 0.7, (1, 0)), (2, 1.3, (0, 1))])
def test_a_scale_gives_the_same_values_but_rounds_the_size_down(fy, fx, fewer):
    image = picture()
    want = cv2.resize(image, None, fx=fx, fy=fy)
    got = ops.resize(image[None], scale=(fy, fx), channels_last=True)
    height, width = np.subtract(want.shape[:2], fewer)
    assert difference(got, want[:height, :width]) <= rounding(image)
