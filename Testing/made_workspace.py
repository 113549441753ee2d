"""Corrections by script: what a reader would do who agreed with a data set's masks."""

from LiverLungCADLib.core.edits import Editor
from LiverLungCADLib.workspace.store import LABELS_FILE, read_labels, write_labels


def correct(folder, lesions, organ="liver"):
    """Reshape the hits, reject the rest, draw what was missed, and finish the case."""
    labels, missed = read_labels(folder / LABELS_FILE), list(lesions)
    own = labels.of(organ)
    for finding in own.reported():
        editor = Editor(organ, own, "script")
        best = max(missed, key=finding.cuboid.iou, default=None)
        if best is not None and finding.cuboid.iou(best) >= 0.1:
            missed.remove(best)
            own = Editor(organ, editor.reshape(finding.id, best), "script").accept([finding.id])
        else:
            own = editor.reject([finding.id])
    for cuboid in missed:
        own = Editor(organ, own, "script").draw(cuboid)
    own = Editor(organ, own, "script").set_status("done" if lesions else "confirmed normal")
    write_labels(labels.with_organ(organ, own), folder)
    return own
