"""A model that is ready to run, in whichever runtime, and that never gives a broken answer."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Generic, TypeVar

import numpy as np

from ..core.errors import InputError
from ..core.volume import Array
from ..registry import activation
from ..registry.card import Card, ClassifierCard, ModelCard
from ..registry.store import classifier_card, find_model, has_graph, model_card
from .device import Device, require_torch
from .in_onnx import OnnxRuntime
from .runtime import Detected, OutOfGpuMemory, Outputs, Runtime

CardKind = TypeVar("CardKind", bound=Card, covariant=True)
OwnCard = TypeVar("OwnCard", bound=Card)


class InferenceSession:
    """Takes a float32 batch. It gives way to float32 or to the CPU if it must, and stays there."""

    def __init__(self, card: Card, device: Device, start: Callable[[Device], Runtime]) -> None:
        self._name, self._start = card.name, start
        in_half = isinstance(card, ModelCard) and card.architecture.network.gains_from_half
        self._move_to(device if in_half else replace(device, full_precision=True))

    def __call__(self, images: Array) -> Array:
        """The logits of each image, stacked."""
        return np.stack([outputs[0] for outputs in self.outputs(images)])

    def detect(self, images: Array) -> list[Detected]:
        """For a network that gives boxes."""
        return [Detected(*outputs) for outputs in self.outputs(images)]

    def outputs(self, images: Array) -> list[Outputs]:
        """All that it gives for each image."""
        while True:
            runtime, device = self._running
            try:
                found = runtime(images.astype(np.float32, copy=False))
            except OutOfGpuMemory:
                self._leave_gpu(device)
                continue
            if all(np.isfinite(output).all() for outputs in found for output in outputs):
                return found
            if not device.allows_half:
                raise InputError(
                    f"The model {self._name} gave numbers that are not finite, so there is no "
                    f"result. {'The GPU or the' if device.is_gpu else 'The'} model is faulty.",
                    ("--device cpu" if device.is_gpu else ""),
                )
            self._move_to(replace(device, full_precision=True), "needed float32")

    def _move_to(self, device: Device, cause: str = "") -> None:
        if cause and (remark := f"{self._name} {cause}") not in device.remarks:
            device.remarks.append(remark)
        try:
            self._running = self._start(device), device
        except OutOfGpuMemory:
            self._leave_gpu(device)

    def _leave_gpu(self, device: Device) -> None:
        if not device.may_fall_back:
            raise InputError(
                f"The GPU has too little memory for {self._name}. Run it on the CPU.",
                "--device cpu",
            )
        self._move_to(Device(remarks=device.remarks), "ran on the CPU, for lack of GPU memory")


@dataclass(frozen=True)
class InferenceModel(Generic[CardKind]):
    """A model's card, and its network on a device."""

    card: CardKind
    network: InferenceSession


ReadyModel = InferenceModel[ModelCard]
ReadyClassifier = InferenceModel[ClassifierCard]


def ready_model(folder: Path, device: Device) -> ReadyModel:
    """Load a segmenter, a detector or an outliner, to run on `device`."""
    return ready(folder, model_card(folder), device)


def ready_classifier(folder: Path, device: Device) -> ReadyClassifier:
    """Load a classifier, to run on `device`."""
    return ready(folder, classifier_card(folder), device)


def ready(folder: Path, card: OwnCard, device: Device) -> InferenceModel[OwnCard]:
    """Load a model of any kind, whose card has been read."""
    return InferenceModel(card, InferenceSession(card, device, partial(_runtime, folder, card)))


def _runtime(folder: Path, card: Card, device: Device) -> Runtime:
    if device.runtime == "onnxruntime":
        if has_graph(folder, card):
            return OnnxRuntime(folder, card, device.full_precision)
        require_torch(f"{card.name} has no graph for ONNX Runtime, so it")
    from .folder import TorchModel, load_network
    from .in_torch import TorchRuntime

    return TorchRuntime(TorchModel(card, load_network(folder, card)), device)


def activate_if_loadable(name: Path) -> activation.Activation:
    """A model that cannot be loaded must not become the default."""
    folder, card = find_model(name)
    ready(folder, card, Device())
    return activation.activate(folder)
