"""Which of the open case's findings are listed, in which order, and which are selected."""

from collections.abc import Callable, Sequence

from slicer.i18n import tr as _

from LiverLungCADLib.core.errors import InputError
from LiverLungCADLib.core.finding import Finding
from LiverLungCADLib.core.labels import OrganLabels
from LiverLungCADLib.core.lesion_types import OrganName

from ..scene.observers import Signal
from .cases import Cases
from .parameters import Parameters

# None of them looks at a verdict or a type, so that no row moves while the reader goes down.
ORDERS: dict[str, Callable[[Finding], float]] = {
    "score": lambda finding: -(1.0 if finding.score is None else finding.score),
    "size": lambda finding: -(finding.long_axis_mm or finding.cuboid.axial_edge_mm),
    "position": lambda finding: -finding.cuboid.low[2] - finding.cuboid.high[2],
}


class FindingList:
    """One organ's findings in the open case, as the reader sees them. It changes no label."""

    def __init__(self, cases: Cases, parameters: Parameters) -> None:
        self._cases, self._parameters = cases, parameters
        self.order = "score"
        self._selected: list[str] = []
        self._pointed_at: frozenset[str] = frozenset()
        """Findings on which the reader has clicked. They are listed whatever their score."""
        self._by_id: dict[str, Finding] = {}
        self.moved_on = Signal()
        """Another finding was chosen, and the views should go to it."""
        self.organ_changed = parameters.organ_changed
        cases.opened.connect(self._on_opened)
        for signal in (cases.labels_changed, parameters.organ_changed, parameters.changed):
            signal.connect(self._list)

    @property
    def organ(self) -> OrganName:
        return self._parameters.organ

    @property
    def labels(self) -> OrganLabels:
        case = self._cases.current
        return case.labels.of(self.organ) if case else OrganLabels()

    @property
    def min_score(self) -> float:
        """The slider's value, or until it is moved the detection's threshold."""
        threshold = self._parameters.threshold
        return self.labels.threshold if threshold is None else threshold

    @property
    def shown(self) -> list[Finding]:
        """The slider hides only what nobody has looked at."""
        return list(self._by_id.values())

    @property
    def selection(self) -> list[Finding]:
        """The first is the one with handles."""
        return [self._by_id[chosen] for chosen in self._selected if chosen in self._by_id]

    @property
    def current(self) -> Finding | None:
        return next(iter(self.selection), None)

    def required(self) -> Finding:
        """The selected finding. Raises InputError if there is none."""
        if (finding := self.current) is None:
            raise InputError(_("Select a finding first."))
        return finding

    def set_organ(self, organ: OrganName) -> None:
        self._parameters.organ = organ

    def set_min_score(self, score: float) -> None:
        self._parameters.threshold = score

    def set_order(self, order: str) -> None:
        """By "score" or "size", the highest first, or by "position", from head to foot."""
        self.order = order
        self._list()
        self._cases.changed.emit()

    def select(self, ids: Sequence[str], *, go_there: bool = True) -> None:
        """Select findings by their ids. With `go_there` the views centre on the first."""
        self._selected = list(ids)
        if go_there and ids:
            self.moved_on.emit()
        self._cases.changed.emit()

    def point_at(self, finding: Finding) -> None:
        """Select a finding that the reader meant to add, and list it whatever its score."""
        self._pointed_at |= {finding.id}
        self._list()
        messages = {
            "unreviewed": _("{id} was proposed here. Press A if it is a lesion."),
            "rejected": _("{id} lies here, and is rejected. Press A if it is a lesion."),
        }
        message = messages.get(finding.status, _("{id} is already marked here."))
        self._cases.tell(message.format(id=finding.id))
        self.select([finding.id])

    def step(self, rows: int) -> None:
        """Move the selection down by so many rows, or up if negative, round the list."""
        ids, current = [finding.id for finding in self.shown], self.current
        if ids:
            place = ids.index(current.id) + rows if current else min(rows, 0)
            self.select([ids[place % len(ids)]])

    def select_first_unreviewed(self) -> None:
        self.select(self._unreviewed()[:1] or [finding.id for finding in self.shown][:1])

    def _on_opened(self) -> None:
        self._selected, self._pointed_at = [], frozenset()
        self._list()
        if not self._cases.is_restoring:
            self._parameters.threshold = None

    def _list(self) -> None:
        min_score = self.min_score
        shown = [
            finding
            for finding in self.labels.findings
            if finding.status != "deleted"
            and (
                finding.is_reported(min_score)
                or finding.has_readers_work
                or finding.id in self._pointed_at
            )
        ]
        self._by_id = {finding.id: finding for finding in sorted(shown, key=ORDERS[self.order])}

    def _unreviewed(self) -> list[str]:
        return [finding.id for finding in self.shown if finding.status == "unreviewed"]
