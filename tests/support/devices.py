"""GPUs, from NVIDIA's published limits."""

from cudnn_ops._core.device import Device

KIB, MIB = 2**10, 2**20

T4 = Device(75, 40, 1024, 64 * KIB, 64 * KIB, 4 * MIB)
A100 = Device(80, 108, 2048, 164 * KIB, 163 * KIB, 40 * MIB)
RTX_4090 = Device(89, 128, 1536, 100 * KIB, 99 * KIB, 72 * MIB)
H100 = Device(90, 132, 2048, 228 * KIB, 227 * KIB, 50 * MIB)
B200 = Device(100, 148, 2048, 228 * KIB, 227 * KIB, 126 * MIB)
RTX_5090 = Device(120, 170, 1536, 100 * KIB, 99 * KIB, 96 * MIB)
DEVICES = {
    "T4": T4,
    "A100": A100,
    "RTX 4090": RTX_4090,
    "H100": H100,
    "B200": B200,
    "RTX 5090": RTX_5090,
}
