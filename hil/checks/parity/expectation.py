"""Declares the keys under a case's `parity`."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, ClassVar, Literal

from pydantic import (
    Field,
    ModelWrapValidatorHandler,
    NonNegativeInt,
    field_serializer,
    field_validator,
    model_validator,
)

from hil.answers.kinds import BoxFormat
from hil.config import HostPath, Strict


class DetectionLimits(Strict):
    short_form: ClassVar[str | None] = "format"

    format: BoxFormat | None = None
    min_score: float | None = Field(default=None, ge=0, le=1)
    min_iou: float | None = Field(default=None, gt=0, le=1)
    max_score_diff: float | None = Field(default=None, ge=0, le=1)
    min_matched: float | None = Field(default=None, gt=0, le=1)

    @property
    def has_numbers(self) -> bool:
        """Whether the user gave any limit. If not, the limit comes from the model's own noise."""
        return (self.min_iou, self.max_score_diff, self.min_matched) != (None, None, None)


class MaskLimits(Strict):
    short_form: ClassVar[str | None] = "min_iou"

    min_iou: float | None = Field(default=None, gt=0, le=1)
    threshold: float | None = None

    @property
    def has_numbers(self) -> bool:
        return (self.min_iou, self.threshold) != (None, None)


class OutputLimits(Strict):
    """Limits on an output, all of which must hold. If none applies, the limit comes from the model's own noise."""

    skip: str | None = None
    max_steps: int | None = Field(default=None, ge=0, le=2**64)
    max_abs: float | None = Field(default=None, ge=0)
    max_rel: float | None = Field(default=None, ge=0)
    min_cosine: float | None = Field(default=None, ge=-1, le=1)
    top_k: int | None = Field(default=None, ge=1, le=2**32)
    detections: DetectionLimits | None = None
    mask: MaskLimits | None = None

    @field_validator("detections", "mask", mode="before")
    @classmethod
    def _switch(cls, value: Any) -> Any:
        switches: dict[str, Any] = {"true": {}, "false": None}
        return switches.get(str(value).lower(), str(value) if isinstance(value, float) else value)

    @field_validator("skip")
    @classmethod
    def _reason(cls, reason: str | None) -> str | None:
        if reason is not None and reason.strip().lower() in ("", "true", "false", "yes", "no"):
            raise ValueError("give the reason, as in `skip: the model samples at random`, or remove the key")
        return reason


class GoldenFiles(Strict):
    """A reference that is read from files of known good outputs."""

    files: HostPath
    _as_written: str = ""

    @model_validator(mode="wrap")
    @classmethod
    def _keep_spelling(cls, data: Any, validate: ModelWrapValidatorHandler[Any]) -> Any:
        golden = validate(data)
        if isinstance(data, Mapping):
            golden._as_written = str(data["files"])
        return golden

    @field_serializer("files", when_used="json")
    def _spelling(self, _files: Path) -> str:
        """Keep the path as the user wrote it, so that a suggested line does not contain this machine's folders."""
        return self._as_written


class NodeOptions(Strict):
    """The options of the comparison node by node."""

    ignore: tuple[NonNegativeInt, ...] = ()


class ParityExpectation(OutputLimits):
    nodes: NodeOptions | Literal[False] = NodeOptions()
    reference: Literal["host", "host-xnnpack", "board-cpu"] | GoldenFiles = "host"
    # The keys are names or positions of outputs. An output's own limits replace the general ones.
    outputs: dict[str | int, OutputLimits] = Field(default_factory=dict)

    @field_validator("nodes", mode="before")
    @classmethod
    def _nodes(cls, value: Any) -> Any:
        """Accept a switch or a mapping in one validator, so that a mistake gets one message and not two."""
        switch = str(value).lower()
        if switch in ("false", "no", "off"):
            return False
        return NodeOptions() if switch in ("true", "yes", "on") else NodeOptions.model_validate(value)
