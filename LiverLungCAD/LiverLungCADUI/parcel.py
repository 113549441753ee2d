"""The temporary folder in which a job's volumes reach the worker."""

import shutil
import tempfile
from pathlib import Path
from typing import Self

import numpy as np

from LiverLungCADLib.core.jobs import Grid, JobVolume
from LiverLungCADLib.core.volume import Volume

from .scene_volume import SceneVolume


class Parcel:
    """Pack it in a `with` block, which leaves nothing behind if the job cannot be sent."""

    def __enter__(self) -> Self:
        self.folder, self._count = tempfile.mkdtemp(prefix="liverlungcad-"), 0
        return self

    def __exit__(self, failure: object, *_details: object) -> None:
        if failure is not None:
            shutil.rmtree(self.folder, ignore_errors=True)

    def grid(self, volume: Volume) -> Grid:
        self._count += 1
        np.save(Path(self.folder, file := f"{self._count}.npy"), volume.voxels)
        return Grid(file, tuple(map(tuple, volume.affine.tolist())))

    def scan(self, one: SceneVolume) -> JobVolume:
        facts = (one.volume.instance_uids, one.volume.notes, one.study, vars(one.acquisition))
        return JobVolume(self.grid(one.volume), one.name, *facts)
