"""The shape of MobileNetV2, for the recipe and for benchmarks, which have no PyTorch."""

STAGES = (
    (1, 16, 1, 1),
    (6, 24, 2, 2),
    (6, 32, 3, 2),
    (6, 64, 4, 2),
    (6, 96, 3, 1),
    (6, 160, 3, 2),
    (6, 320, 1, 1),
)
"""For each stage: the expansion factor, output channels, number of blocks, and first stride."""


def rounded(channels: float) -> int:
    """MobileNet's rule: the nearest multiple of 8 that loses at most a tenth."""
    nearest = max(8, int(channels + 4) // 8 * 8)
    return nearest + 8 if nearest < 0.9 * channels else nearest
