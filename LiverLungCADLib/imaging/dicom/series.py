"""Describing a stack of frames as a source."""

from collections.abc import Sequence

import numpy as np

from ..source import Acquisition, Source
from ..stacking import Stacking
from .frames import Frame, image_types, seconds_of_day
from .pixels import decode


def series_name(frame: Frame) -> str:
    number, description = (
        frame.header.tags.get("SeriesNumber"),
        frame.header.tags.get("SeriesDescription"),
    )
    name = "Series" if number is None else f"Series {number}"
    return f"{name} ({description})" if description else name


def stack_source(stack: list[Frame], name: str, rank: int | None, notes: Sequence[str]) -> Source:
    """`rank` is the stack's place in time among those of its series, if there are several."""
    first = stack[0]
    size = (first.shape[1], first.shape[0])
    stacking = Stacking.of(np.array([frame.position for frame in stack]), first.steps, size, name)
    return Source(
        name,
        len(stack),
        size,
        stacking.affine,
        lambda: stacking.regrid(decode(stack)),
        _acquisition(min(stack, key=lambda frame: (frame.acquisition, frame.instance)), rank),
        patient=first.series[0],
        study=first.series[1],
        study_date=str(first.header.tags.get("StudyDate") or ""),
        instance_uids=tuple(frame.uid for frame in stack),
        notes=(*notes, *stacking.notes),
    )


def _acquisition(earliest: Frame, rank: int | None) -> Acquisition:
    header = earliest.header
    taken = seconds_of_day(header, "AcquisitionTime")
    injected = seconds_of_day(header, "ContrastBolusStartTime")
    return Acquisition(
        # One description cannot tell the passes of a series apart.
        str(header.tags.get("SeriesDescription") or "") if rank is None else "",
        (taken or 0.0, earliest.series_number, rank or 0),
        taken - injected if taken and injected else None,  # Anonymisers write midnight.
        derived="DERIVED" in image_types(header),
    )
