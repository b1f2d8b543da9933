import sys
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("quick", derandomize=True, max_examples=60, deadline=None, database=None)
settings.load_profile("quick")

pytest_plugins = ["scripted_server", "llama", "browser"]

ROOT = Path(__file__).parents[1]


@pytest.fixture(autouse=True)
def empty_cache(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("EVALKIT_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))


@pytest.fixture(autouse=True)
def no_figures_left_open():
    yield
    if pyplot := sys.modules.get("matplotlib.pyplot"):
        pyplot.close("all")


@pytest.fixture(scope="session")
def shared():
    """Reference material that lies beside the checkout and is not part of the project."""
    folder = ROOT.parent / "shared"
    if not folder.is_dir():
        pytest.skip("no ../shared folder")
    return folder


@pytest.fixture(scope="session")
def datasets():
    return ROOT / "datasets"


@pytest.fixture(scope="session")
def warm_cache_folder(tmp_path_factory):
    return tmp_path_factory.mktemp("warm-cache")


@pytest.fixture
def warm_cache(empty_cache, warm_cache_folder, monkeypatch):
    """One cache for the tests that score the sample set, so that the models read it only once."""
    monkeypatch.setenv("EVALKIT_CACHE_DIR", str(warm_cache_folder))
