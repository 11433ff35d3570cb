#!/usr/bin/env python3
"""Trains a small model to straighten shapes: a spatial transformer, an encoder and a decoder.

    python examples/train_autoencoder.py [--stock] [--deterministic]
    torchrun --nproc-per-node 2 examples/train_autoencoder.py

The model is plain PyTorch, and one line turns the switch on. It draws its own data.
It uses a GPU if each process can have one.
"""

import argparse
import hashlib
import math
import os
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))  # for a checkout with no install

try:
    import cudnn_ops.torch
except ImportError as error:
    sys.exit(str(error))  # it names the extra

import torch
import torch.distributed as dist

# If first imported later, it keeps the process group alive, whose threads can then abort the exit.
import torch.distributed.nn
import torch.nn.functional as F
from torch import Tensor, nn

SIDE = 32


class Straightener(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.features = nn.Sequential(nn.Conv2d(1, 8, 3, padding=1), nn.SiLU())
        self.locate = nn.Sequential(
            nn.Conv2d(8, 8, 4, stride=4), nn.SiLU(), nn.Flatten(), nn.Linear(SIDE**2 // 2, 6)
        )
        self.encode = nn.Sequential(nn.Conv2d(8, 16, 4, stride=4), nn.SiLU())
        self.decode = nn.Sequential(
            nn.ConvTranspose2d(16, 8, 4, stride=2, padding=1),
            nn.SiLU(),
            nn.Upsample(scale_factor=2, mode="bicubic"),
            nn.Conv2d(8, 1, 3, padding=1),
        )
        self.register_buffer("zoom", 0.9 * torch.eye(2, 3))

    def forward(self, images: Tensor) -> Tensor:
        features = self.features(images)
        theta = self.zoom + 0.1 * self.locate(features).view(-1, 2, 3)
        grid = F.affine_grid(theta, features.shape, align_corners=False)
        return self.decode(self.encode(F.grid_sample(features, grid, align_corners=False)))


def draw(count: int, generator: torch.Generator) -> tuple[Tensor, Tensor]:
    """Ellipses that are turned and shifted, and the same ones upright in the middle."""
    width, height, turn, dx, dy = torch.rand(5, count, 1, 1, 1, generator=generator)
    x = torch.linspace(-1, 1, SIDE)
    y, angle = x[:, None], (turn - 0.5) * math.pi / 3

    def ellipse(u: Tensor, v: Tensor) -> Tensor:
        return torch.sigmoid(8 - 8 * torch.hypot(u / (0.2 + 0.2 * width), v / (0.5 + 0.2 * height)))

    u, v = x - 0.4 * (dx - 0.5), y - 0.4 * (dy - 0.5)
    moved = ellipse(u * angle.cos() + v * angle.sin(), v * angle.cos() - u * angle.sin())
    return moved, ellipse(x, y)


def train(device: torch.device, steps: int, batch: int) -> tuple[nn.Module, list[float]]:
    """Gives the model, and each step's loss. Processes share each batch evenly."""
    torch.manual_seed(0)
    model = Straightener().to(device)
    rank, processes = (dist.get_rank(), dist.get_world_size()) if dist.is_initialized() else (0, 1)
    shared = nn.parallel.DistributedDataParallel(model) if dist.is_initialized() else model
    optimizer = torch.optim.Adam(model.parameters(), lr=3e-3)
    generator, losses = torch.Generator().manual_seed(1), []
    for _ in range(steps):
        images, targets = (t[rank::processes].to(device) for t in draw(batch, generator))
        loss = F.mse_loss(shared(images), targets)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        mean = loss.detach() / processes
        if dist.is_initialized():
            dist.all_reduce(mean)
        losses.append(mean.item())
    return model, losses


def fingerprint(model: nn.Module) -> str:
    weights = nn.utils.parameters_to_vector(model.parameters()).detach().cpu()
    return hashlib.sha256(weights.numpy().tobytes()).hexdigest()[:16]


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--stock", action="store_true", help="leave the switch off")
    parser.add_argument("--deterministic", action="store_true")
    parser.add_argument("--cpu", action="store_true", help="even if there is a GPU")
    parser.add_argument("--steps", type=int, default=100)
    parser.add_argument("--batch", type=int, default=16, help="over all processes")
    options = parser.parse_args()
    rank, local_rank = (int(os.environ.get(name, 0)) for name in ("RANK", "LOCAL_RANK"))
    processes = int(os.environ.get("WORLD_SIZE", 1))
    if options.steps < 1 or options.batch < 1 or options.batch % processes:
        parser.error(f"--steps must be positive, and --batch a positive multiple of {processes}")

    if options.deterministic:
        os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")  # for PyTorch's own layers
        torch.use_deterministic_algorithms(True)
    device = torch.device("cpu")
    if not options.cpu and torch.cuda.device_count() >= int(os.environ.get("LOCAL_WORLD_SIZE", 1)):
        device = torch.device("cuda", local_rank)
        torch.cuda.set_device(device)
    if dist.is_torchelastic_launched():
        dist.init_process_group("nccl" if device.type == "cuda" else "gloo")

    if not options.stock:
        cudnn_ops.torch.enable()
    model, losses = train(device, options.steps, options.batch)
    shown = sorted({*range(0, options.steps, 10), options.steps - 1}) if rank == 0 else []
    lines = [f"step {step + 1:4}  loss {losses[step]:.6f}" for step in shown]
    lines += [cudnn_ops.torch.report()] if rank == 0 else []
    lines.append(f"process {rank} on {device}: weights {fingerprint(model)}")
    sys.stdout.write("\n".join(lines) + "\n")  # in one piece, since processes share the output
    if dist.is_initialized():
        dist.destroy_process_group()


if __name__ == "__main__":
    main()
