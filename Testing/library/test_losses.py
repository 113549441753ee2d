"""Faster R-CNN's batched losses beside torchvision's own, and batches with their mirror images."""

import pytest
import torch
from torchvision.models.detection.image_list import ImageList

from LiverLungCADLib.models.folder import build_network
from LiverLungCADLib.models.networks.base import Batch, with_mirror_images
from LiverLungCADLib.registry.card import Architecture

BOXES = [[[10, 20, 30, 44], [40, 6, 52, 18]], [], [[4, 8, 60, 50]]]


def batch_of(boxes, ignored=0.0):
    masks = torch.zeros(len(boxes), 3, 1, 64, 64)
    masks[:, 2] = ignored
    return Batch(
        images=torch.randn(len(boxes), 3, 64, 64, generator=torch.Generator().manual_seed(0)),
        masks=masks,
        boxes=torch.tensor([box for own in boxes for box in own]).float().reshape(-1, 4),
        box_counts=torch.tensor([len(own) for own in boxes]),
    )


def small(kind="faster_rcnn"):
    torch.manual_seed(0)
    return build_network(Architecture(kind, channels=16)).train()


def test_the_proposal_losses_are_torchvisions():
    """With room for every anchor in the sample, nothing is left to chance."""
    network, batch = small(), batch_of(BOXES)
    model = network.model
    model.rpn.fg_bg_sampler.batch_size_per_image = 10**5
    torch.nn.init.normal_(model.rpn.head.cls_logits.weight, std=1)
    ours = network.losses(batch)
    targets = [{"boxes": own} for own in batch["boxes"].split([2, 0, 1])]
    images = ImageList(batch["images"], [(64, 64)] * 3)
    _, theirs = model.rpn(images, model.backbone(batch["images"]), targets)
    assert ours["objectness"].item() == pytest.approx(theirs["loss_objectness"].item(), rel=1e-4)
    assert ours["proposal_edges"].item() == pytest.approx(theirs["loss_rpn_box_reg"].item(), 1e-4)


@pytest.mark.parametrize("kind", ["faster_rcnn", "retinanet"])
def test_an_ignored_place_teaches_nothing(kind):
    known, ignored = (small(kind).losses(batch_of([[], []], share)) for share in (0, 1))
    assert known["box_class"] > 1e-4
    assert sum(ignored.values()).item() == pytest.approx(0, abs=1e-6)


@pytest.mark.parametrize("count", [1, 2, 4])
@pytest.mark.parametrize("is_3d", [False, True])
def test_boxes_follow_their_lesions_into_each_mirror_image(count, is_3d):
    images = torch.zeros(1, 3, 32, 48)
    images[0, :2, 5:9, 30:40] = 1
    box = [0, 5, 30, 2, 9, 40] if is_3d else [30, 5, 40, 9]
    batch = Batch(images=images, boxes=torch.tensor([box]), box_counts=torch.tensor([1]))
    mirrored = with_mirror_images(batch, count)
    assert mirrored["box_counts"].tolist() == [1] * count
    assert len({tuple(box.tolist()) for box in mirrored["boxes"]}) == count
    for image, box in zip(mirrored["images"], mirrored["boxes"], strict=True):
        voxels = image.nonzero()[:, [0, 1, 2] if is_3d else [2, 1]]
        assert box.tolist() == [*voxels.amin(0).tolist(), *(voxels.amax(0) + 1).tolist()]


def test_the_heads_losses_are_torchvisions(monkeypatch):
    """torchvision adds the lesions' boxes to the proposals, and we put them in the last places."""
    network, batch = small(), batch_of([BOXES[0], BOXES[0][::-1]])
    model, lesions = network.model, batch["boxes"].reshape(2, 2, 4)
    model.roi_heads.fg_bg_sampler.batch_size_per_image = 10**5
    proposals = lesions.repeat(1, 6, 1) + torch.rand(2, 12, 4) * 8 - 4
    monkeypatch.setattr(
        "LiverLungCADLib.models.networks.box_losses.region_proposals", lambda *_: proposals.clone()
    )
    ours = network.losses(batch)
    targets = [{"boxes": own, "labels": torch.ones(2).long()} for own in lesions]
    features = model.backbone(batch["images"])
    _, theirs = model.roi_heads(features, list(proposals[:, :-2]), [(64, 64)] * 2, targets)
    assert ours["box_class"].item() == pytest.approx(theirs["loss_classifier"].item(), rel=1e-4)
    assert ours["box_edges"].item() == pytest.approx(theirs["loss_box_reg"].item(), rel=1e-4)
