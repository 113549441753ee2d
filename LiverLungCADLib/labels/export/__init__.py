"""Handing reviewed cases to others: DICOM SR, reports, tables, label maps and data lists.

Slicer's process may import `sr_reading`; the rest belongs in the worker.
"""

from typing import Literal

ExportFormat = Literal["sr", "html", "text", "csv", "labelmap", "monai"]

SUFFIXES: dict[ExportFormat, tuple[str, ...]] = {
    "sr": (".dcm",),
    "html": (".html", ".htm"),
    "text": (".txt",),
    "csv": (".csv",),
    "labelmap": (".nii.gz", ".nii", ".nrrd", ".mha"),
    "monai": (".json",),
}
"""The usual one first."""
