"""The default path against the paper's network in plain torchvision, on the same scan."""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch
from torchvision.models.detection import FasterRCNN
from torchvision.models.detection.backbone_utils import resnet_fpn_backbone

from benchmarks.common import clinical_size_scan, cold_detect, in_new_process, seconds
from LiverLungCADLib.imaging.readers.source import Source
from LiverLungCADLib.imaging.readers.volume_files import write_volume
from LiverLungCADLib.inference.case import assemble_case
from LiverLungCADLib.inference.model_set import ModelSet
from LiverLungCADLib.inference.pipeline import detect
from LiverLungCADLib.models.device import choose_device
from LiverLungCADLib.models.networks.slice_detectors import paper_anchors
from LiverLungCADLib.training.recipe_files import read_recipe


@torch.inference_mode()
def paper_seconds(scan, sampled):
    """Random weights, float32, one 512 x 512 slice at a time; scaled up from `sampled` slices."""
    backbone = resnet_fpn_backbone(backbone_name="resnet101", weights=None)
    anchors = paper_anchors(read_recipe("paper").architecture)
    network = FasterRCNN(
        backbone, 2, min_size=512, max_size=512, rpn_anchor_generator=anchors
    ).eval()
    middles = np.linspace(1, len(scan.voxels) - 2, sampled).astype(int)
    images = [
        torch.from_numpy((scan.voxels[k - 1 : k + 2].clip(-40, 160) + 40) / 200).float()
        for k in middles
    ]
    network(images[:1])
    return seconds(lambda: [network([image]) for image in images]) / sampled * len(scan.voxels)


def tuned_seconds(scan, organ, device):
    models = ModelSet.load(organ, device, [Path("shipped")])
    source = Source("scan", len(scan.voxels), (512, 512), scan.affine, lambda: scan.voxels)
    return seconds(lambda: detect(assemble_case([source], models), models), repeats=3)


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--paper-slices", type=int, default=20, help="300 times every slice.")
sampled = parser.parse_args().paper_slices
paper = paper_seconds(clinical_size_scan(), sampled)
print(f"paper network, CPU, float32: {paper:.0f} s for 300 slices (from {sampled})")
for organ in ("liver", "lung"):
    scan = clinical_size_scan(organ)
    tuned = tuned_seconds(scan, organ, device := choose_device())
    print(f"{organ}, {device}, models loaded: {tuned:.2f} s, {paper / tuned:.0f} times faster")
    with TemporaryDirectory() as folder:
        write_volume(scan, path := Path(folder) / "scan.nii.gz")
        cold, peak, used = cold_detect(path, organ, repeats=5)
    print(f"{organ}, whole command: {cold:.2f} s, {paper / cold:.0f} times faster,", end=" ")
    print(f"{peak:.2f} GB, {used:.1f} s of processor time")
print(f"--help: {in_new_process('-m', 'LiverLungCADLib', '--help')[0]:.2f} s")
