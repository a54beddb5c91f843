"""Muon for the pointwise convolutions, and AdamW for the rest.

Muon (Jordan et al.) replaces a matrix's momentum by the nearest orthogonal matrix. PyTorch's own
takes neither convolutions nor a rate on the device, which a captured CUDA graph needs.
"""

import torch
from torch import Tensor

from calibration.network import LDRNet

_RATE, _HEAD_RATE, _DECAY, _MOMENTUM = 3e-3, 2e-4, 0.05, 0.95
_NEWTON_SCHULZ = (3.4445, -4.7750, 2.0315)


class Optimizer:
    def __init__(self, network: LDRNet, device: torch.device) -> None:
        self._parameters = list(network.parameters())
        self._pointwise = [p for p in self._parameters if p.shape[2:] == (1, 1)]
        self._rate, self._head_rate = torch.zeros((), device=device), torch.zeros((), device=device)
        body = [p for name, p in network.named_parameters() if not name.startswith("heads")]
        groups = [
            {"params": [p for p in body if p.shape[2:] == (3, 3)], "weight_decay": _DECAY},
            {"params": [p for p in body if p.ndim == 1]},
            {"params": list(network.heads.parameters()), "lr": self._head_rate},
        ]
        self._adam = torch.optim.AdamW(
            groups,
            self._rate,
            (0.9, 0.98),
            weight_decay=0,
            fused=True,
            capturable=device.type == "cuda",
        )
        # Zeros around a matrix stay zeros, so all can be orthogonalized as one padded batch.
        sides = torch.tensor([sorted(p.shape[:2]) for p in self._pointwise])
        self._gradients = torch.zeros(len(sides), *sides.amax(0).tolist(), device=device)
        self._momentum = torch.zeros_like(self._gradients)
        self._gains = (0.2 * sides[:, 1, None, None].sqrt()).to(device)

    def set_rate(self, share: float) -> None:
        """Set the learning rates to a share of their peak."""
        self._rate.fill_(share * _RATE)
        self._head_rate.fill_(share * _HEAD_RATE)

    @torch.no_grad()
    def step(self) -> None:
        torch.nn.utils.clip_grad_norm_(self._parameters, 2.0)
        self._adam.step()
        for window, weight in zip(self._windows(self._gradients), self._pointwise, strict=True):
            window.copy_(weight.grad)
        self._momentum.lerp_(self._gradients, 1 - _MOMENTUM)
        updates = _orthogonalized(self._gradients.lerp(self._momentum, _MOMENTUM))
        updates = updates * (self._gains * self._rate)
        kept = 1 - _DECAY * self._rate
        for window, weight in zip(self._windows(updates), self._pointwise, strict=True):
            weight.mul_(kept).sub_(window)

    def _windows(self, padded: Tensor) -> list[Tensor]:
        """Each weight's part of the batch, in the weight's shape."""
        shapes = [weight.shape[:2] for weight in self._pointwise]
        return [
            (matrix if rows <= columns else matrix.T)[:rows, :columns, None, None]
            for matrix, (rows, columns) in zip(padded, shapes, strict=True)
        ]


def _orthogonalized(matrices: Tensor) -> Tensor:
    matrices = matrices / (matrices.norm(dim=(1, 2), keepdim=True) + 1e-12)
    if matrices.is_cuda:
        matrices = matrices.bfloat16()
    linear, cubic, quintic = _NEWTON_SCHULZ
    for _ in range(5):
        gram = matrices @ matrices.mT
        polynomial = torch.baddbmm(gram, gram, gram, beta=cubic, alpha=quintic)
        matrices = torch.baddbmm(matrices, polynomial, matrices, beta=linear)
    return matrices.float()
