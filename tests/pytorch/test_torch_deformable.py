"""deform_conv2d and deform_conv3d on tensors."""

from functools import partial

import pytest
from deforming import by_grid_sample, random_layer
from switching import assert_same_values, with_gradients
from torch_calls import device, ours, randn, torch  # noqa: F401


def layer(device, dtype=torch.float32):
    torch.manual_seed(0)
    shapes = (2, 8, 5, 6), (2, 18, 3, 4), (4, 8, 3, 3), (4,), (2, 9, 3, 4)
    return [randn(*shape, device=device, dtype=dtype) for shape in shapes]


def masked(function, **options):
    return lambda *tensors: function(*tensors[:4], mask=tensors[4], **options)


@pytest.mark.parametrize(("rank", "seed"), [(2, 0), (2, 1), (3, 0), (3, 1)])
def test_it_takes_torchvisions_positional_arguments(device, rank, seed):
    arrays, geometry = random_layer(seed, rank)
    *tensors, mask = [own if own is None else torch.tensor(own, device=device) for own in arrays]
    given = *tensors, *geometry.values(), mask
    assert_same_values(getattr(ours, f"deform_conv{rank}d")(*given), by_grid_sample(*given))


def test_the_result_follows_the_input_in_type_and_layout(device):
    x, *others = layer(device)
    x = x.bfloat16().contiguous(memory_format=torch.channels_last)
    with torch.autocast(device, torch.bfloat16):
        got = with_gradients(masked(ours.deform_conv2d), x, *others)
    assert [t.dtype for t in got] == [x.dtype] * 2 + [torch.float32] * 4
    assert all(t.is_contiguous(memory_format=torch.channels_last) for t in got[:2])
    for own, want in zip(
        got, with_gradients(masked(by_grid_sample), x.float(), *others), strict=True
    ):
        assert_same_values(own.float(), want, 2e-2)


def test_an_error_says_how_it_shows_channels_last_shapes():
    x, offset, w = torch.zeros(2, 5, 6, 4), torch.zeros(2, 5, 7, 2), torch.zeros(6, 4, 1, 1)
    with pytest.raises(ValueError, match=r"offset must have shape.*pass it with them last"):
        ours.deform_conv2d(x, offset, w, channels_last=True)


def test_channels_last_as_a_keyword(device):
    x, offset, w, bias, mask = layer(device)
    *images, last_mask = (t.movedim(1, -1) for t in (x, offset, mask))
    got = ours.deform_conv2d(*images, w, bias, mask=last_mask, channels_last=True)
    assert got.is_contiguous()
    assert_same_values(got.movedim(-1, 1), by_grid_sample(x, offset, w, bias, mask=mask))


def test_it_keeps_only_its_inputs(device):
    tensors = [t.requires_grad_() for t in layer(device)]
    y = masked(ours.deform_conv2d)(*tensors)
    assert [t.data_ptr() for t in y.grad_fn.saved_tensors] == [t.data_ptr() for t in tensors]


def test_tf32_follows_the_setting_for_matrix_products(emulator, monkeypatch):
    seen, run = [], partial(masked(ours.deform_conv2d), *layer("cpu"))
    monkeypatch.setattr("emulator._multiply", lambda step, arrays: seen.append(step.tf32))
    with emulator.active():
        run()
        matmul, before = torch.backends.cuda.matmul, torch.backends.cuda.matmul.fp32_precision
        matmul.fp32_precision = "tf32"
        try:
            run(), masked(ours.deform_conv2d, allow_tf32=False)(*layer("cpu"))
        finally:
            matmul.fp32_precision = before
    assert seen == [False, True, False]


def test_the_matrix_products_are_counted():
    with torch.utils.flop_counter.FlopCounterMode(display=False) as counter:
        with_gradients(masked(ours.deform_conv2d), *layer("cpu"))
    assert counter.get_total_flops() == 3 * 2 * (2 * 3 * 4) * (4 * 8 * 9)


def test_bad_arguments_are_named():
    x, offset, w, *_ = layer("cpu")
    with pytest.raises(ValueError, match="input must have a batch, channels and 3 spatial axes"):
        ours.deform_conv3d(x, offset, w)
    with pytest.raises(TypeError, match="offset must be a torch.Tensor"):
        ours.deform_conv2d(x, None, w)
    with pytest.raises(ValueError, match=r"offset must have shape \(2, G \* 18, 5, 6\)"):
        ours.deform_conv2d(x, offset, w, padding=1)
