"""A case's `inputs`."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, TypeVar

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from hil.config import HostPath, Strict
from hil.config.fields import problem_at

MAX_SAMPLES = 1000
EVERY_INPUT = "*"

T = TypeVar("T")


def _by_input(value: Any) -> Any:
    return value if isinstance(value, Mapping) else {EVERY_INPUT: value}


def _listed(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


def _rising(span: tuple[float, float]) -> tuple[float, float]:
    if span[0] > span[1]:
        raise ValueError("the low end must come first, as in [0, 255]")
    return span


# A mapping from an input's name or position, or else one value for all inputs.
PerInput = Annotated[dict[str | int, T], BeforeValidator(_by_input)]
Globs = Annotated[tuple[HostPath, ...], BeforeValidator(_listed), Field(min_length=1)]
InputShape = Annotated[tuple[Annotated[int, Field(ge=1)], ...], BeforeValidator(_listed)]
AnyCase = BeforeValidator(lambda value: value.lower() if isinstance(value, str) else value)
Span = Annotated[tuple[float, float], AfterValidator(_rising)]


class InputsConfig(Strict):
    random: int = Field(default=4, ge=1, le=MAX_SAMPLES)
    seed: int = Field(default=0, ge=0)
    range: PerInput[Span] = Field(default_factory=dict)
    shapes: PerInput[InputShape] = Field(default_factory=dict)
    files: PerInput[Globs] = Field(default_factory=dict)
    every: int = Field(default=1, ge=1)
    resize: Annotated[Literal["stretch", "letterbox", "crop", "none"], AnyCase] = "stretch"
    layout: Annotated[Literal["nhwc", "nchw"] | None, AnyCase] = None
    color: Annotated[Literal["rgb", "bgr"], AnyCase] = "rgb"
    mean: tuple[float, ...] = ()
    std: tuple[Annotated[float, Field(gt=0)], ...] = ()
    sample_rate: int = Field(default=16_000, ge=1000, le=384_000)

    @model_validator(mode="after")
    def _one_source(self) -> "InputsConfig":
        if self.files and "random" in self.model_fields_set:
            raise problem_at("random", "'random' and 'files' exclude each other. Keep one of them.")
        return self
