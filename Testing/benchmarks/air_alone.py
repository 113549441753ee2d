"""How well the air above the patient tells IQ-OTH's classes apart, on `train`'s folds."""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
from sklearn.ensemble import RandomForestClassifier
from sklearn.model_selection import PredefinedSplit, cross_val_predict

from LiverLungCADLib.datasets.layouts import read_examples
from LiverLungCADLib.training.recipe_files import read_recipe

for split in ("random", "patient"):
    _, examples = read_examples(
        Path(sys.argv[1]), replace(read_recipe("lung-vgg16").wanted, split=split)
    )
    air = np.array([one.parts[None].voxels[0, 6:22, 60:164] for one in examples], np.float32)
    noise = [air.std((1, 2)), *(np.abs(np.diff(air, axis=axis)).mean((1, 2)) for axis in (1, 2))]
    truth, folds = (
        np.array([one.label for one in examples]),
        np.array([one.fold for one in examples]),
    )
    forest = RandomForestClassifier(200, random_state=0)
    right = (
        cross_val_predict(forest, np.transpose(noise), truth, cv=PredefinedSplit(folds)) == truth
    )
    print(f"split {split}: {right.mean():.1%} in all, {right[folds == 0].mean():.1%} in fold 0")
