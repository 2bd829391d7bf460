"""Declares the keys under a case's `accuracy`."""

from typing import Annotated, Any, ClassVar, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from hil.config import HostPath, Strict

ScoreName = Literal["top1", "top5", "map", "map50", "mask_map", "keypoint_map", "miou"]
TITLES: dict[ScoreName, str] = {
    "top1": "top-1",
    "top5": "top-5",
    "map": "mAP",
    "map50": "mAP50",
    "mask_map": "mask mAP",
    "keypoint_map": "keypoint mAP",
    "miou": "mIoU",
}
USUAL_MAX_DROP = 0.01


def _fraction(value: float) -> float:
    if not 0 <= value <= 1:
        raise ValueError("scores go from 0 to 1." + (f" Write {value / 100:g} for {value:g}%." if value > 1 else ""))
    return value


def _any_spelling(key: Any) -> Any:
    return key.lower().replace("top-", "top").replace("top_", "top") if isinstance(key, str) else key


ScoreLimits = dict[Annotated[ScoreName, BeforeValidator(_any_spelling)], Annotated[float, AfterValidator(_fraction)]]


class AccuracyExpectation(Strict):
    short_form: ClassVar[str | None] = "data"

    data: HostPath
    images: HostPath | None = None
    limit: int | None = Field(default=None, ge=1)
    seed: int = Field(default=0, ge=0)
    classes: tuple[str, ...] = ()
    class_offset: int = Field(default=0, ge=-1000, le=1000)
    min: ScoreLimits = Field(default_factory=dict)
    max_drop: ScoreLimits = Field(default_factory=dict)
    reference: Literal["host", "host-xnnpack", "board-cpu"] | None = None  # By default, the same as parity's.
    reference_model: HostPath | None = None
