"""The liver paper's Table 1 in small: each variant with one short schedule, on one fold.

Usage: paper_table DATA OUT [STEPS], as with ../shared/data/liver-lits. Each is a ResNet-18 from
ImageNet that predicts boxes alone, trained on batches of eight 96 x 96 patches of 1.5 mm pixels,
and scored on fold 1. The last variant runs with two seeds, which shows the noise.
"""

import sys
from pathlib import Path

import LiverLungCADLib as cad

FOLD = 1
RETINA, FLAT, PLAIN = (
    "architecture.kind=retinanet",
    "architecture.slices=1",
    "architecture.fpn=false",
)
VARIANTS = {
    "RetinaNet, 2D": [RETINA, FLAT],
    "RetinaNet, 2.5D": [RETINA],
    "Faster R-CNN, 2D": [PLAIN, FLAT],
    "Faster R-CNN, 2.5D": [PLAIN],
    "Faster R-CNN with FPN, 2.5D": [],
    "Faster R-CNN with FPN, 2.5D, another seed": ["seed=1"],
}

data, out, steps = Path(sys.argv[1]), Path(sys.argv[2]), int((sys.argv[3:] or [600])[0])
small = [
    *("architecture.mask_head=false", "scoring={boxes=1, depth=0}", "quantise=false"),
    *("cross_validation.folds=0", "optimisation.mirror_images=1"),
    *("input.pixel_mm=1.5", "sampling.patch=[3, 96, 96]"),
    *("sampling.on_lesion=0.6", "sampling.painted=0", "optimisation.learning_rate=1e-3"),
    *("optimisation.epochs=1", "optimisation.batch_size=8"),
    f"optimisation.patches_per_epoch={8 * steps}",
]
for number, (name, settings) in enumerate(VARIANTS.items()):
    folder = out / str(number)
    cad.train("liver-detector", data, folder, fold=FOLD, settings=[*small, *settings])
    (run,) = cad.evaluate(folder, data, folder / "report").detectors["runs"]
    figures, (low, high) = run["figures"], run["intervals_95"]["ap"]
    print(
        f"{name}: AP {figures['ap']:.2f} ({low:.2f} to {high:.2f}), recall at 2 false positives "
        f"{figures['recall_at_2_fp']:.2f}; {run['lesions']} lesions of {run['patients']} patients",
        flush=True,
    )
