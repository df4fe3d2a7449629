"""ImageJ's ROIs: one `.roi`, a set as `.zip`, or a folder of them."""

import logging
import zipfile
from collections.abc import Iterable
from pathlib import Path

from roifile import ROI_TYPE, ImagejRoi

from uda.errors import UserError
from uda.io.listing import list_files
from uda.objects.annotations.geometry import Outline, as_ring, box, ellipse

AREAS = (ROI_TYPE.POLYGON, ROI_TYPE.RECT, ROI_TYPE.OVAL, ROI_TYPE.FREEHAND, ROI_TYPE.TRACED)
LARGEST_SET = 2**30

logging.getLogger("roifile").setLevel(logging.CRITICAL)  # faults are raised, with the file's name


def read_imagej(path: Path) -> list[Outline]:
    if path.suffix.lower() != ".zip":
        return _outlines(map(Path.read_bytes, list_files(path, {".roi"}) if path.is_dir() else [path]))
    with zipfile.ZipFile(path) as archive:
        members = [each for each in archive.infolist() if each.filename.lower().endswith(".roi")]
        members = [each for each in members if not Path(each.filename).name.startswith("._")]
        if archive.infolist() and not members:
            raise UserError("it holds no .roi file, so it is no ROI set of ImageJ's.")
        if sum(each.file_size for each in members) > LARGEST_SET:
            raise UserError(f"it unpacks to over {LARGEST_SET // 2**30} GiB, the limit for a ROI set.")
        return _outlines(map(archive.read, members))


def _outlines(contents: Iterable[bytes]) -> list[Outline]:
    rois = [ImagejRoi.frombytes(content) for content in contents]
    outlines = [Outline([rings]) for roi in rois if roi.roitype in AREAS and (rings := _rings(roi))]
    if rois and not outlines:
        raise UserError("it holds only points or lines. Save area selections.")
    if len(set(map(_plane, rois)) - {None}) > 1:
        raise UserError("its ROIs lie on several planes of a stack. Save a set for each plane.")
    return outlines


def _plane(roi: ImagejRoi) -> tuple[int, int] | None:
    """A hyperstack's ROIs state their channel, slice and frame; a plain stack's only a `position`. 0 is every plane."""
    if roi.z_position or roi.t_position:
        return roi.z_position or 1, roi.t_position or 1
    return (roi.position, 1) if roi.position and not roi.c_position else None


def _rings(roi: ImagejRoi) -> list:
    if roi.roitype not in (ROI_TYPE.RECT, ROI_TYPE.OVAL) or roi.composite:
        return [as_ring(ring) for ring in roi.coordinates(multi=True) if len(ring) >= 3]
    exact = (roi.xd, roi.yd, roi.xd + roi.widthd, roi.yd + roi.heightd)
    bounds = exact if roi.subpixelrect else (roi.left, roi.top, roi.right, roi.bottom)
    return [(ellipse if roi.roitype == ROI_TYPE.OVAL else box)(*bounds)]
