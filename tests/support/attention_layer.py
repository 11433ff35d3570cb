"""A deformable attention layer as detection libraries write it. Tests copy it into modules."""

from torch import nn

IS_PLANAR = IS_MERGED = CORNERS = False
SHAPES, HEADS, POINTS = [(3, 4), (2, 1)], 2, 3


def core(value, value_spatial_shapes, sampling_locations, attention_weights):
    planes = value if IS_PLANAR else value.permute(0, 2, 3, 1)
    if IS_MERGED:
        sampling_locations = sampling_locations.unflatten(3, (len(value_spatial_shapes), -1))
    grids = (2 * sampling_locations - 1).transpose(1, 2).flatten(0, 1)
    weights = attention_weights.reshape(sampling_locations.shape[:-1]).transpose(1, 2).flatten(0, 1)
    total, start = 0, 0
    for level, (height, width) in enumerate(value_spatial_shapes):
        image = (
            planes[..., start : start + height * width].flatten(0, 1).unflatten(2, (height, width))
        )
        samples = nn.functional.grid_sample(image, grids[:, :, level], align_corners=CORNERS)
        total, start = (
            total + (samples * weights[:, None, :, level]).sum(-1),
            start + height * width,
        )
    return total.unflatten(0, planes.shape[:2]).flatten(1, 2).transpose(1, 2).contiguous()


class Layer(nn.Module):
    def __init__(self):
        super().__init__()
        self.sampling_offsets = nn.Linear(8, HEADS * len(SHAPES) * POINTS * 2)

    def forward(self, x):
        axes = (HEADS, -1, 2) if IS_MERGED else (HEADS, len(SHAPES), -1, 2)
        locations, value = (
            self.sampling_offsets(x).unflatten(2, axes) + 0.5,
            x.unflatten(2, (HEADS, -1)),
        )
        weights = locations.sum(-1).flatten(3).softmax(-1)
        return core(value.permute(0, 2, 3, 1) if IS_PLANAR else value, SHAPES, locations, weights)
