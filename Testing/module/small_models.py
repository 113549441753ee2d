"""Writes untrained classifiers into a folder. A process of its own, because it imports torch."""

import sys
from dataclasses import replace
from pathlib import Path

import torch

from LiverLungCADLib.models.folder import ClassifierModel, save_model
from LiverLungCADLib.models.networks.classifier import Classifier
from LiverLungCADLib.registry.card import (
    ClassifierArchitecture,
    ClassifierCard,
    CropSpec,
    TrainingRecord,
)

TYPES = ClassifierCard(
    name="types",
    task="classify",
    organ="liver",
    question="type",
    classes=("HCC", "metastasis", "cyst"),
    architecture=ClassifierArchitecture("resnet18_3d", channels=4),
    input=CropSpec((-100, 300), (16, 32, 32), margin=0.4, organ_level_hu=100),
    training=TrainingRecord("none", (), 0, None, 0, 0, {}),
    licence="none",
    weights_sha256="",
)
MALIGNANCY = replace(
    TYPES,
    name="malignancy",
    organ="lung",
    question="malignancy",
    classes=("benign", "malignant"),
    input=CropSpec((-1024, 700), (16, 32, 32), margin_mm=(4, 4, 1), field_mm=(40, 40, 42)),
    largest_mm=15,
)

for seed, (name, card) in enumerate(
    {"types": TYPES, "retrained": TYPES, "lung": MALIGNANCY}.items()
):
    torch.manual_seed(seed)
    network = Classifier(card.architecture, card.input, card.classes)
    with torch.no_grad():
        for _ in range(30):  # Settles the batch norms, so that the answer depends on the input.
            network(torch.rand(4, *card.input.size) * torch.rand(4, 1, 1, 1))
    save_model(ClassifierModel(card, network.eval()), Path(sys.argv[1], name))
