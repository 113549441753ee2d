"""What earlier models add to a data set's labels: hard negatives, and outlines of the organ."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial

from ..core.volume import Volume
from ..datasets.scan_examples import Detect, may_be_a_cyst, mistakes_among
from ..datasets.scans import DataSet, GroundTruth, LabelledScan, mask_from_cuboids
from ..inference.segment import find_organ
from ..models.ready import ReadyModel


def with_hard_negatives(data: DataSet, detect: Detect) -> DataSet:
    """A detector's false positives become hard negatives, unless the labels may have left them out.

    Those become doubtful, and teach nothing.
    """

    def mined(scan: LabelledScan) -> GroundTruth:
        truth = scan.read()
        proposals = detect(scan, truth)
        unlisted = (
            box
            for box in proposals
            if box.axial_edge_mm < truth.complete_from_mm or may_be_a_cyst(box, truth)
        )
        negatives = (*truth.hard_negatives, *mistakes_among(proposals, truth))
        return replace(truth, hard_negatives=negatives, doubtful=(*truth.doubtful, *unlisted))

    return _read_by(mined, data)


def with_organ_outlines(data: DataSet, segmenter: ReadyModel) -> DataSet:
    """Where no person outlined the organ, it is the segmenter's outline joined with the lesions."""

    def outlined(scan: LabelledScan) -> GroundTruth:
        truth = scan.read()

        def mask() -> Volume:
            return mask_from_cuboids(truth.image, find_organ(truth.image, segmenter), truth.cuboids)

        return truth if truth.organ_is_labelled else replace(truth, mask_source=cache(mask))

    return _read_by(outlined, data)


def _read_by(read: Callable[[LabelledScan], GroundTruth], data: DataSet) -> DataSet:
    return replace(data, scans=tuple(replace(s, read=partial(read, s)) for s in data.scans))
