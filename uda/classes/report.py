"""A classifier's report: how it does on held-out images, and which nuclei are most worth marking next."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np

from uda.classes.fields import UNMARKED, Field
from uda.console import say
from uda.evaluation.classes import class_scores, confusion_of
from uda.io.atomic import write_json, write_text
from uda.measure.classifier import Classifier
from uda.report.page import embedded, templates
from uda.results.folder import confined

SUGGESTED, APART = 48, 64  # nuclei, and the least distance between them in the classifier's pixels
CROP, ENLARGED = 56, 3


class Suggestion(NamedTuple):
    lead: float  # of its likeliest class's probability over the next one's
    field: Field
    nucleus: int
    rivals: tuple[int, int]


def write_class_report(
    folder: Path,
    classifier: Classifier,
    marked: Sequence[Field],
    target: Sequence[Field],
    held_out: Sequence[Field],
    trials: Sequence[np.ndarray],
) -> dict[str, Any]:
    """`trials` are the probabilities in the held-out fields, from before they were learnt."""
    names, none = classifier.card.names, np.empty(0, int)
    true = np.concatenate([none, *(field.classes for field in held_out)])
    found = np.concatenate([none, *(each.argmax(axis=1) for each in trials)])
    scores = class_scores(confusion_of(true[true != UNMARKED], found[true != UNMARKED], len(names)), names)
    scores["held_out"] = list(dict.fromkeys(field.image for field in held_out))
    if held_out:
        say(f"Held out, {scores['accuracy']:.0%} of {scores['matched']:,} marked nuclei got their class")
    suggestions, by_image = _suggestions(classifier, [*marked, *target]), defaultdict(list)
    for each in suggestions:
        by_image[each.field.image].append(each.field.centres[each.nucleus].round(1).tolist())
    for image, points in by_image.items():
        features = [_feature(point) for point in points]
        write_json(
            folder / "to_mark" / f"{confined(image)}.geojson", {"type": "FeatureCollection", "features": features}
        )
    classes = np.concatenate([field.classes for field in marked])
    page = (
        templates()
        .get_template("classes.html")
        .render(
            card=classifier.card,
            scores=scores,
            is_one_image=len({field.image for field in marked}) == 1,
            counts=np.bincount(classes[classes != UNMARKED], minlength=len(names)).tolist(),
            suggestions=[
                {
                    "picture": _picture(each),
                    "image": each.field.image,
                    "rivals": [names[index] for index in each.rivals],
                }
                | dict(zip("xy", each.field.centres[each.nucleus].astype(int).tolist(), strict=True))
                for each in suggestions
            ],
        )
    )
    write_json(folder / "scores.json", scores)
    write_text(folder / "report.html", page)
    return scores


def _feature(point: list[float]) -> dict:
    properties = {"objectType": "annotation", "name": "to mark"}
    return {"type": "Feature", "geometry": {"type": "Point", "coordinates": point}, "properties": properties}


def _suggestions(classifier: Classifier, fields: Sequence[Field]) -> list[Suggestion]:
    """The unmarked nuclei that it is most torn about. Each field has its turn before any has a second."""
    turns = []
    for field in fields:
        odds = classifier.probabilities(field.pixels, field.places, field.signals)
        rivals = np.argsort(-odds, axis=1)[:, :2]
        leads, taken = -np.diff(np.take_along_axis(odds, rivals, 1))[:, 0], list[int]()
        for nucleus in np.argsort(leads)[: 4 * SUGGESTED].tolist():
            is_apart = (np.hypot(*(field.places[taken] - field.places[nucleus]).T) > APART).all()
            if field.classes[nucleus] == UNMARKED and is_apart:
                turns.append((len(taken), Suggestion(leads[nucleus], field, nucleus, tuple(rivals[nucleus]))))
                taken.append(nucleus)
    return [each for _, each in sorted(turns, key=lambda turn: (turn[0], turn[1].lead))[:SUGGESTED]]


def _picture(suggestion: Suggestion) -> str:
    field, side = suggestion.field, CROP * ENLARGED
    crop = cv2.getRectSubPix(
        field.pixels[..., 2::-1].copy(), (CROP, CROP), (field.places[suggestion.nucleus] - 0.5).tolist()
    )
    crop = cv2.resize(crop, (side, side), interpolation=cv2.INTER_CUBIC)
    return embedded(
        cv2.imencode(".png", cv2.circle(crop, (side // 2,) * 2, side // 5, (60, 230, 0), 1, cv2.LINE_AA))[1].tobytes()
    )
