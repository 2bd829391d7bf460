"""How a suite asks for one of a board's delegates."""

from typing import Annotated, Any

from pydantic import BeforeValidator, Field, NonNegativeInt

from hil.config import BoardPath, Name, Strict


def _as_text(options: Any) -> Any:
    """Python tests may give numbers and booleans where YAML always gives text."""
    if not isinstance(options, dict):
        return options
    spelt = {key: str(value).lower() for key, value in options.items() if isinstance(value, bool | int | float)}
    return {**options, **spelt}


class DelegateUse(Strict):
    short_form = "name"

    name: Name
    path: BoardPath | None = None
    options: Annotated[dict[str, str], BeforeValidator(_as_text)] = Field(default_factory=dict)
    exclude_nodes: tuple[NonNegativeInt, ...] = ()
    optional: bool = False
