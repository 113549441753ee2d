"""The grey scale of the case's volumes."""

from typing import Any

from LiverLungCADLib.core.lesion_types import OrganName
from LiverLungCADLib.imaging.masks import organ_median_if_shown
from LiverLungCADLib.organs import organ_named

from ..logic.cases import Cases
from ..logic.review import ReviewSession
from ..scene import views
from ..scene.case import SceneCase
from ..scene.volume import SceneVolume


class Windows:
    """The organ's window follows the organ and its density, until the reader sets another."""

    def __init__(self, cases: Cases, review: ReviewSession) -> None:
        self._cases, self._review = cases, review
        self._given: dict[Any, tuple[float, float]] = {}
        """The organ's window as each volume node last got it."""
        cases.opened.connect(lambda: self.set_for_organ(review.organ))
        cases.closing.connect(self._given.clear)
        review.organ_changed.connect(self._follow_organ)

    def set(self, window_hu: tuple[float, float]) -> None:
        """Give every phase the same window."""
        views.set_window(self._cases.required().nodes, window_hu)

    def set_for_organ(self, organ: OrganName) -> None:
        """Give each phase the organ's window, at the organ's density once that is known."""
        case = self._cases.required()
        for volume in case.volumes:
            self._fit(case, volume, organ)

    def follow_detection(self) -> None:
        """It has found the organ, and so its density."""
        case = self._cases.required()
        for volume in case.volumes:
            if views.window_of(volume.node) == self._given.get(volume.node):
                self._fit(case, volume, self._review.organ)

    def _follow_organ(self) -> None:
        views.set_slab(False)
        if self._cases.current:
            self.set_for_organ(self._review.organ)

    def _fit(self, case: SceneCase, volume: SceneVolume, name: OrganName) -> None:
        organ, detection, tissue_hu = organ_named(name), case.labels.of(name).detection, None
        if organ.window_follows_tissue and detection and detection.organ_mask:
            scan = volume.aligned.moved(case.record(volume).shift_mm)
            tissue_hu = organ_median_if_shown(scan, detection.organ_mask.unpack())
        views.set_window([volume.node], organ.window_for(tissue_hu))
        if name == self._review.organ:
            self._given[volume.node] = views.window_of(volume.node)
