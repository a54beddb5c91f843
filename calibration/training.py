"""The training loop. It runs for a given time, and fits its schedule to that."""

import os
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader

from calibration.loss import regressions, total_loss
from calibration.network import LDRNet, outputs
from calibration.optimizer import Optimizer
from calibration.scaffold import Scaffold
from calibration.views import Views

# Each schedule is a pair: fractions of the training time, and the values at those times. Values in
# between are interpolated linearly.
_RATE = ((0, 0.005, 0.14, 0.15, 0.58, 1), (0.02, 1, 1, 0.65, 0.4, 0))
_SCAFFOLD = ((0.1, 0.6), (1, 0))
_SCALES = {0: 4 / 7, 0.22: 5 / 7, 0.56: 1}
"""Progressive resizing: from each fraction of the time on, views have this share of the full size.
"""
_SETTLING = 0.15
"""The fraction of the training time after which batch norm is frozen, as in the exported model.

A batch's own statistics shift every corner a little, which would limit the precision.
"""
_SMALLEST_PART = 12
"""The fewest frames in one core's part of a batch. Batch norm takes statistics from each part."""
_REPORTS = 40


@dataclass(frozen=True)
class Schedule:
    size: tuple[int, int]
    minutes: float
    rate: float = 1
    """A factor on the learning rates."""
    fresh: bool = True
    """Whether the network has not been trained on documents yet. Only then do views start small."""

    def size_at(self, done: float) -> list[int]:
        """Small views are a multiple of the backbone's stride, as the usual inputs are."""
        scale = max(scale for start, scale in _SCALES.items() if done >= start)
        if scale == 1 or not self.fresh:
            return list(self.size)
        return [32 * max(1, round(side * scale / 32)) for side in self.size]


def train(network: LDRNet, views: Views, schedule: Schedule, report: Callable[[str], None]) -> None:
    """Train in place, calling `report` with a line of progress now and then."""
    trainer = _Trainer(network)
    views.size[:] = schedule.size_at(0)
    workers = max(1, (os.cpu_count() or 1) // 2)
    start, seen, reports, measures = time.monotonic(), 0, 0, []
    for batch in DataLoader(views, batch_size=None, num_workers=workers, prefetch_factor=8):
        done = min(1, (time.monotonic() - start) / (60 * schedule.minutes))
        views.size[:] = schedule.size_at(done)
        if done >= _SETTLING and network.training:
            network.eval()
        measures.append(trainer.learn(batch, done, schedule.rate * float(np.interp(done, *_RATE))))
        seen += views.batch
        if done * _REPORTS >= reports + 1:
            loss, error, in_order = torch.stack(measures).mean(0).tolist()
            report(
                f"{done:4.0%}  {seen:,} views  "
                f"loss {loss:.4f}  corner error {error:.2%}  in order {in_order:.1%}"
            )
            reports, measures = int(done * _REPORTS), []
        if done == 1:
            return


class _Trainer:
    """Runs training steps.

    On a CPU each core takes a part of the batch, because the layers are too small to be split
    across cores.
    """

    def __init__(self, network: LDRNet) -> None:
        on_gpu = torch.cuda.is_available()
        self._device = torch.device("cuda" if on_gpu else "cpu")
        self._network = network.to(self._device, memory_format=torch.channels_last)
        self._scaffold = Scaffold(network.design.width).to(self._device)
        self._optimizer = Optimizer(network, self._scaffold)
        # Where a CPU has to emulate bfloat16, it is slower than float32.
        self._halved = on_gpu or torch.cpu._is_avx512_bf16_supported()
        self._cores = 1 if on_gpu else os.cpu_count() or 1
        self._pool = ThreadPoolExecutor(self._cores)
        torch.set_num_threads(1)

    def learn(self, batch: Sequence[Tensor], done: float, rate: float) -> Tensor:
        """Take one step.

        Returns the loss, the corner error, and the share with the right corner order.
        """
        parts = max(1, min(self._cores, len(batch[0]) // _SMALLEST_PART))
        columns = (column.to(self._device).tensor_split(parts) for column in batch)
        gradients, measures = zip(
            *self._pool.map(partial(self._differentiate, done), *columns), strict=True
        )
        means = [sum(shares) / parts for shares in zip(*gradients, strict=True)]
        self._optimizer.step(means, rate)
        return torch.stack(measures).mean(0)

    def _differentiate(
        self, done: float, rgb: Tensor, corners: Tensor, classes: Tensor
    ) -> tuple[Sequence[Tensor], Tensor]:
        with torch.autocast(self._device.type, torch.bfloat16, self._halved, cache_enabled=False):
            maps = self._network.maps(rgb.permute(0, 3, 1, 2) / 255)
            heads = self._network.answer(maps)
        loss = objective = total_loss(heads, corners, classes)
        if weight := np.interp(done, *_SCAFFOLD):
            objective = loss + weight * self._scaffold.loss(maps, corners, classes)
        gradients = torch.autograd.grad(
            objective, self._optimizer.parameters, materialize_grads=True
        )
        found = outputs(heads)["corners"].detach().unflatten(1, (4, 2))
        return gradients, torch.stack([loss.detach(), *_quality(found, corners, classes > 0)])


def _quality(found: Tensor, corners: Tensor, present: Tensor) -> tuple[Tensor, Tensor]:
    """The corner error under the best rotation of the order, and the share that needs none."""
    share = present / present.sum().clamp(min=1)
    errors, turns = regressions(found, corners).min(0)
    return (errors * share).sum(), ((turns == 0) * share).sum()
