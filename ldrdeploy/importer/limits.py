"""Limits on the size of a model. Each is checked before the work that it protects starts."""

import math
from collections.abc import Sequence

from ldrdeploy.core.errors import ModelError

MAX_MODEL_BYTES = 512 * 2**20
MAX_NODES = 20_000
MAX_INPUT_SIDE = 2048
MAX_TENSOR_VALUES = 2**27


def check_tensor(shape: Sequence[int]) -> None:
    if min(shape, default=1) < 1:
        raise ModelError(f"a tensor of shape {list(shape)} is empty. Is --size too small?")
    if math.prod(shape) > MAX_TENSOR_VALUES:
        raise ModelError(
            f"a tensor of shape {list(shape)} is past the limit of {MAX_TENSOR_VALUES:,} values."
        )
