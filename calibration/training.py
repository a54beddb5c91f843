"""The training loop. It runs for a given time, and fits its schedule to that."""

import time
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from calibration.augment import augment
from calibration.loss import regression, total_loss
from calibration.network import LDRNet
from calibration.optimizer import Optimizer
from calibration.pool import Batch, Pool

_SETTLING = 0.93
"""From here on batch norm is frozen, as it is in the exported model. A batch's own statistics shift
every corner a little, which would otherwise limit the precision."""
_RATE = ((0, 0.02, _SETTLING, _SETTLING + 0.005, 1), (0.02, 1, 0.02, 0.02, 0))
_STRICTNESS = ((0, 0.25, 0.7), (1, 1, 0.25))
_REPORTS = 20


@dataclass(frozen=True)
class Plan:
    size: tuple[int, int]
    batch: int
    minutes: float
    rate: float = 1
    """A factor on the learning rates."""


def train(network: LDRNet, pool: Pool, plan: Plan, report: Callable[[str], None]) -> None:
    """Train in place, calling `report` with a line of progress twenty times."""
    trainer = _Trainer(network, pool, plan)
    step = trainer.prepare(settling=False)
    start, steps, reports, errors = time.monotonic(), 0, 0, []
    while (done := (time.monotonic() - start) / (60 * plan.minutes)) < 1:
        if done >= _SETTLING and network.training:
            step = trainer.prepare(settling=True)
        trainer.optimizer.set_rate(plan.rate * float(np.interp(done, *_RATE)))
        trainer.strictness.fill_(float(np.interp(done, *_STRICTNESS)))
        measures, steps = step(pool.draw(plan.batch)), steps + 1
        if steps % 8 == 1:  # Reading a result waits for the device, which keeps the clock honest.
            errors.append(measures.tolist())
        if errors and done * _REPORTS >= reports + 0.95:
            loss, error, upright = np.mean(errors, 0)
            report(
                f"{done:4.0%}  {steps * plan.batch:,} views of {pool.added:,} frames  "
                f"loss {loss:.4f}  corner error {error:.2%}  in order {upright:.1%}"
            )
            reports, errors = reports + 1, []
    network.eval()


class _Trainer:
    def __init__(self, network: LDRNet, pool: Pool, plan: Plan) -> None:
        self.network, self.pool, self.plan = network, pool, plan
        self.on_gpu = pool.device.type == "cuda"
        network.to(pool.device, memory_format=torch.channels_last)
        self.optimizer = Optimizer(network, pool.device)
        self.strictness = torch.ones((), device=pool.device)
        torch.backends.cudnn.benchmark = True
        self.augment = torch.compile(augment, disable=not self.on_gpu)

    def prepare(self, settling: bool) -> Callable[[Batch], Tensor]:
        """A function that learns from one batch, and returns what `_judge` measured."""
        self.network.train(not settling)
        # Compiling takes longer than it would save in the short time that settling has.
        judge = torch.compile(self._judge, disable=settling or not self.on_gpu)

        def step(batch: Batch) -> Tensor:
            frames, corners, classes = batch
            self.network.zero_grad()
            loss, measures = judge(*self.augment(frames, corners, self.plan.size), classes)
            loss.backward()
            self.optimizer.step()
            return measures

        return _captured(step, self.pool.draw(self.plan.batch)) if self.on_gpu else step

    def _judge(self, images: Tensor, corners: Tensor, classes: Tensor) -> tuple[Tensor, Tensor]:
        with torch.autocast(images.device.type, torch.bfloat16, self.on_gpu, cache_enabled=False):
            outputs = self.network(images.contiguous(memory_format=torch.channels_last))
        loss = total_loss(outputs, corners, classes, self.strictness)
        found, share = outputs[0].detach().unflatten(1, (4, 2)), (classes > 0).float()
        share = share / share.sum().clamp(min=1)
        nearest, own = regression(found, corners, 0), regression(found, corners, 1)
        upright = own <= nearest + 1e-6
        return loss, torch.stack([loss.detach(), (nearest * share).sum(), (upright * share).sum()])


def _captured(step: Callable[[Batch], Tensor], inputs: Batch) -> Callable[[Batch], Tensor]:
    """`step` as one CUDA graph. Launching its thousand small kernels takes longer than they run."""
    stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    torch.cuda.synchronize()
    with torch.cuda.stream(stream):
        for _ in range(3):
            step(inputs)
    with torch.cuda.graph(graph, stream=stream, capture_error_mode="thread_local"):
        result = step(inputs)

    def replay(batch: Batch) -> Tensor:
        for fixed, values in zip(inputs, batch, strict=True):
            fixed.copy_(values)
        graph.replay()
        return result

    return replay
