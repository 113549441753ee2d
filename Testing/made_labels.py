"""Labels for tests, with no model behind them."""

from LiverLungCADLib.core.cuboid import Cuboid
from LiverLungCADLib.core.finding import Finding, Proposal
from LiverLungCADLib.core.identity import ScanIdentity
from LiverLungCADLib.core.labels import CaseVolume, Detection, Labels, OrganLabels
from LiverLungCADLib.util.records import now
from made_ct import MARKERS

CUBOIDS = [Cuboid.centred(centre, (10, 7.5, 9)) for centre in MARKERS.values()]


def results_for(volume, cuboids=CUBOIDS, scores=(0.9, 0.7, 0.3)):
    findings = tuple(
        Finding(f"liver-{number}", "unreviewed", Proposal(cuboid, score, "made up"))
        for number, (cuboid, score) in enumerate(zip(cuboids, scores, strict=False), 1)
    )
    organ = OrganLabels(findings, Detection(now(), "test", (), threshold=0.5), len(findings))
    return Labels((CaseVolume(ScanIdentity.of(volume)),), {"liver": organ})
