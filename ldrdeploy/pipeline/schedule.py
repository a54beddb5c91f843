"""Stages side by side: a target compiles as soon as its models are quantized.

    quantizer   | statistics | android, linux | ios ...  | openvino |
    a target                                  | compile android ............ |
    the caller  | float model |                          | score ios | score android |

Threads do, since the long steps run in LLVM, ONNX Runtime and numpy.
"""

from collections.abc import Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager

from ldrdeploy.pipeline.cache import Cache
from ldrdeploy.pipeline.manifest import Variant
from ldrdeploy.pipeline.stages import Compiler, Plan, Quantizer
from ldrdeploy.pipeline.staging import Draft
from ldrdeploy.quantize import Constraints

Variants = dict[str, Variant]


@contextmanager
def workers(count: int) -> Iterator[ThreadPoolExecutor]:
    """The block waits for its results. After a failure, nothing waits for the rest."""
    pool = ThreadPoolExecutor(count)
    try:
        yield pool
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def start_quantizing(
    pool: ThreadPoolExecutor, quantizer: Quantizer, plan: Plan
) -> dict[str, dict[str, Future[Variant]]]:
    """Targets with equal constraints share one model, which is named after the first."""
    started: dict[Constraints, Future[Variant]] = {}
    for target, variants in plan.items():
        for name, constraints in variants.items():
            if constraints not in started:
                started[constraints] = pool.submit(
                    quantizer.variant, f"{target}-{name}", constraints
                )
    return {
        target: {name: started[constraints] for name, constraints in variants.items()}
        for target, variants in plan.items()
    }


def start_compiling(
    pool: ThreadPoolExecutor,
    draft: Draft,
    pending: Mapping[str, Mapping[str, Future[Variant]]],
    cache: Cache,
) -> dict[str, Future[Variants]]:
    compiler = Compiler(draft.manifest.packaging, cache)

    def build(target: str) -> Variants:
        variants = {name: future.result() for name, future in pending[target].items()}
        compiler.compile_into(draft, target, variants)
        return variants

    return {target: pool.submit(build, target) for target in pending}
