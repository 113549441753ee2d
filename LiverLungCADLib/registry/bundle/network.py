"""A bundle's RetinaNet, anchors, box selector and sliding window, with MONAI's defaults."""

from dataclasses import dataclass
from typing import Any, Literal

from ...util.records import from_plain, require_positive, require_share
from .config import Call, Config, call_to

Triple = tuple[int, int, int]
"""Along the network's three axes."""

_RESNETS = tuple(f"resnet{depth}" for depth in (10, 18, 34, 50, 101, 152, 200))
_ONLY_FOR_TRAINING = (
    *("set_target_keys", "set_atss_matcher", "set_regular_matcher", "set_balanced_sampler"),
    *("set_hard_negative_sampler", "set_cls_loss", "set_box_regression_loss", "eval"),
)
_LARGEST_WINDOW = 1024


@dataclass(frozen=True)
class ResNet:
    """The arguments of the backbone, under MONAI's names."""

    spatial_dims: Literal[3] = 3
    n_input_channels: Literal[1] = 1
    conv1_t_size: Triple = (7, 7, 7)
    conv1_t_stride: Triple = (1, 1, 1)
    no_max_pool: bool = False
    shortcut_type: Literal["A", "B"] = "B"
    widen_factor: float = 1.0
    bias_downsample: bool = True

    def __post_init__(self) -> None:
        require_positive(self, "conv1_t_size", "conv1_t_stride", "widen_factor")
        if self.widen_factor > 2 or max(self.conv1_t_size) > 15:
            raise ValueError("widen_factor may be at most 2, and conv1_t_size at most 15")


@dataclass(frozen=True)
class Anchors:
    """The arguments of the anchor generator. Shapes are in voxels."""

    feature_map_scales: tuple[float, ...]
    base_anchor_shapes: tuple[tuple[float, float, float], ...]
    indexing: Literal["ij"] = "ij"


@dataclass(frozen=True)
class Selector:
    """Which boxes are kept: the lowest score, the most boxes, and the IoU of NMS."""

    score_thresh: float = 0.05
    topk_candidates_per_level: int = 1000
    nms_thresh: float = 0.5
    detections_per_img: int = 300
    apply_sigmoid: Literal[True] = True

    def __post_init__(self) -> None:
        require_share(self, "score_thresh", "nms_thresh")
        require_positive(self, "topk_candidates_per_level", "detections_per_img")


@dataclass(frozen=True)
class SlidingWindow:
    """The arguments of the sliding window. `roi_size` is in voxels."""

    roi_size: Triple
    sw_batch_size: int = 1
    overlap: float = 0.5
    mode: Literal["constant", "gaussian"] = "constant"
    sigma_scale: float = 0.125
    padding_mode: Literal["constant", "reflect", "replicate", "circular"] = "constant"
    cval: float = 0.0

    def __post_init__(self) -> None:
        require_positive(self, "roi_size", "sw_batch_size")
        if not 0 <= self.overlap < 1 or max(self.roi_size) > _LARGEST_WINDOW:
            raise ValueError(f"overlap must be below 1, and roi_size at most {_LARGEST_WINDOW}")


@dataclass(frozen=True)
class BundleNetwork:
    """All that is needed to rebuild a bundle's RetinaNet."""

    backbone: str
    resnet: ResNet
    returned_layers: tuple[Literal[1, 2, 3, 4], ...]
    anchors: Anchors
    num_anchors: int
    selector: Selector
    spatial_dims: Literal[3]
    num_classes: Literal[1]
    size_divisible: Triple = (1, 1, 1)
    window: SlidingWindow | None = None
    force_sliding_window: bool = False
    box_coder_weights: tuple[float, float, float, float, float, float] = (1, 1, 1, 1, 1, 1)

    def __post_init__(self) -> None:
        require_positive(self, "size_divisible", "returned_layers", "box_coder_weights")
        if len(self.anchors.feature_map_scales) != len(self.returned_layers) + 1:
            raise ValueError("feature_map_scales must be one longer than returned_layers")
        if self.num_anchors != len(self.anchors.base_anchor_shapes):
            raise ValueError("num_anchors must be the number of base_anchor_shapes")


def read_network(config: Config) -> BundleNetwork:
    """The detector that a configuration builds. A ValueError names what is unsupported."""
    # The detector takes the last three from its network, whatever it is given.
    detector = call_to(config.get("detector"), "detector", "RetinaNetDetector").arguments(
        "network",
        "anchor_generator",
        ignored=("debug", "spatial_dims", "num_classes", "size_divisible"),
    )
    network = call_to(detector.get("network"), "network", "RetinaNet").arguments(
        *("spatial_dims", "num_classes", "num_anchors", "feature_extractor", "size_divisible"),
        ignored=("use_list_output",),
    )
    pyramid = call_to(
        network.pop("feature_extractor", None), "feature_extractor", "resnet_fpn_feature_extractor"
    ).arguments(
        *("backbone", "spatial_dims", "pretrained_backbone", "returned_layers"),
        "trainable_backbone_layers",
    )
    backbone = call_to(pyramid.get("backbone"), "backbone", *_RESNETS)
    unused = ("pretrained", "progress", "feed_forward", "num_classes")
    resnet = backbone.arguments(*unused[:2], *ResNet.__annotations__, ignored=unused)
    anchors = call_to(
        detector.get("anchor_generator"), "anchor_generator", "AnchorGeneratorWithAnchorShape"
    )
    values = {
        **_in_threes(network, "size_divisible"),
        "backbone": backbone.name,
        "resnet": _in_threes(resnet, "conv1_t_size", "conv1_t_stride"),
        "returned_layers": pyramid.get("returned_layers", [1, 2, 3]),
        "anchors": anchors.arguments(*Anchors.__annotations__),
        **_settings(config),
    }
    return from_plain(BundleNetwork, values)


def _settings(config: Config) -> dict[str, Any]:
    steps = config.get("detector_ops")
    settings: dict[str, Any] = {"selector": {}}
    for step in steps if isinstance(steps, list) else [steps]:
        match step:
            case Call("set_box_selector_parameters"):
                settings["selector"] = step.arguments(*Selector.__annotations__)
            case Call("set_sliding_window_inferer"):
                unused = ("sw_device", "device", "progress", "cache_roi_weight_map")
                window = step.arguments(*SlidingWindow.__annotations__, *unused, ignored=unused)
                settings["window"] = _in_threes(window, "roi_size")
            case Call("set_box_coder_weights"):
                settings["box_coder_weights"] = step.arguments("weights").get("weights")
            case Call(name) if name in _ONLY_FOR_TRAINING:
                pass
            case _:
                raise ValueError(
                    f"detector_ops must hold the detector's settings, not {step!r:.80}"
                )
    inferer = config.get("inferer")
    forced = isinstance(inferer, Call) and inferer.named.get("force_sliding_window", False)
    return {**settings, "force_sliding_window": forced}


def _in_threes(values: dict[str, Any], *names: str) -> dict[str, Any]:
    """MONAI takes one number for all three axes."""
    return values | {name: [values[name]] * 3 for name in names if type(values.get(name)) is int}
