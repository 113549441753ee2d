"""Where a cold `detect` spends its time, and how near its networks come to the matrix peak."""

import sys
import time
from collections import Counter
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.common import clinical_size_scan, seconds
from LiverLungCADLib.cli import detect as command
from LiverLungCADLib.imaging.readers.volume_files import write_volume

organ, spent = sys.argv[1], Counter()


@contextmanager
def stopwatch():
    last = ["Starting", time.perf_counter()]

    def progress(stage, done):
        spent[last[0]] += time.perf_counter() - last[1]
        last[:] = stage, time.perf_counter()

    yield progress
    progress("", 0)


command.progress_bar = stopwatch
with TemporaryDirectory() as folder:
    write_volume(clinical_size_scan(organ), path := Path(folder) / "scan.nii.gz")
    command.detect([path], organ, Path(folder), device="cpu")
for stage, taken in spent.items():
    print(f"{stage}: {taken:.2f} s")


def share_of_peak():
    import torch
    from torch.utils.flop_counter import FlopCounterMode

    from LiverLungCADLib.inference.model_set import ModelSet
    from LiverLungCADLib.models.device import choose_device

    device = choose_device("cpu")
    square = torch.randn(2048, 2048).to(device.dtype)
    peak = 2 * 2048**3 / seconds(lambda: square @ square, repeats=7)
    print(f"matrix peak, {device}: {peak / 1e9:.0f} GFLOP/s")
    for model in ModelSet.load(organ, device).detectors:
        is_3d = model.card.architecture.is_3d
        images = torch.randn((1, 32, 224, 304) if is_3d else (4, 3, 208, 224))
        images = images if is_3d else images.contiguous(memory_format=torch.channels_last)
        run = model.network if is_3d else model.network.predict
        with torch.inference_mode(), device.autocast():
            with FlopCounterMode(display=False) as counter:
                run(images)
            rate = counter.get_total_flops() / seconds(lambda r=run, x=images: r(x), repeats=5)
        print(f"{model.card.name}: {rate / 1e9:.0f} GFLOP/s, {rate / peak:.0%} of the peak")


share_of_peak()
