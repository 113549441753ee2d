"""One detector's candidates in one volume, without the rest of the pipeline."""

from scipy.special import expit

from LiverLungCADLib.inference.candidates import extract_candidates
from LiverLungCADLib.inference.detector import run_detector


def found_in(scan, organ, model, report=lambda done: None):
    """Pairs of a cuboid and its score, best first."""
    raw = run_detector(scan, organ, model, report)
    candidates = extract_candidates(raw, model.card.architecture.network.gives)
    scored = [(own.cuboid, expit(own.evidence.log_odds(model.card.scoring))) for own in candidates]
    return sorted(scored, key=lambda pair: -pair[1])
