"""Other people's models, with random weights and inputs. Nothing is downloaded."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from cudnn_ops.torch import resize_cross_entropy

Forward = Callable[[Any], Tensor]  # from the module to its loss, or in inference to its result


class Edit(NamedTuple):
    """For a model that is changed to call this library."""

    before: Forward
    after: Forward


Built = tuple[nn.Module, Forward | Edit]

NO_SLOWER = 1 / 1.02


class Model(NamedTuple):
    name: str
    build: Callable[[], Built]  # on the default device
    is_trained: bool = False
    wall: float = NO_SLOWER  # the least speed-ups
    gpu: float | None = None
    memory: float | None = None  # the least factor by which its peak falls
    is_deterministic: bool = False
    is_autocast: bool = True


def _images(*shape: int) -> Tensor:
    return torch.rand(shape)


def _labels(images: Tensor, classes: int) -> Tensor:
    return torch.randint(classes, images[:, 0].shape)


def _cross_entropy(logits: Tensor, labels: Tensor) -> Tensor:
    """PyTorch's own mean of it is not deterministic."""
    return F.cross_entropy(logits, labels, reduction="none").mean()


def _segmenting(module: nn.Module, images: Tensor, classes: int) -> Built:
    labels = _labels(images, classes)
    return module, lambda module: _cross_entropy(module(images), labels)


def _resnet(first_stage: int) -> Any:
    from transformers import ResNetConfig

    return ResNetConfig(out_features=[f"stage{stage}" for stage in range(first_stage, 5)])


def _boxes(images: Tensor) -> list[dict[str, Tensor]]:
    return [
        {"class_labels": torch.randint(80, (8,)), "boxes": 0.2 + 0.3 * torch.rand(8, 4)}
        for _ in images
    ]


def deformable_detr() -> Built:
    from transformers import DeformableDetrConfig, DeformableDetrForObjectDetection

    config = DeformableDetrConfig(backbone_config=_resnet(2), num_labels=80)
    images = _images(2, 3, 800, 1088)
    labels = _boxes(images)
    return DeformableDetrForObjectDetection(config), lambda m: m(images, labels=labels).loss


def rt_detr() -> Built:
    from transformers import RTDetrConfig, RTDetrForObjectDetection

    images = _images(8, 3, 640, 640)
    labels = _boxes(images)
    module = RTDetrForObjectDetection(RTDetrConfig(num_labels=80))
    return module, lambda module: module(images, labels=labels).loss


def mask2former() -> Built:
    from transformers import Mask2FormerConfig, Mask2FormerForUniversalSegmentation

    config = Mask2FormerConfig(backbone_config=_resnet(1), num_labels=80)
    images = _images(2, 3, 1024, 1024)
    labels = {
        "mask_labels": [torch.rand(8, *image.shape[1:]).round() for image in images],
        "class_labels": [torch.randint(80, (8,)) for _ in images],
    }
    return Mask2FormerForUniversalSegmentation(config), lambda m: m(images, **labels).loss.sum()


def deeplab() -> Built:
    from torchvision.models.segmentation import deeplabv3_resnet50

    images = _images(8, 3, 520, 520)
    labels = _labels(images, 21)
    module = deeplabv3_resnet50(weights_backbone=None, aux_loss=True)
    return module, lambda m: sum(_cross_entropy(logits, labels) for logits in m(images).values())


def segformer() -> Built:
    from transformers import SegformerConfig, SegformerForSemanticSegmentation

    b2 = {"depths": [3, 4, 6, 3], "hidden_sizes": [64, 128, 320, 512], "decoder_hidden_size": 768}
    images = _images(8, 3, 512, 512)
    labels = _labels(images, 150)

    def loss(module: nn.Module) -> Tensor:
        logits = F.interpolate(module(images).logits, labels.shape[1:], mode="bilinear")
        return _cross_entropy(logits, labels)

    return SegformerForSemanticSegmentation(SegformerConfig(**b2, num_labels=150)), loss


def segresnet() -> Built:
    from monai.networks.nets import SegResNet

    module = SegResNet(init_filters=16, in_channels=4, out_channels=3)
    return _segmenting(module, _images(1, 4, 224, 224, 144), 3)


def dynunet() -> Built:
    from monai.networks.nets import DynUNet

    module = DynUNet(3, 1, 4, [3] * 6, strides=[1, *[2] * 5], upsample_kernel_size=[2] * 5)
    return _segmenting(module, _images(2, 1, 128, 128, 128), 4)


def swin_unetr() -> Built:
    from monai.networks.nets import SwinUNETR

    return _segmenting(SwinUNETR(1, 14, feature_size=48), _images(1, 1, 96, 96, 96), 14)


def voxelmorph() -> Built:
    from monai.networks.nets import VoxelMorph

    moving, fixed = (_images(1, 1, 160, 192, 224) for _ in range(2))
    return VoxelMorph(), lambda module: F.mse_loss(module(moving, fixed)[0], fixed)


def raft() -> Built:
    from torchvision.models.optical_flow import raft_large

    first, second, flow = (_images(4, channels, 368, 496) for channels in (3, 3, 2))
    return raft_large(), lambda m: sum(F.l1_loss(own, flow) for own in m(first, second))


def depth_anything() -> Built:
    from transformers import DepthAnythingConfig, DepthAnythingForDepthEstimation

    images = _images(16, 3, 518, 518)
    module = DepthAnythingForDepthEstimation(DepthAnythingConfig())
    return module, lambda module: module(images).predicted_depth


def bigvgan() -> Built:
    from transformers.models.qwen2_5_omni import modeling_qwen2_5_omni as omni

    mel = _images(4, 80, 1000)
    module = omni.Qwen2_5OmniToken2WavBigVGANModel(omni.Qwen2_5OmniBigVGANConfig())
    return module, lambda module: module(mel)


def hifigan() -> Built:
    from transformers import SpeechT5HifiGan, SpeechT5HifiGanConfig

    mel = _images(8, 625, 80)
    return SpeechT5HifiGan(SpeechT5HifiGanConfig()), lambda module: module(mel)


def dac() -> Built:
    from transformers import DacConfig, DacModel

    latents = _images(4, 1024, 860)
    return DacModel(DacConfig()).decoder, lambda module: module(latents)


def sam_decoder() -> Built:
    from transformers import SamConfig, SamModel

    inputs = {"image_embeddings": torch.randn(1, 256, 64, 64)}
    inputs["input_points"] = 1024 * torch.rand(1, 64, 1, 2)
    module = SamModel(SamConfig(vision_config={"num_hidden_layers": 1}))  # which does not run
    return module, lambda module: module(**inputs).pred_masks


def video_decoder(name: str) -> Built:
    import diffusers

    latents = _images(1, 16, 3, 60, 90)
    return getattr(diffusers, name)(), lambda module: module.decode(latents).sample


def augmentations() -> Built:
    import kornia.augmentation as K

    images = _images(64, 3, 512, 512)
    with torch.device("cpu"):  # where it draws its random numbers
        module = nn.Sequential(
            K.RandomAffine(20, p=1), K.RandomPerspective(p=1), K.RandomResizedCrop((224, 224))
        )
    return module, lambda module: module(images)


def mednext(variant: str, kernel: int) -> Built:
    from monai.networks.nets.mednext import create_mednext

    module = create_mednext(variant, in_channels=1, out_channels=4, kernel_size=kernel)
    return _segmenting(module, _images(1, 1, 128, 128, 128), 4)


def registration() -> Built:
    from monai.losses import LocalNormalizedCrossCorrelationLoss
    from monai.networks.blocks import Warp

    moving, fixed = (_images(1, 1, 160, 192, 224) for _ in range(2))
    warp, loss = Warp(), LocalNormalizedCrossCorrelationLoss(kernel_size=9)
    module = nn.ParameterList([0.3 * torch.randn(1, 3, *fixed.shape[2:])])
    return module, lambda module: loss(warp(moving, module[0]), fixed)


def restormer() -> Built:
    from monai.networks.nets.restormer import Restormer

    images = _images(1, 3, 768, 768)
    return Restormer(num_blocks=(4, 6, 6, 8), heads=(1, 2, 4, 8)), lambda module: module(images)


def classifier(name: str, batch: int, order: torch.memory_format) -> Built:
    from torchvision.models import get_model

    images = _images(batch, 3, 224, 224).contiguous(memory_format=order)
    labels, module = torch.randint(1000, (batch,)), get_model(name).to(memory_format=order)
    return module, lambda m: _cross_entropy(m(images), labels) if m.training else m(images)


def upernet(is_fused: bool = False) -> Built:
    from transformers import ConvNextConfig, UperNetConfig, UperNetForSemanticSegmentation

    stages = [f"stage{stage}" for stage in range(1, 5)]
    backbone = ConvNextConfig(hidden_sizes=[96, 192, 384, 768], out_features=stages)
    config = UperNetConfig(backbone_config=backbone, auxiliary_in_channels=384, num_labels=150)
    images = _images(8, 3, 512, 512)
    labels = _labels(images, 150)

    def fused(module: Any) -> Tensor:
        features = module.backbone(images).feature_maps
        heads = module.decode_head, module.auxiliary_head
        main, auxiliary = (resize_cross_entropy(head(features), labels) for head in heads)
        return main + config.auxiliary_loss_weight * auxiliary

    edit = Edit(lambda module: module(images, labels=labels).loss, fused)
    return UperNetForSemanticSegmentation(config), edit if is_fused else edit.before


def small_segformer(is_fused: bool = False) -> Built:
    from transformers import SegformerConfig, SegformerForSemanticSegmentation

    images = _images(16, 3, 512, 512)
    labels = _labels(images, 150)
    module = SegformerForSemanticSegmentation(SegformerConfig(num_labels=150))
    edit = Edit(
        lambda module: module(images, labels=labels).loss,
        lambda module: resize_cross_entropy(module(images).logits, labels),
    )
    return module, edit if is_fused else edit.before


class Deformable(nn.Module):
    """A layer that finds its own offsets and mask, as in matting models."""

    def __init__(self, inputs: int, outputs: int, kernel: int) -> None:
        from torchvision.ops import DeformConv2d

        super().__init__()
        self.offset, self.mask = (
            nn.Conv2d(inputs, n * kernel**2, kernel, padding=kernel // 2) for n in (2, 1)
        )
        self.layer = DeformConv2d(inputs, outputs, kernel, padding=kernel // 2, bias=False)
        self.norm = nn.BatchNorm2d(outputs)

    def forward(self, x: Tensor) -> Tensor:
        return self.norm(self.layer(x, self.offset(x), 2 * self.mask(x).sigmoid())).relu()


def deformable_block() -> Built:
    branches = nn.ModuleList([Deformable(64, 256, kernel) for kernel in (1, 1, 3, 7)])
    module = nn.ModuleList([nn.Conv2d(64, 64, 3, padding=1), branches, nn.Conv2d(4 * 256, 64, 1)])
    features = torch.randn(2, 64, 256, 256)

    def loss(module: Any) -> Tensor:
        first, branches, last = module
        x = first(features)
        return F.mse_loss(last(torch.cat([branch(x) for branch in branches], 1)), features)

    return module, loss


FIRST, LAST = torch.contiguous_format, torch.channels_last
MODELS = (
    Model("MedNeXt-S k3, training, 128x128x128", partial(mednext, "S", 3), True, wall=6),
    Model("MedNeXt-B k5, training, 128x128x128", partial(mednext, "B", 5), True, wall=4.5),
    Model(
        "MONAI's Warp and LNCC loss, 160x192x224, float32",
        registration,
        True,
        wall=4,
        is_autocast=False,
    ),
    Model("Deformable layers k1 to k7, training, 2x256x256", deformable_block, True, wall=2.5),
    Model("Restormer, 768x768", restormer, wall=1.5),
    Model(
        "EfficientNet-B0, training, 128x224x224",
        partial(classifier, "efficientnet_b0", 128, FIRST),
        True,
        wall=1.25,
    ),
    Model("UperNet ConvNeXt-T, training, 8x512x512", upernet, True, wall=2.1),
    Model("SegFormer B0, training, 16x512x512", small_segformer, True, wall=1.25),
    Model(
        "UperNet with the fused loss, training, 8x512x512", partial(upernet, True), True, wall=2.5
    ),
    Model(
        "SegFormer B0 with the fused loss, training, 16x512x512",
        partial(small_segformer, True),
        True,
        gpu=2.2,
        memory=2,
    ),
    Model(
        "ConvNeXt-T, channels-last, training, 128x224x224",
        partial(classifier, "convnext_tiny", 128, LAST),
        True,
    ),
    Model("ResNet-50, one image", partial(classifier, "resnet50", 1, FIRST)),
    Model("MobileNetV2, one image", partial(classifier, "mobilenet_v2", 1, FIRST)),
    Model("Deformable DETR R50, training, 2x800x1088", deformable_detr, True, wall=1.2, gpu=2.2),
    Model("Mask2Former R50, training, 2x1024x1024", mask2former, True, wall=1.08, gpu=1.5),
    Model("DeepLabV3 R50, training, 8x520x520", deeplab, True, wall=1.28),
    Model("SegFormer B2, training, 8x512x512", segformer, True, gpu=1.22),
    Model("SegFormer B2, deterministic training", segformer, True, wall=4, is_deterministic=True),
    Model(
        "SegResNet, deterministic training, 224x224x144",
        segresnet,
        True,
        wall=2,
        is_deterministic=True,
    ),
    Model("BigVGAN of Qwen2.5-Omni, 4 x 10 s", bigvgan, wall=1.5),
    Model("VoxelMorph, training, 160x192x224", voxelmorph, True, wall=1.12),
    Model("Depth Anything small, 16x518x518", depth_anything, gpu=1.08),
    Model("RAFT large, training, 4x368x496", raft, True),
    Model("DynUNet, training, 2x128x128x128", dynunet, True),
    Model("SwinUNETR, training, 96x96x96", swin_unetr, True),
    Model("RT-DETR R50, training, 8x640x640", rt_detr, True),
    Model("HiFi-GAN, 8 x 10 s", hifigan),
    Model("DAC's decoder, 4 x 10 s", dac),
    Model("SAM's decoder, 64 prompts", sam_decoder),
    Model("Wan's video decoder, 9x480x720", partial(video_decoder, "AutoencoderKLWan")),
    Model("CogVideoX's video decoder, 9x480x720", partial(video_decoder, "AutoencoderKLCogVideoX")),
    Model("Kornia's augmentations, 64x512x512, float32", augmentations, is_autocast=False),
)
