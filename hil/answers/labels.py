"""The names of a model's classes."""

from collections.abc import Sequence

_BACKGROUND = ("background", "???", "__background__", "_background_", "bg", "unlabeled", "dummy")
_COUNTS_WITH_BACKGROUND = (21, 91, 1001)  # Pascal VOC, COCO and ImageNet. Elsewhere a name may simply be missing.


def fit_labels(labels: Sequence[str], class_count: int | None) -> tuple[str, ...]:
    """Lists and models differ in whether they count the background. Empty when the list is for another model."""
    if not labels or class_count in (None, len(labels)):
        return tuple(labels)
    has_background = labels[0].lower() in _BACKGROUND
    if has_background and class_count == len(labels) - 1:
        return tuple(labels[1:])
    if not has_background and class_count == len(labels) + 1 and class_count in _COUNTS_WITH_BACKGROUND:
        return ("background", *labels)
    return ()
