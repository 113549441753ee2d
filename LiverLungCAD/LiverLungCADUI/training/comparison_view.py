"""Old against new, as a verdict and a table."""

import qt
from slicer.i18n import tr as _

from LiverLungCADLib.core.comparison import Comparison

from ..widgets import column, label, table


class ComparisonView:
    def __init__(self) -> None:
        self.verdict, self.details = label(style="font-weight: bold"), label(style="color: gray")
        headers = ["", _("Old"), _("New"), _("Change (95% interval)")]
        self.table = table(headers, (140, 40, 40, 130))
        self.table.setSelectionMode(qt.QAbstractItemView.NoSelection)
        self.widget = column(self.verdict, self.table, self.details)

    def show(self, result: Comparison | None) -> None:
        self.widget.setVisible(result is not None)
        if result is None:
            return
        self.verdict.setText(result.in_words)
        self.table.setRowCount(len(result.changes))
        self.table.setFixedHeight(self.table.rowHeight(0) * (len(result.changes) + 1) + 4)
        for place, change in enumerate(result.changes):
            for number, text in enumerate(change.cells):
                self.table.setItem(place, number, qt.QTableWidgetItem(text))
        text = _(
            "Patients: {patients}, with {lesions} lesion(s). Left out, because a model was "
            "trained on them: {left_out}.\nOld: {old}\nNew: {new}"
        ).format(
            patients=result.patients,
            lesions=result.lesions,
            left_out=result.patients_left_out,
            old=", ".join(result.old),
            new=", ".join(result.new),
        )
        self.details.setText("\n".join([text, *result.notes]))
