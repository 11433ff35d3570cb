"""Other projects' calls under the switch: PyTorch's operator samples, MONAI and Kornia."""

import functools
from functools import partial

import pytest
from switching import (
    assert_same_layout,
    assert_same_values,
    assert_switch_changes_nothing,
    counts,
    exact_convolutions,
    taking,
    with_gradients,
    with_torchscript,
)
from torch_calls import device, ours, randn, torch  # noqa: F401

MODES = ("nearest", "nearest-exact", "linear", "bilinear", "bicubic", "trilinear", "area")
SAMPLED = (
    *("grid_sample", "pixel_shuffle", "pixel_unshuffle", "upsample_bilinear", "upsample_nearest"),
    *(f"conv_transpose{rank}d" for rank in (1, 2, 3)),
    *(f"interpolate.{mode}" for mode in MODES),
)
HALVES = (torch.float16, torch.bfloat16)
LARGE_ON_THE_CPU = (torch.float32, torch.uint8)  # the large samples take seconds for each type


@functools.cache
def operators():
    pytest.importorskip("expecttest")
    # The import forbids setting the backends' flags, which later tests do. The block undoes that.
    with torch.backends.__allow_nonbracketed_mutation():
        from torch.testing._internal.common_methods_invocations import op_db

    return {info.full_name.removeprefix("nn.functional."): info for info in op_db}


def on_tensors(info, sample):
    """The sample as a function of its tensors, and those."""
    arguments = [sample.input, *sample.args]
    count = sum(isinstance(argument, torch.Tensor) for argument in arguments)
    return lambda *own: info.op(*own, *arguments[count:], **sample.kwargs), arguments[:count]


@pytest.mark.xdist_group("operator samples")  # which take seconds to import
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", SAMPLED)
def test_pytorchs_operator_samples_give_its_results(name, device):
    info = operators()[name]
    for dtype in sorted(info.supported_dtypes(device), key=str):
        samples = [*info.sample_inputs(device, dtype)]
        if info.reference_inputs_func and (device == "cuda" or dtype in LARGE_ON_THE_CPU):
            samples += info.reference_inputs(device, dtype)
        is_ours = not dtype.is_complex and (dtype != torch.int64 or "shuffle" in name)
        for sample in samples:
            is_cubic_volume = sample.input.dim() == 5 and sample.kwargs.get("mode") == "bicubic"
            if is_cubic_volume:  # which the switch leaves
                continue
            if not (device == "cpu" and dtype in HALVES and sample.kwargs.get("antialias")):
                is_taken = compare_sample(*on_tensors(info, sample), dtype)
                assert is_taken == is_ours or not sample.input.numel(), ours.report()


@pytest.mark.xdist_group("operator samples")
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("rank", [1, 2, 3])
def test_pytorchs_convolution_samples_give_its_results(rank, device):
    """Each as it is, through a layer, and cut down to a depthwise one."""
    info, taken = operators()[f"conv{rank}d"], 0
    for dtype in sorted(info.supported_dtypes(device), key=str):
        for sample in info.sample_inputs(device, dtype):
            function, (x, w, *bias) = on_tensors(info, sample)
            compare_sample(function, [x, w, *bias], dtype)
            channels = x.shape[-rank - 1]
            filters = w.flatten(0, 1)[:channels, None].clone()
            for own, groups in ((w, sample.kwargs.get("groups", 1)), (filters, channels)):
                layer = getattr(torch.nn, f"Conv{rank}d")(channels, channels, 1, groups=groups)
                vars(layer).update(sample.kwargs, groups=groups)
                run = partial(layer._conv_forward, bias=None)
                is_ours = groups == channels and dtype.is_floating_point and x.numel() > 0
                assert compare_sample(run, [x, own], dtype) == is_ours, ours.report()
                taken += is_ours
    assert taken > 10


def compare_sample(function, tensors, dtype):
    """PyTorch runs in float32 at least. In half precision it rounds positions, and can crash."""
    with exact_convolutions():
        wanted = with_gradients(function, *[t.float() if dtype in HALVES else t for t in tensors])
        with ours.enable(always=True):
            got = with_gradients(function, *tensors)
    # Releases differ on whether one image of bytes, with no stride for its batch, is channels-last.
    if not (dtype == torch.uint8 and tensors[0].is_cpu and tensors[0].stride()[:2] == (3, 1)):
        assert_same_layout(got[0], wanted[0])
    for own, want in zip(got, wanted, strict=True):
        assert_same_values(own, want.to(dtype))
    return counts()[0] > 0


def monai_transforms():
    own = pytest.importorskip("monai.transforms")
    turn = {"rotate_params": (0.3, -0.2, 0.1), "scale_params": (1.13, 0.91, 1.07)}
    return {
        "Affine": lambda mode: own.Affine(**turn, mode=mode, image_only=True),
        "Rotate": lambda mode: own.Rotate((0.3, 0.1, -0.4), keep_size=False, mode=mode),
        "Spacing": lambda mode: own.Spacing((0.73, 1.37, 1.91), mode=mode),
        "Zoom": lambda mode: own.Zoom(1.3, mode=mode.replace("bi", "tri")),
        "Resize": lambda mode: own.Resize((7, 15, 9), mode=mode.replace("bi", "tri")),
        "Resize by area": lambda mode: own.Resize((7, 5, 9)),
        "Rand3DElastic": lambda mode: own.Rand3DElastic(
            (2, 3), (20, 30), prob=1, mode=mode
        ).set_random_state(0),
    }


@with_torchscript  # which MONAI's import needs
@pytest.mark.xdist_group("monai")
@pytest.mark.parametrize("mode", ["bilinear", "nearest"])
def test_monais_transforms_give_the_same_images_and_metadata(mode, device):
    transforms = monai_transforms()
    from monai.data import MetaTensor

    torch.manual_seed(0)
    image = MetaTensor(randn(2, 10, 12, 11, device=device, dtype=torch.float32), meta={"id": 7})
    for make in transforms.values():
        want = make(mode)(image)
        with taking():
            got = make(mode)(image)
        assert_same_values(got, want)
        assert got.meta["id"] == 7 and torch.equal(got.affine, want.affine)


@with_torchscript
@pytest.mark.xdist_group("monai")
@pytest.mark.parametrize("spacing", [0.5, 2, (0.5, 1.5, 0.25)])
def test_monai_resamples_labels_on_ties_as_without_the_switch(spacing, device):
    own = pytest.importorskip("monai.transforms")
    from monai.data import MetaTensor

    torch.manual_seed(0)
    labels = MetaTensor(torch.randint(9, (1, 21, 34, 27), device=device).float())
    resample = own.Spacing(spacing, mode="nearest")
    with taking():
        got = resample(labels)
    assert torch.equal(got, resample(labels))


@with_torchscript
@pytest.mark.xdist_group("monai")
@pytest.mark.filterwarnings("ignore:monai.networks.blocks.Warp")
@pytest.mark.parametrize("autocast", [False, True])
def test_monais_layers_give_the_same_results_and_gradients(autocast, device):
    blocks = pytest.importorskip("monai.networks.blocks")
    from monai.networks.layers import AffineTransform

    def integrate_and_warp(image, velocity, theta):
        with torch.autocast(device, torch.bfloat16, enabled=autocast):
            warped = blocks.Warp()(image, blocks.DVF2DDF(num_steps=3)(velocity))
            assert warped.dtype == torch.float32
        return AffineTransform()(warped, theta)

    torch.manual_seed(0)
    image, velocity = (randn(2, c, 6, 7, 8, device=device, dtype=torch.float32) for c in (1, 3))
    # On a GPU, autocast would let PyTorch sample it in bfloat16, at positions that it rounds.
    velocity = velocity.bfloat16() if autocast and device == "cpu" else velocity
    theta = (torch.eye(3, 4) + 0.1 * torch.randn(2, 3, 4)).to(device)
    assert_switch_changes_nothing(integrate_and_warp, image, velocity, theta)


@pytest.mark.xdist_group("kornia")
def test_kornias_warps_and_resizes_give_the_same_results_and_gradients(device):
    own = pytest.importorskip("kornia.geometry.transform")
    torch.manual_seed(0)
    image, volume = randn(2, 3, 12, 16, device=device), randn(2, 2, 6, 7, 8, device=device)
    plane, space = (
        torch.eye(*shape, device=device) + 0.02 * randn(2, *shape, device=device)
        for shape in ((3, 3), (3, 4))
    )
    maps = [15 * randn(2, 9, 10, device=device).sigmoid() for _ in range(2)]
    for function, *tensors in (
        (partial(own.warp_perspective, dsize=(11, 13)), image, plane),
        (partial(own.warp_perspective, dsize=(11, 13), mode="bicubic"), image, plane),
        (partial(own.warp_affine, dsize=(9, 17), padding_mode="reflection"), image, plane[:, :2]),
        (partial(own.warp_affine, dsize=(9, 17), mode="nearest"), image, plane[:, :2]),
        (partial(own.warp_affine3d, dsize=(5, 6, 9)), volume, space),
        (own.rotate, image, 30 * randn(2, device=device)),
        (own.remap, image, *maps),
        (own.elastic_transform2d, image, randn(2, 2, 12, 16, device=device)),
        (partial(own.resize, size=(7, 9), antialias=True), image),
        (partial(own.resize, size=(17, 23), interpolation="bicubic"), image),
        (partial(own.rescale, factor=1.5), image),
        (own.pyrup, image),
        (own.pyrdown, image),
    ):
        assert_switch_changes_nothing(function, *tensors)
