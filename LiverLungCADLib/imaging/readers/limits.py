"""How much input is accepted. Past these, reading is refused before memory or disk fills."""

import math
from collections.abc import Iterable

from ...core.errors import InputError

MOST_VOXELS = 2**31
MOST_FILES = 100_000
MOST_UNPACKED_BYTES = 20 * 2**30
LONGEST_EDGE_MM = 3000
FARTHEST_MM = 100_000
FINEST_SPACING_MM = 0.01
FEWEST_SLICES = 3
MOST_VOLUMES_IN_A_FILE = 1000


def check_size(name: str, size: Iterable[int], *, is_mask: bool = False) -> None:
    """Refuse a grid that is flat or past the limits. Any axes after the third count volumes.

    A mask may be flat, since it may be cut to a lesion in one slice.
    """
    edges = [int(edge) for edge in size]
    shown = " x ".join(map(str, edges))
    if math.prod(edges) > MOST_VOXELS:
        raise InputError(f"{name} has {shown} voxels; the limit is {MOST_VOXELS:,}.")
    if len(edges) < 3 or (min(edges[:3]) < 2 and not is_mask) or min(edges) < 1:
        raise InputError(f"{name} is not a volume: it has {shown} pixels.")
    if (count := math.prod(edges[3:])) > MOST_VOLUMES_IN_A_FILE:
        raise InputError(
            f"{name} holds {count:,} volumes; the limit is {MOST_VOLUMES_IN_A_FILE:,}."
        )
