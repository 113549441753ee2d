"""The phantom's organs. Positions are LPS millimetres from the middle of the upper abdomen."""

from dataclasses import dataclass

import numpy as np

from ...core.phase import Phase
from ...core.volume import Array
from .shapes import Canvas, Shape, blend

_FAT, _MUSCLE, _LUNG, _BILE = -100, 52, -840, 12


@dataclass(frozen=True)
class Contrast:
    """Hounsfield units that depend on the phase."""

    liver: float
    aorta: float
    portal_vein: float
    hepatic_vein: float
    spleen: float
    kidney: float
    bowel: float


CONTRASTS: dict[Phase, Contrast] = {
    "unenhanced": Contrast(56, 42, 42, 42, 48, 34, 35),
    "arterial": Contrast(68, 320, 95, 48, 115, 170, 65),
    "portal": Contrast(108, 165, 175, 165, 118, 185, 80),
    "delayed": Contrast(84, 105, 104, 100, 86, 130, 62),
}


def paint_body(canvas: Canvas, contrast: Contrast) -> Array:
    """Paint everything but lesions, and return how much of each voxel is liver."""
    cavity = _body_wall(canvas)
    _chest(canvas, cavity, contrast)
    _abdomen(canvas, cavity, contrast)
    liver = _liver(canvas, cavity, contrast)
    _spine_and_great_vessels(canvas, contrast)
    return liver


def _body_wall(canvas: Canvas) -> Shape:
    skin = canvas.ellipsoid((0, 0, 40), (168, 124, 900))
    canvas.paint(skin, 20)
    canvas.paint(skin.shrunk(2), _FAT)
    wall = skin.shrunk(13)
    x, y, z = canvas.positions(skin.region)
    between_muscles = np.abs(wall.depth - 7) < 0.7
    canvas.paint(wall, np.where(between_muscles, np.float32(-10), np.float32(_MUSCLE)))
    # Ribs slope down towards the front, and stop short of the belly.
    height = z - 0.35 * y
    across_rib = np.hypot((height % 27 - 13.5) * 0.6, wall.depth - 10)
    ribbed = (height > -75 + 0.9 * np.maximum(-y, 0)) & (np.abs(x) > 28)
    ribs = Shape(skin.region, np.where(ribbed, 4.6 - across_rib, np.float32(-9)))
    canvas.paint(ribs, np.where(ribs.depth > 2.2, np.float32(220), np.float32(650)))
    back = canvas.depth_in(skin.region, (0, 92, 40), (62, 42, 900))
    cavity = Shape(skin.region, -blend(16 - wall.depth, back, 14))
    canvas.paint(cavity, _FAT)
    return cavity


def _diaphragm(canvas: Canvas, shape: Shape) -> Array:
    """Millimetres above the two domes."""
    x, y, z = canvas.positions(shape.region)
    right = 72 - ((x + 62) / 11) ** 2 - (y / 11.5) ** 2
    left = 56 - ((x - 62) / 11) ** 2 - (y / 11.5) ** 2
    return np.asarray(z - blend(right, left, 50))


def _chest(canvas: Canvas, cavity: Shape, contrast: Contrast) -> None:
    middle = canvas.depth_in(cavity.region, (6, 5, 120), (30, 125, 400))
    apex = canvas.depth_in(cavity.region, (0, 5, 60), (175, 135, 175))
    depth = np.minimum(np.minimum(cavity.depth, -middle), apex)
    lungs = Shape(cavity.region, np.minimum(depth, 0.6 * _diaphragm(canvas, cavity) - 2))
    canvas.paint(lungs, _LUNG)
    # Vessels fade out towards the pleura, as real ones thin out. Blunt ends would be nodules.
    outer = np.minimum(np.minimum(cavity.depth, apex), 0.6 * _diaphragm(canvas, cavity))
    in_lungs = canvas.mask(lungs)
    in_lungs[cavity.region] *= np.clip((outer - 6) / 30, 0, 1)
    for side in (-1, 1):
        for direction in ((50, -25, 25), (50, 25, 20), (45, 30, -35), (25, 5, 50)):
            hilum, outward = np.array([20.0 * side, 12, 140]), np.multiply(direction, (side, 1, 1))
            _tree(canvas, hilum, outward, 4, contrast.aorta, in_lungs, tapers=True)
    heart = canvas.ellipsoid((22, -32, 104), (62, 44, 44), turn=-35)
    canvas.paint(heart.shrunk(-3), _FAT)
    canvas.paint(heart, contrast.bowel)
    canvas.paint(canvas.ellipsoid((42, -30, 104), (32, 20, 28), turn=-35), contrast.aorta)
    canvas.paint(canvas.ellipsoid((-2, -38, 106), (28, 22, 30), turn=-35), contrast.hepatic_vein)
    canvas.paint(canvas.tube(np.array([0, 8, 160]), np.array([0, 0, 260]), 8), -1000)


def _abdomen(canvas: Canvas, cavity: Shape, contrast: Contrast) -> None:
    below = Shape(cavity.region, np.minimum(cavity.depth - 2, -0.6 * _diaphragm(canvas, cavity)))
    inside, rng = canvas.mask(below), canvas.rng
    for _ in range(34):
        start = rng.uniform((-70, -75, -190), (115, 0, -55))
        loop = canvas.tube(start, start + rng.normal(0, 20, 3), rng.uniform(8, 14))
        canvas.paint(loop.shrunk(-2), _FAT, inside)
        canvas.paint(loop, contrast.bowel, inside)
        canvas.paint(loop.shrunk(3), rng.choice([20.0, 35.0, 50.0, -900.0]).item(), inside)
    spleen = canvas.ellipsoid((98, 42, 0), (54, 27, 52), turn=-52)
    canvas.paint(spleen, contrast.spleen, inside)
    canvas.paint(canvas.ellipsoid((38, -2, -48), (52, 11, 15), turn=22), contrast.bowel + 15)
    stomach = canvas.ellipsoid((66, -22, 2), (40, 32, 48), turn=40)
    canvas.paint(stomach, contrast.bowel, inside)
    fluid_level = canvas.positions(stomach.region, warped=False)[1] > -34
    canvas.paint(stomach.shrunk(5), np.where(fluid_level, np.float32(15), np.float32(-980)), inside)
    for side, height in ((-1, -108), (1, -88)):
        kidney = canvas.ellipsoid((66 * side, 42, height), (30, 24, 52), turn=45 * side)
        medulla = np.clip(canvas.texture(kidney.region, 3), 0, 1) * (kidney.depth > 5)
        canvas.paint(kidney, contrast.kidney * (1 - 0.4 * medulla))
        canvas.paint(canvas.ellipsoid((56 * side, 33, height), (16, 7, 24), turn=45 * side), -60)
        canvas.paint(canvas.ellipsoid((33 * side, 46, -170), (16, 18, 95)), _MUSCLE)


def _liver(canvas: Canvas, cavity: Shape, contrast: Contrast) -> Array:
    region = cavity.region
    right_lobe = canvas.depth_in(region, (-88, 0, 8), (72, 98, 112))
    left_lobe = canvas.depth_in(region, (-8, -58, 22), (74, 34, 52), turn=-8)
    hollow = blend(
        canvas.depth_in(region, (-28, 14, -84), (66, 78, 72)),
        canvas.depth_in(region, (4, 40, 0), (44, 42, 400)),
        12,
    )
    depth = -blend(-blend(right_lobe, left_lobe, 26), hollow, 12)
    depth = -blend(-depth, -np.minimum(cavity.depth - 1, -0.6 * _diaphragm(canvas, cavity)), 6)
    liver = Shape(region, depth)
    canvas.paint(liver.shrunk(-2), _FAT, canvas.mask(Shape(region, hollow + 14)))
    canvas.paint(liver, contrast.liver)
    inside = canvas.mask(liver.shrunk(4))
    porta, outlet = np.array([-42.0, -10, -8]), np.array([-27.0, 8, 52])
    for direction in ((-42, -14, 6), (-38, 30, -6), (12, -40, 20), (-46, 0, -34)):
        _tree(canvas, porta, np.array(direction, float), 4.6, contrast.portal_vein, inside)
    for direction in ((-48, 22, -22), (-26, -42, -22), (24, -48, -14)):
        _tree(canvas, outlet, np.array(direction, float), 4.0, contrast.hepatic_vein, inside)
    canvas.paint(canvas.tube(porta, np.array([0.0, -8, -55]), 6), contrast.portal_vein)
    gallbladder = canvas.ellipsoid((-56, -46, -52), (14, 24, 19), turn=-20)
    canvas.paint(gallbladder.shrunk(-1.5), contrast.bowel - 20)
    canvas.paint(gallbladder, _BILE)
    return np.asarray(canvas.mask(liver) * (1 - canvas.mask(gallbladder.shrunk(-1.5))))


def _spine_and_great_vessels(canvas: Canvas, contrast: Contrast) -> None:
    body = canvas.ellipsoid((0, 48, 0), (20, 17, 2000))
    is_disc = canvas.positions(body.region)[2] % 29 < 6
    bone = np.where(body.depth < 2, 520, 170 + 25 * canvas.texture(body.region, 1))
    canvas.paint(body, np.where(is_disc, 85, bone).astype(np.float32))
    arch = canvas.ellipsoid((0, 76, 0), (15, 13, 2000))
    is_gap = canvas.positions(arch.region)[2] % 29 < 8
    canvas.paint(arch, np.where(is_gap, np.float32(70), np.float32(480)))
    canvas.paint(canvas.ellipsoid((0, 74, 0), (9, 8, 2000)), 25)
    for height in range(-188, 240, 29):
        canvas.paint(canvas.ellipsoid((0, 97, height), (3.5, 13, 9)), 450)
    canvas.paint(
        canvas.tube(np.array([12, 17, -250]), np.array([19, 21, 185]), 11.5), contrast.aorta
    )
    cava = canvas.tube(np.array([-22, 16, -250]), np.array([-26.6, 8.6, 60]), 10.5)
    canvas.paint(cava, 0.85 * contrast.hepatic_vein)


def _tree(
    canvas: Canvas,
    start: Array,
    direction: Array,
    radius: float,
    hounsfield: float,
    within: Array,
    tapers: bool = False,
) -> None:
    end = start + direction
    radii = (0.55 * radius, 0.34 * radius if radius > 1.5 else -0.8) if tapers else (radius, radius)
    canvas.paint(canvas.tube(start, end, *radii), hounsfield, within)
    if radius > 1.5:
        bend = np.cross(direction, canvas.rng.normal(size=3))
        bend *= 0.4 * np.linalg.norm(direction) / np.linalg.norm(bend)
        for branch in (0.6 * direction + bend, 0.6 * direction - bend):
            _tree(canvas, end, branch, 0.62 * radius, hounsfield, within, tapers)
