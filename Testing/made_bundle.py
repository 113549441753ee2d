"""A tiny MONAI detection bundle with random weights, laid out as those of the model zoo are."""

import json

import torch
from monai.bundle import ConfigParser

DETECTION = "monai.apps.detection"


def configuration(axcodes="RAS", pixdim=(2.0, 2.0, 2.5), window=(64, 64, 64)):
    def step(name, **values):
        return {"_target_": name, "keys": "@image_key", **values}

    return {
        "imports": ["$import torch"],
        "bundle_root": "/somewhere/else",
        "image_key": "image",
        "is_raw": False,
        "is_resampled": "$(not @is_raw)",
        "device": "$torch.device('cpu')",
        "patch": list(window),
        "anchor_generator": {
            "_target_": f"{DETECTION}.utils.anchor_utils.AnchorGeneratorWithAnchorShape",
            "feature_map_scales": [1, 2],
            "base_anchor_shapes": [[3, 5, 2], [6, 4, 3]],
        },
        "backbone": "$monai.networks.nets.resnet.resnet10(spatial_dims=3, n_input_channels=1, "
        "conv1_t_stride=[4,4,2], conv1_t_size=5, widen_factor=0.125)",
        "pyramid": f"${DETECTION}.networks.retinanet_network.resnet_fpn_feature_extractor("
        "@backbone, 3, False, [2], None)",
        "network_def": {
            "_target_": f"{DETECTION}.networks.retinanet_network.RetinaNet",
            "spatial_dims": 3,
            "num_classes": 1,
            "num_anchors": 2,
            "feature_extractor": "@pyramid",
            "size_divisible": [32, 32, 16],
            "use_list_output": False,
        },
        "network": "$@network_def.to(@device)",
        "detector": {
            "_target_": f"{DETECTION}.networks.retinanet_detector.RetinaNetDetector",
            "network": "@network",
            "anchor_generator": "@anchor_generator",
            "spatial_dims": "@network_def#spatial_dims",
        },
        "detector_ops": [
            "$@detector.set_target_keys(box_key='box', label_key='label')",
            "$@detector.set_box_selector_parameters(0.03, 40, 0.15, detections_per_img=9)",
            "$@detector.set_sliding_window_inferer(roi_size=@patch, overlap=0.25, device='cpu')",
        ],
        "preprocessing": {
            "_target_": "Compose",
            "transforms": [
                step("LoadImaged", _disabled_="@is_raw"),
                step("LoadImaged", reader="itkreader", _disabled_="@is_resampled"),
                step("EnsureChannelFirstd"),
                step("Orientationd", axcodes=axcodes, labels=None),
                step("Spacingd", pixdim=list(pixdim), _disabled_="@is_resampled"),
                step("ScaleIntensityRanged", a_min=-900, a_max=1900.0, b_min=0, b_max=1, clip=True),
                step("EnsureTyped"),
            ],
        },
        "handlers": [
            {"_target_": "scripts.Saver", "output_transform": "$lambda x: [@device for _ in x]"},
            {
                "_target_": "CheckpointLoader",
                "load_path": "$@bundle_root + '/models/best.pt'",
                "load_dict": {"net": "@network"},
            },
        ],
    }


def as_monai_runs_it(config):
    """The detector and the preprocessing, from MONAI's own parser, for scans of any spacing."""
    parser = ConfigParser(json.loads(json.dumps(config)))
    parser["preprocessing#transforms#4#_disabled_"] = False
    torch.manual_seed(0)
    detector = parser.get_parsed_content("detector")
    parser.get_parsed_content("detector_ops")
    # As initialised, all scores would be 0.01, all boxes anchors, and all norms the identity.
    detector.network.classification_head.cls_logits.bias.data.zero_()
    for name, values in detector.network.state_dict().items():
        if name.endswith(("running_mean", "bbox_reg.bias")):
            values.normal_(std=0.1)
    return detector.eval(), parser.get_parsed_content("preprocessing")


def write_bundle(folder, config, weights):
    for name in ("configs", "models"):
        (folder / name).mkdir(parents=True, exist_ok=True)
    about = {"version": "0.1.2", "task": "Finding lung nodules", "copyright": "(c) The tests"}
    (folder / "configs/metadata.json").write_text(json.dumps(about))
    (folder / "configs/inference.json").write_text(json.dumps(config))
    (folder / "LICENSE").write_text("\n   Made-up License\n   Version 7\n\nTerms follow.\n")
    torch.save(weights, folder / "models/best.pt")
    return folder
