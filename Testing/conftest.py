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
