"""Faster R-CNN's losses, for a whole batch at once.

torchvision matches, samples and filters boxes image by image, which takes a GPU many times as long
as the network does. These are the same steps on its modules, and they leave out ignored places.
"""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torchvision.models.detection.image_list import ImageList
from torchvision.models.detection.rpn import concat_box_prediction_layers
from torchvision.ops import batched_nms, box_area, clip_boxes_to_image

from .base import UNKNOWN_SHAPE, Batch

_SMOOTH_L1_BETA = 1 / 9
_BEFORE_NMS = 4
"""The anchors that are decoded, as a multiple of the proposals that are kept."""


def faster_rcnn_losses(
    model: Any, images: ImageList, features: dict[str, Tensor], batch: Batch
) -> dict[str, Tensor]:
    """The two terms of the region proposal network, and the two of the head on its proposals."""
    rpn, maps, count = model.rpn, list(features.values()), len(images.image_sizes)
    objectness, offsets = concat_box_prediction_layers(*rpn.head(maps))
    objectness, offsets = objectness.reshape(count, -1), offsets.reshape(count, -1, 4)
    with torch.autocast(objectness.device.type, enabled=False):
        (anchors,) = rpn.anchor_generator(ImageList(images.tensors, images.image_sizes[:1]), maps)
        truth = _Truth(batch)
        chosen = _Sample(anchors[None], truth, rpn.proposal_matcher, rpn.fg_bg_sampler)
        errors = functional.binary_cross_entropy_with_logits(
            chosen.of(objectness), chosen.is_lesion.float(), reduction="none"
        )
        terms = {
            "objectness": chosen.mean(errors),
            "proposal_edges": chosen.edge_loss(chosen.of(offsets), rpn.box_coder),
        }
        proposals = region_proposals(rpn, anchors, objectness.detach(), offsets.detach(), images)
        return terms | _head_losses(model.roi_heads, features, proposals, truth, images)


def is_ignored(boxes: Tensor, batch: Batch) -> Tensor:
    """(n, k): whether nobody knows what lies at the centre of each box, of shape (n or 1, k, 4)."""
    ignored = batch["masks"][:, -1, 0] > UNKNOWN_SHAPE + 0.05
    count, rows, columns = ignored.shape
    x, y = ((boxes[..., :2] + boxes[..., 2:]) / 2).long().unbind(-1)
    pixels = y.clamp(0, rows - 1) * columns + x.clamp(0, columns - 1)
    return ignored.flatten(1).gather(1, pixels.expand(count, -1))


class _Truth:
    """A batch's lesions as one list of boxes, with the image that each belongs to."""

    def __init__(self, batch: Batch) -> None:
        self.batch, counts = batch, batch["box_counts"]
        self.count = len(counts)
        images = torch.repeat_interleave(counts, output_size=len(batch["boxes"]))
        self.place_in_image = (
            torch.arange(len(images), device=images.device) - (counts.cumsum(0) - counts)[images]
        )
        # A box that overlaps nothing spares a batch without lesions a path of its own.
        self.boxes = torch.cat([batch["boxes"], batch["boxes"].new_ones(1, 4).cumsum(1) - 999])
        self.images = functional.pad(images, (0, 1))

    def match(self, candidates: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """For boxes of shape (n or 1, k, 4), three tensors of shape (n, k).

        They are the best IoU with a lesion of the box's image, that lesion's row in `boxes`, and
        whether no other box fits some lesion better.
        """
        own = candidates if len(candidates) == 1 else candidates[self.images]
        lesions = self.boxes[:, None]
        low, high = own[..., :2].maximum(lesions[..., :2]), own[..., 2:].minimum(lesions[..., 2:])
        shared = (high - low).clamp(min=0).prod(-1)
        areas = (own[..., 2:] - own[..., :2]).prod(-1) + box_area(self.boxes)[:, None]
        iou = shared / (areas - shared)
        rows = torch.arange(len(iou), device=iou.device, dtype=iou.dtype)[:, None]

        def greatest(values: Tensor) -> Tensor:
            blank = values.new_zeros(self.count, values.shape[1])
            return blank.scatter_reduce(0, self.images[:, None].expand_as(values), values, "amax")

        best = greatest(iou)
        is_closest = (iou == iou.amax(1, keepdim=True)) & (iou > 0)
        lesion = greatest(rows * (iou == best[self.images]))
        return best, lesion.long(), greatest(is_closest.float()) > 0


class _Sample:
    """The boxes of each image that teach: some on lesions, and the rest at random."""

    def __init__(self, candidates: Tensor, truth: _Truth, matcher: Any, sampler: Any) -> None:
        iou, lesion, is_closest = truth.match(candidates)
        on_lesion = iou >= matcher.high_threshold
        if matcher.allow_low_quality_matches:
            on_lesion |= is_closest
        elsewhere = (iou < matcher.low_threshold) & ~on_lesion
        elsewhere &= ~is_ignored(candidates, truth.batch)
        size = min(sampler.batch_size_per_image, iou.shape[1])
        draw = torch.rand_like(iou)
        most = round(sampler.batch_size_per_image * sampler.positive_fraction)
        quota = (draw * on_lesion).topk(min(max(most, 1), size)).values
        on_lesion &= draw >= quota[:, -1:]
        priority, self.index = (draw + 2 * elsewhere + 4 * on_lesion).topk(size)
        self.teaches, self.is_lesion = priority >= 2, priority >= 4
        self.boxes = self.of(candidates.expand(truth.count, -1, -1))
        self.lesions = truth.boxes[self.of(lesion)]

    def of(self, values: Tensor) -> Tensor:
        """The sample's share of values of shape (n, k) or (n, k, 4)."""
        return torch.take_along_dim(
            values, self.index if values.ndim == 2 else self.index[..., None], 1
        )

    def mean(self, errors: Tensor) -> Tensor:
        """Of errors of shape (n, sample size), over the boxes that teach."""
        return torch.div((errors * self.teaches).sum(), self.teaches.sum().clamp(min=1))

    def edge_loss(self, offsets: Tensor, coder: Any) -> Tensor:
        """How far the offsets that a head gave miss the lesions' edges."""
        wanted = coder.encode_single(self.lesions.flatten(0, 1), self.boxes.flatten(0, 1))
        wanted = wanted.reshape_as(offsets).masked_fill(~self.is_lesion[..., None], 0)
        errors = functional.smooth_l1_loss(offsets, wanted, reduction="none", beta=_SMOOTH_L1_BETA)
        return self.mean(errors.sum(-1) * self.is_lesion)


def region_proposals(
    rpn: Any, anchors: Tensor, objectness: Tensor, offsets: Tensor, images: ImageList
) -> Tensor:
    """(n, proposals, 4): each image's best boxes first. Suppressed ones fill the places left."""
    count, kept = len(objectness), min(rpn.post_nms_top_n(), len(anchors))
    scores, best = objectness.topk(min(_BEFORE_NMS * kept, len(anchors)))
    own = offsets.take_along_dim(best[..., None], 1).flatten(0, 1)
    boxes = rpn.box_coder.decode_single(own, anchors[best.flatten()])
    boxes = clip_boxes_to_image(boxes, images.image_sizes[0])
    image_of = torch.arange(count, device=boxes.device)[:, None].expand_as(scores).flatten()
    survivors = batched_nms(boxes, scores.flatten(), image_of, rpn.nms_thresh)
    survives = scores.new_zeros(len(boxes)).index_fill(0, survivors, 1).view_as(scores)
    order = (survives + scores.sigmoid()).topk(kept).indices
    return torch.take_along_dim(boxes.reshape(count, -1, 4), order[..., None], 1)


def _head_losses(
    heads: Any, features: dict[str, Tensor], proposals: Tensor, truth: _Truth, images: ImageList
) -> dict[str, Tensor]:
    # The lesions' own boxes replace the worst proposals, so the head learns from the first step.
    places = proposals.shape[1] - 1 - truth.place_in_image % max(1, proposals.shape[1] // 2)
    proposals[truth.images[:-1], places] = truth.boxes[:-1]
    chosen = _Sample(proposals, truth, heads.proposal_matcher, heads.fg_bg_sampler)
    pooled = heads.box_roi_pool(features, list(chosen.boxes), images.image_sizes)
    logits, offsets = heads.box_predictor(heads.box_head(pooled))
    errors = functional.cross_entropy(logits, chosen.is_lesion.flatten().long(), reduction="none")
    return {
        "box_class": chosen.mean(errors.view_as(chosen.is_lesion)),
        "box_edges": chosen.edge_loss(offsets[:, 4:].reshape_as(chosen.boxes), heads.box_coder),
    }
