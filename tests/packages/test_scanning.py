"""The ARM libraries, under QEMU, refine and track to the same bits as this host's core."""

import numpy as np
import pytest

from benchmarks import scanning
from calibration.edges import misplaced
from ldrdeploy.codegen.isa import ARCHITECTURES
from ldrdeploy.codegen.library.camera import Format, Found, Frame, camera_planes
from ldrdeploy.codegen.library.core import load_core, new_tracker
from ldrdeploy.devices import qemu
from ldrdeploy.targets import android, libraries

CASES = [
    pytest.param(abi, isa, id=isa.name)
    for abi, architecture in ARCHITECTURES.items()
    for isa in architecture.instruction_sets
    if isa.name in ("neon", "armv7")
]


@pytest.mark.parametrize(("abi", "isa"), CASES)
def test_the_results_are_those_of_this_host(release, tmp_path, abi, isa):
    if not qemu.emulator(abi):
        pytest.skip("needs qemu-user")
    folder, packaging = release.artifact("android"), release.manifest.packaging
    library = libraries.library_path(folder, packaging, android.ABIS[abi])
    core, refined_sides = load_core(), 0
    scenes = *scanning.generated("plain", 3, curled=True), *scanning.generated("varied", 3)
    for rgb, truth in scenes:
        rgb, truth = scanning.full_hd(rgb, truth)
        start, state = misplaced(np.random.default_rng(0), truth), new_tracker()
        core.track(state, 0, Found(tuple(start.flat), present=1))
        corners, certainty = core.refine(Frame(Format.YUV_FULL, camera_planes(rgb)), start)
        expected = Found(tuple(corners.flat), tuple(certainty), present=1)
        core.track(state, 0.03125, expected)
        found, _ = scanning.emulate(library, abi, isa, scanning.request(rgb, start), tmp_path)
        assert bytes(found) == bytes(expected)
        refined_sides += np.count_nonzero(certainty)
    assert refined_sides >= 6
