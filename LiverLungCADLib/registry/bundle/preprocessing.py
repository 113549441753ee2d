"""What a bundle's network sees of a scan: its axes, spacing and scale."""

from dataclasses import dataclass
from typing import Any, Literal

from ...util.records import from_plain
from ..card import InputSpec
from .config import Call, Config, call_to

_AXES = ("LR", "PA", "SI")
_LEAVE_VALUES_ALONE = ("EnsureChannelFirst", "AddChannel", "EnsureType", "ToTensor", "ToDevice")
_NEEDED = ("Orientation", "Spacing", "ScaleIntensityRange")
_ABOUT_THE_DICTIONARY = ("keys", "allow_missing_keys", "meta_keys", "meta_key_postfix", "dtype")
_SPACING_MM = (0.3, 10)


@dataclass(frozen=True, kw_only=True)
class BundleInput(InputSpec):
    """A bundle's input: beside the window, its own axis order, spacing and range of values."""

    axes: tuple[int, ...]
    """For each axis of the network: 0 if it runs along L, 1 along P, and 2 along S."""
    reversed_axes: tuple[int, ...]
    """Those of L, P and S that the network sees from the other end."""
    spacing_mm: tuple[float, ...]
    """Along L, P and S."""
    value_range: tuple[float, float]
    """What the ends of the window become."""


@dataclass(frozen=True)
class _Steps:
    axcodes: str
    pixdim: tuple[float, float, float]
    a_min: float
    a_max: float
    b_min: float
    b_max: float
    clip: Literal[True]
    mode: Literal["bilinear", "trilinear"] = "bilinear"
    padding_mode: Literal["border"] = "border"
    labels: Literal[None] = None


def read_input(config: Config) -> BundleInput:
    """The input that a bundle's transforms make. A ValueError names what is unsupported."""
    transforms = _transforms(config)
    values: dict[str, Any] = {}
    for transform in transforms.values():
        values |= transform.arguments(*_Steps.__annotations__, ignored=_ABOUT_THE_DICTIONARY)
    steps = from_plain(_Steps, values)
    axes = tuple(axis for code in steps.axcodes for axis in range(3) if code in _AXES[axis])
    if sorted(axes) != [0, 1, 2] or len(steps.axcodes) != 3:
        raise ValueError(f"axcodes must be three letters such as RAS, not {steps.axcodes!r:.20}")
    if not all(_SPACING_MM[0] <= step <= _SPACING_MM[1] for step in steps.pixdim):
        raise ValueError(f"pixdim must be from {_SPACING_MM[0]} to {_SPACING_MM[1]} mm")
    spacing = tuple(steps.pixdim[axes.index(axis)] for axis in range(3))
    order = list(transforms)
    if order.index("Spacing") < order.index("Orientation") and spacing != steps.pixdim:
        raise ValueError("Spacingd comes before Orientationd, so pixdim depends on the file")
    return BundleInput(
        (steps.a_min, steps.a_max),
        min(spacing[:2]),
        spacing[2],
        axes=axes,
        reversed_axes=tuple(axis for axis in range(3) if _AXES[axis][1] in steps.axcodes),
        spacing_mm=spacing,
        value_range=(steps.b_min, steps.b_max),
    )


def _transforms(config: Config) -> dict[str, Call]:
    listed = call_to(config.get("preprocessing"), "preprocessing", "Compose").named.get(
        "transforms"
    )
    found: dict[str, Call] = {}
    for transform in listed if isinstance(listed, list) else [listed]:
        if not isinstance(transform, Call) or not isinstance(transform.disabled, bool):
            raise ValueError(f"its preprocessing depends on code, at {transform!r:.80}")
        name = transform.name.removesuffix("Dict").removesuffix("D").removesuffix("d")
        if name == "LoadImage" and transform.named.get("affine_lps_to_ras", True) is not True:
            if not transform.disabled:
                raise ValueError("without affine_lps_to_ras, its axcodes could mean either side")
        # The zoo's bundle turns Spacingd off because its own scans were resampled beforehand.
        if name in ("LoadImage", *_LEAVE_VALUES_ALONE) or (
            transform.disabled and name != "Spacing"
        ):
            continue
        if name not in _NEEDED or name in found:
            twice = "a second " if name in found else ""
            raise ValueError(f"{twice}{transform.name} in its preprocessing is not supported")
        found[name] = transform
    if missing := [name for name in _NEEDED if name not in found]:
        raise ValueError(f"its preprocessing has no {missing[0]}d, so its input is unknown")
    return found
