"""What a user should know before trusting an image's figures."""

from uda.measure.tally import Tally

MOST_OFF, FEWEST = 2.0, 10  # how far the found diameter may be from the expected one; of how many nuclei
LEAST_TISSUE, MOST_BLURRED = 0.1, 0.4  # of an image, and of its tissue
SETTLE = "Look at the overlay, and give --pixel-size or --diameter if it is wrong."
BLURRED = "Much of it is out of focus, so nuclei may be missed. Image it again, or keep to what is sharp with --region."
BROWN_OUTSIDE = (
    "Its brown lies mostly outside the nuclei, so their share is no score of it, and the summary gives none. "
    "Give --cells with --positive-in membrane or cytoplasm, or insist with --positive-in nucleus."
)


def doubts_about(tally: Tally, is_filtered: bool, is_given: bool) -> list[str]:
    """`is_filtered`: some nuclei were not wanted. `is_given`: they came as labels, so their scale is in no doubt."""
    doubts = list(tally.raster.calibration.doubts) if is_given else _of_finding(tally, is_filtered)
    return doubts + [BROWN_OUTSIDE] * tally.is_brown_outside


def _of_finding(tally: Tally, is_filtered: bool) -> list[str]:
    """Those of its calibration, or else where the nuclei disagree with it."""
    scale, count, found = tally.scale, tally.count, tally.diameter
    if not count and tally.raster.calibration.light.is_noisy:  # an empty well
        return []
    blurred = [BLURRED] * (tally.blurred_share > MOST_BLURRED)
    if doubts := [*blurred, *tally.raster.calibration.doubts, *scale.doubts]:
        return doubts
    if scale.diameter and not count and not is_filtered:
        return ["It seems to show nuclei, but none was found. Check its --stain, --channel and --diameter."]
    if not is_filtered and tally.is_glow_outside:
        return ["Most of its signal lies outside what was outlined, so it may show no nuclei. Check its --channel."]
    if not scale.diameter:
        is_stained = not tally.raster.calibration.light.fluorescent and bool(tally.tissue.mean() > LEAST_TISSUE)
        is_unscaled = not tally.raster.pixel_size and (count >= FEWEST or is_stained)
        return [f"No nuclei showed from which to tell its scale, and it may be too coarse. {SETTLE}"] * is_unscaled
    if found is None or count < FEWEST:
        return []
    if not 1 / MOST_OFF < found / scale.diameter < MOST_OFF:
        return [f"The nuclei found are {found:.0f} px wide, where {scale.diameter:.0f} px were expected. {SETTLE}"]
    return []
