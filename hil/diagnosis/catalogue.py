"""What each cause means, for `hil explain CODE` and the release page. The text is in causes.md."""

import re
from functools import cache
from importlib.resources import files


def explanation_of(code: str) -> tuple[str, ...]:
    """Paragraphs of plain text, with `code` in backticks. Empty for a code that this release does not have."""
    return explanations().get(code, ())


@cache
def explanations() -> dict[str, tuple[str, ...]]:
    text = files("hil.diagnosis").joinpath("causes.md").read_text(encoding="utf-8")
    _, *parts = re.split(r"^## (.+)$", text, flags=re.MULTILINE)
    return {
        code: tuple(" ".join(paragraph.split()) for paragraph in entry.strip().split("\n\n"))
        for code, entry in zip(parts[::2], parts[1::2], strict=True)
    }
