from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared():
    """The folder of outside models and data beside the checkout."""
    folder = Path(__file__).parents[2] / "shared"
    if not (folder / "models").is_dir():
        pytest.skip("the outside models and data are not beside this checkout")
    return folder


@pytest.fixture(scope="session", autouse=True)
def stage_cache(tmp_path_factory):
    """The suite shares one cache and one set of device locks, which are not the user's."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("LDRDEPLOY_CACHE", str(folder := tmp_path_factory.mktemp("cache")))
        patch.setenv("LDRDEPLOY_LOCKS", str(tmp_path_factory.mktemp("locks")))
        yield folder
