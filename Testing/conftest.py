import faulthandler
import sys
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "quick",
    max_examples=25,
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("quick")


@pytest.fixture(scope="session", autouse=True)
def _never_the_users_store(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("LIVERLUNGCAD_MODELS", str(tmp_path_factory.mktemp("no-models")))
        yield


@pytest.fixture
def store(tmp_path, monkeypatch):
    """An empty store of models, for a test that activates or imports one."""
    monkeypatch.setenv("LIVERLUNGCAD_MODELS", str(tmp_path / "store"))
    return tmp_path / "store"


@pytest.fixture
def capped():
    """Two more gigabytes of address space, where that can be set, and a stop to any hang."""
    faulthandler.dump_traceback_later(900, exit=True, file=sys.__stderr__)
    if sys.platform == "linux":
        import resource

        before = resource.getrlimit(resource.RLIMIT_AS)
        used = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (used + 2 * 2**30, before[1]))
    yield
    faulthandler.cancel_dump_traceback_later()
    if sys.platform == "linux":
        resource.setrlimit(resource.RLIMIT_AS, before)
