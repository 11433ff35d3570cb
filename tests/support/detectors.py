"""Small `transformers` models with deformable attention, built from configs with random weights."""

from typing import NamedTuple

import torch
import transformers as T

STAGES = {"hidden_sizes": [8, 16, 24, 32], "depths": [1, 1, 1, 1]}
LAYERS = {"encoder_layers": 1, "decoder_layers": 2, "encoder_ffn_dim": 16, "decoder_ffn_dim": 16}
DETR = LAYERS | {"d_model": 32, "encoder_attention_heads": 2, "decoder_attention_heads": 2}
REAL_TIME = DETR | {
    "encoder_hidden_dim": 32,
    "encoder_in_channels": [16, 24, 32],
    "decoder_in_channels": [32] * 3,
    "num_denoising": 0,
}
SEGMENTER = {
    "hidden_dim": 32,
    "encoder_layers": 2,
    "decoder_layers": 2,
    "num_attention_heads": 2,
    "encoder_feedforward_dim": 16,
    "dim_feedforward": 16,
}
TEXT = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "vocab_size": 1100}


def resnet(first_stage, kind=T.ResNetConfig):
    return kind(embedding_size=8, out_indices=list(range(first_stage, 5)), **STAGES)


def hgnet():
    return T.HGNetV2Config(
        stem_channels=[3, 8, 8],
        stage_in_channels=[8, 8, 16, 24],
        stage_mid_channels=[8] * 4,
        stage_out_channels=STAGES["hidden_sizes"],
        stage_num_blocks=[1] * 4,
        stage_numb_of_layers=[1] * 4,
        out_indices=[2, 3, 4],
        **STAGES,
    )


class Detector(NamedTuple):
    prefix: str  # of its classes
    layers: int  # with deformable attention
    options: dict
    tokens: dict | None = None

    def build(self, **changes):
        """Its sampling offsets start as constants, so they are made random."""
        torch.manual_seed(0)
        config = getattr(T, f"{self.prefix}Config")(num_queries=10, **self.options | changes)
        model = getattr(T, f"{self.prefix}Model")(config)
        for name, parameter in model.named_parameters():
            if "sampling_offsets" in name or "attention_weights" in name:
                parameter.data += 0.1 * torch.randn_like(parameter)
        return model.eval()

    def inputs(self, device, dtype):
        images = torch.randn(2, 3, 64, 96, generator=torch.Generator().manual_seed(0))
        tokens = {k: torch.tensor([v] * 2, device=device) for k, v in (self.tokens or {}).items()}
        return {"pixel_values": images.to(device, dtype), **tokens}


DETECTORS = {
    "Deformable DETR": Detector("DeformableDetr", 3, DETR | {"backbone_config": resnet(2)}),
    "Mask2Former": Detector(
        "Mask2Former",
        2,
        SEGMENTER | {"backbone_config": resnet(1), "feature_size": 32, "mask_feature_size": 32},
    ),
    "OneFormer": Detector(
        "OneFormer",
        2,
        SEGMENTER
        | {"backbone_config": resnet(1), "conv_dim": 32, "mask_dim": 32, "task_seq_len": 3},
        {"task_inputs": [1, 2, 3]},
    ),
    "Grounding DINO": Detector(
        "GroundingDino",
        3,
        DETR | {"backbone_config": resnet(2), "text_config": TEXT | {"intermediate_size": 16}},
        {"input_ids": [101, 5, 1012, 102]},
    ),
    "RT-DETR": Detector(
        "RTDetr", 2, REAL_TIME | {"backbone_config": resnet(2, T.RTDetrResNetConfig)}
    ),
    "RT-DETRv2": Detector(
        "RTDetrV2", 2, REAL_TIME | {"backbone_config": resnet(2, T.RTDetrResNetConfig)}
    ),
    "D-FINE": Detector(
        "DFine", 2, REAL_TIME | {"backbone_config": hgnet(), "decoder_n_points": [3, 6, 3]}
    ),
}
