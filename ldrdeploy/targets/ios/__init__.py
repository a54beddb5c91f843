"""The `ios` target: a Swift package around one Core ML model per variant.

coremltools takes seconds to import, so only the functions that need it import it.
"""

import platform
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from ldrdeploy.core.constraints import Constraints
from ldrdeploy.core.outputs import Runner
from ldrdeploy.core.packaging import Packaging
from ldrdeploy.graph import Graph, ops
from ldrdeploy.targets.contract import NO_AIDS, BuildAids, Description, Script
from ldrdeploy.targets.ios import profiles

DESCRIPTION = Description(
    engine="Core ML",
    platforms={"ios": ("aarch64",), "macos": ("aarch64", "x86_64")},
    packages=("coremltools",),
    compute_units=("CPU_AND_NE", "ALL", "CPU_AND_GPU", "CPU_ONLY"),
    speed_rank=3,
    build_seconds=5,
)

_IOS_WITH_CPU_AND_NE = 16
_LARGEST_HALF = float(np.finfo(np.float16).max)


def variants(packaging: Packaging) -> Mapping[str, Constraints]:
    shipped = profiles.shipped(packaging.min_ios)
    return {name: profiles.VARIANTS[name].constraints for name in shipped}


def unsupported(graph: Graph) -> list[str]:
    faults = []
    for node in graph.nodes:
        match node.op:
            case ops.Conv(weight=weight, bias=bias):
                largest = max(np.abs(weight).max(), np.abs(bias).max())
            case ops.Constant(value=value):
                largest = np.abs(value).max()
            case _:
                continue
        if largest > _LARGEST_HALF:
            faults.append(
                f"Node {node.name} holds the number {largest:.3g}, but ios computes in float16, "
                f"which ends at {_LARGEST_HALF:.0f}."
            )
    return faults


def build(
    graphs: Mapping[str, Graph],
    packaging: Packaging,
    folder: Path,
    resize: str = "bilinear",
    aids: BuildAids = NO_AIDS,
) -> None:
    from ldrdeploy.targets.ios import lowering, mlpackage, swift

    packages = {name: package_path(folder, packaging, name) for name in variants(packaging)}
    for variant, package in packages.items():
        model = lowering.lower(graphs[variant], profiles.VARIANTS[variant].needs_ios)
        model.version = packaging.version
        mlpackage.save(model, package)
    swift.write_package(graphs["int8"], packages, packaging, folder, resize)


def load(
    folder: Path,
    packaging: Packaging,
    variant: str,
    compute_units: str = DESCRIPTION.compute_units[0],
) -> Runner:
    """Core ML itself where this host's can run the variant, and otherwise its simulation."""
    from ldrdeploy.targets.ios.runner import SimulatedRunner

    package, macos = package_path(folder, packaging, variant), platform.mac_ver()[0].split(".")[0]
    needs_ios = max(profiles.VARIANTS[variant].needs_ios, _IOS_WITH_CPU_AND_NE)
    if macos and int(macos) >= profiles.macos_like(needs_ios):
        from ldrdeploy.targets.ios import runtime

        return runtime.Runner(package, compute_units=compute_units)
    return SimulatedRunner(package)


def launch(folder: Path, packaging: Packaging, variant: str, abi: str) -> Script:
    return Script(
        Path(__file__).with_name("runtime.py"), (package_path(folder, packaging, variant),)
    )


def inspect(folder: Path, packaging: Packaging) -> list[str]:
    from ldrdeploy.targets.ios import inspection

    faults = [] if (folder / "Package.swift").is_file() else ["Package.swift is missing."]
    for variant in variants(packaging):
        package = package_path(folder, packaging, variant)
        faults += [f"{package.name} {fault}." for fault in inspection.faults(package, variant)]
    return faults


def package_path(folder: Path, packaging: Packaging, variant: str) -> Path:
    stem = packaging.name if variant == "int8" else f"{packaging.name}-{variant}"
    return folder / "Sources" / packaging.name / "Models" / f"{stem}.mlpackage"
