"""Handing reviewed cases to others: DICOM, reports, tables, label maps and data lists.

Slicer's process imports only this file; the rest runs in the worker.
"""

from typing import Literal

ExportFormat = Literal[
    "sr", "html", "text", "csv", "labelmap", "monai", "outlines", "seg", "labels"
]

SUFFIXES: dict[ExportFormat, tuple[str, ...]] = {
    "sr": (".dcm",),
    "html": (".html", ".htm"),
    "text": (".txt",),
    "csv": (".csv",),
    "labelmap": (".nii.gz", ".nii", ".nrrd", ".mha"),
    "monai": (".json",),
    "outlines": (".nii.gz", ".nii", ".nrrd", ".mha"),
    "seg": (".dcm",),
    "labels": (),  # A folder.
}
"""The usual one first. Of two formats with one suffix, the first is meant unless one is named."""
LARGEST_LIST_MB = 200
"""Of a cohort's table or data list, which the next export must be able to open again."""
