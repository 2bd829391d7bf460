"""Writes a case's chain of delegates as code for the user's own application."""

from typing import Literal

from jinja2 import Environment, PackageLoader, StrictUndefined

from hil.export.chain import ExportedChain, c_string

Language = Literal["c", "python"]
_TEMPLATES = {"c": "chain.h.j2", "python": "chain.py.j2"}


def source_code(chain: ExportedChain, language: Language) -> str:
    environment = Environment(
        loader=PackageLoader(__name__),
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters |= {"c": c_string, "py": ascii}
    return environment.get_template(_TEMPLATES[language]).render(chain=chain, name=chain.name)
