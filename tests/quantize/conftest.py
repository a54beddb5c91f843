import pytest

from ldrdeploy.quantize import Calibration
from tests.quantize import networks


@pytest.fixture(scope="session")
def localizer():
    return networks.localizer()


@pytest.fixture(scope="session")
def calibration(localizer):
    return Calibration(localizer, networks.frames(localizer, 48))
