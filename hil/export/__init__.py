"""Writes a case's chain of delegates as code for the user's own application."""

from typing import Literal

from jinja2 import Environment, PackageLoader, StrictUndefined

from hil.export.chain import ExportedChain, c_string
from hil.export.secrets import TextPart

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
    secrets = chain.secret_texts

    def c_text(text: str) -> str:
        return f"secret{list(secrets).index(text)}" if text in secrets else c_string(text)

    def python_text(text: str) -> str:
        pieces = secrets.get(text, [TextPart(text)])
        return " + ".join(f"os.environ[{each.text!a}]" if each.is_variable else ascii(each.text) for each in pieces)

    environment.filters |= {"c": c_text, "py": python_text}
    return environment.get_template(_TEMPLATES[language]).render(chain=chain, name=chain.name, secrets=secrets)
