import json

import pytest
from typer.testing import CliRunner

from LiverLungCADLib.cli.main import app
from LiverLungCADLib.imaging.readers.volume_files import write_volume
from LiverLungCADLib.synthetic.phantom import DEMO_LESIONS, make_phantom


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


@pytest.fixture(scope="session")
def data(tmp_path_factory):
    """Three patients. The first has two scans, and the last has no lesion."""
    folder = tmp_path_factory.mktemp("data")
    listing = [
        {"image": f"imagesTr/s{n}.nii.gz", "label": f"labelsTr/s{n}.nii.gz"} for n in range(4)
    ]
    for seed, paths in enumerate(listing):
        phantom = make_phantom(
            seed, spacing=(2.5, 2.5, 5), lesions=DEMO_LESIONS[: 2 * (seed < 3)], nodules=()
        )
        for volume, path in zip((phantom.volume, phantom.mask), paths.values(), strict=True):
            (folder / path).parent.mkdir(exist_ok=True)
            write_volume(volume, folder / path)
    (folder / "dataset.json").write_text(json.dumps({"name": "Phantoms", "training": listing}))
    (folder / "cases.csv").write_text("case,patient,fold\ns0,a,0\ns1,a,0\ns2,b,1\ns3,c,1\n")
    return folder
