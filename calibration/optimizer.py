"""Muon for the pointwise convolutions, and AdamW for the rest."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from calibration.network import LDRNet

_RATE, _HEAD_RATE, _DECAY = 3e-3, 8e-5, 0.03


class Optimizer:
    def __init__(self, network: LDRNet, scaffold: nn.Module) -> None:
        self.parameters = [*network.parameters(), *scaffold.parameters()]
        body = [p for name, p in network.named_parameters() if not name.startswith("heads")]
        # Muon takes matrices only. These share their memory with the filters.
        self._matrices = {p: p.detach().flatten(1) for p in body if p.shape[2:] == (1, 1)}
        groups = [
            {"params": [p for p in body if p.shape[2:] == (3, 3)], "weight_decay": _DECAY},
            {"params": [*(p for p in body if p.ndim == 1), *scaffold.parameters()]},
            {"params": list(network.heads.parameters()), "lr": _HEAD_RATE},
        ]
        self._parts = (
            torch.optim.AdamW(groups, _RATE, (0.9, 0.98), weight_decay=0, foreach=True),
            torch.optim.Muon(
                list(self._matrices.values()), _RATE, _DECAY, adjust_lr_fn="match_rms_adamw"
            ),
        )
        self._peaks = [(group, group["lr"]) for part in self._parts for group in part.param_groups]

    def step(self, gradients: Sequence[Tensor], rate: float) -> None:
        """Update `parameters` from their gradients, at `rate` times the peak learning rates."""
        for parameter, gradient in zip(self.parameters, gradients, strict=True):
            parameter.grad = gradient
        torch.nn.utils.clip_grad_norm_(self.parameters, 2.0, foreach=True)
        for group, peak in self._peaks:
            group["lr"] = rate * peak
        for weight, matrix in self._matrices.items():
            assert weight.grad is not None
            matrix.grad = weight.grad.flatten(1)
        for part in self._parts:
            part.step()
