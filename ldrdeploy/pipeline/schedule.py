"""Stages side by side: a target compiles as soon as its models are quantized.

    quantizer   | statistics | android, linux | ios ... | openvino |
    a target                                  | compile android ............ |
    the caller  | float model |                         | score ios |        | score android |

Threads do, since the long steps run in clang, ONNX Runtime and numpy.
"""

from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, as_completed
from contextlib import AbstractContextManager

from ldrdeploy.core.cache import Cache
from ldrdeploy.data import Dataset
from ldrdeploy.pipeline.stages import Compiler, Plan, Quantizer, model_names, write_int8_onnx
from ldrdeploy.pipeline.staging import Draft
from ldrdeploy.pipeline.subjects import ONNX
from ldrdeploy.records.manifest import Variant

Variants = dict[str, Variant]


class Build(AbstractContextManager["Build"]):
    """Quantizes and compiles `plan` in the background, from the moment that it is made.

    Its `warnings` say so if the calibration frames are unlike `others`.
    """

    def __init__(
        self, draft: Draft, plan: Plan, quantizer: Quantizer, others: Dataset | None, cache: Cache
    ) -> None:
        self._draft, self._plan = draft, plan
        self._pools = quantizing, compiling = ThreadPoolExecutor(1), ThreadPoolExecutor(len(plan))
        self._models = {
            constraints: quantizing.submit(quantizer.variant, name, constraints)
            for constraints, name in model_names(plan).items()
        }
        compiler = Compiler(draft.manifest.packaging, cache, draft.manifest.resize)
        self._jobs: dict[Future[None], str] = {
            compiling.submit(self._compile, compiler, target): target for target in plan
        }
        self._jobs[quantizing.submit(self._export)] = ONNX
        self.warnings = quantizing.submit(quantizer.warnings, others)

    def __exit__(self, *_: object) -> None:
        """After a failure, nothing waits for the steps that are left."""
        for pool in self._pools:
            pool.shutdown(wait=False, cancel_futures=True)

    def as_finished(self) -> Iterator[tuple[str, Iterable[str]]]:
        """Each folder of the release, with the names of its variants."""
        for job in as_completed(self._jobs):
            job.result()
            yield self._jobs[job], self._plan.get(self._jobs[job], ())

    def variants(self, targets: Iterable[str]) -> dict[str, Variants]:
        return {
            target: {name: self._models[form].result() for name, form in self._plan[target].items()}
            for target in targets
        }

    def _compile(self, compiler: Compiler, target: str) -> None:
        compiler.compile_into(self._draft, target, self.variants([target])[target])

    def _export(self) -> None:
        write_int8_onnx(self._draft, self.variants(self._plan))
