import pytest
from typer.testing import CliRunner

from LiverLungCADLib.cli.main import app
from LiverLungCADLib.imaging.phantom import make_phantom


@pytest.fixture(scope="session")
def phantom():
    return make_phantom()


@pytest.fixture(scope="session")
def models():
    from LiverLungCADLib.inference.model_set import ModelSet
    from LiverLungCADLib.models.device import choose_device

    return ModelSet.load("liver", choose_device("cpu"))


@pytest.fixture(scope="session")
def run():
    """Run a command, and check its exit status."""

    def invoke(*arguments, status=0):
        result = CliRunner().invoke(app, [str(one) for one in arguments], catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result

    return invoke
