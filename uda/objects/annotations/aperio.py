"""The XML of Aperio's ImageScope."""

from pathlib import Path

from defusedxml import ElementTree

from uda.errors import UserError
from uda.objects.annotations.geometry import Outline, Role, as_ring, box, ellipse

FREEHAND, RECTANGLE, ELLIPSE = "0", "1", "2"  # the other types are arrows, rulers and marks


def read_aperio(path: Path) -> list[Outline]:
    root = ElementTree.parse(path).getroot()
    if root.tag != "Annotations":
        raise UserError("it is not an Aperio annotation file, whose root is <Annotations>.")
    outlines = []
    for region in root.iter("Region"):
        kind, points = region.get("Type", FREEHAND), [(each.get("X"), each.get("Y")) for each in region.iter("Vertex")]
        if kind not in (FREEHAND, RECTANGLE, ELLIPSE) or len(points) < (3 if kind == FREEHAND else 2):
            continue
        ring = as_ring(points)
        if len(ring) == 2:
            ring = (ellipse if kind == ELLIPSE else box)(*ring.ravel())
        outlines.append(Outline([[ring]], Role.HOLE if region.get("NegativeROA") == "1" else Role.DRAWN))
    if not outlines and any(each is not None for each in (root.find(".//Region"), root.find(".//Coordinate"))):
        raise UserError("it holds no closed outline of Aperio's. Export areas, from ImageScope or as GeoJSON.")
    return outlines
