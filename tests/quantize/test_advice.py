import numpy as np

from ldrdeploy.quantize import Calibration, calibration_warnings
from tests.quantize import networks


def test_a_good_set_gets_no_warning(calibration):
    assert calibration_warnings(calibration, networks.pictures(40, seed=1)) == []
    assert calibration_warnings(calibration) == []


def test_too_few_frames(localizer):
    (warning,) = calibration_warnings(
        Calibration(localizer, networks.pictures(6)), networks.pictures(40, 1)
    )
    assert "small (6 of the 32" in warning


def test_frames_that_differ_only_by_noise(localizer):
    random = np.random.default_rng(0)
    copies = [
        (rgb + random.normal(0, 1.5, rgb.shape)).clip(0, 255).astype(np.uint8)
        for rgb in networks.pictures(5) * 8
    ]
    (warning,) = calibration_warnings(Calibration(localizer, copies))
    assert "its 40 frames show only 5 different pictures" in warning


def test_evaluation_frames_of_another_kind(calibration):
    (warning,) = calibration_warnings(calibration, [rgb // 4 for rgb in networks.pictures(20, 1)])
    assert "unlike the evaluation frames" in warning
