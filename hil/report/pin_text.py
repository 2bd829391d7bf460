"""The outcome of `hil pin`, for the terminal and for programs."""

import os
from collections import defaultdict
from typing import Any

from hil.release.pinning import PinOutcome
from hil.text import count


def pin_json(outcome: PinOutcome) -> dict[str, Any]:
    return {
        "written": [os.path.relpath(file) for file in outcome.written],
        "pinned": [{"suite": pin.subject.suite, "name": pin.name, "expect": pin.expect} for pin in outcome.pinned],
        "left_out": [{"suite": pin.subject.suite, "name": pin.name, "reason": pin.refusal} for pin in outcome.left_out],
        "notes": _notes(outcome),
        "diff": "\n".join(_diff(outcome)),
    }


def pin_lines(outcome: PinOutcome) -> list[str]:
    lines = [*_diff(outcome), *_notes(outcome)]
    lines += [f"left out {pin.name}: {pin.refusal}" for pin in outcome.left_out]
    if not outcome.pins:
        lines.append("The runs have no result of a suite. Run pytest first.")
    verb = "Would pin" if outcome.is_dry_run else "Pinned"
    advice = "Next: pytest" if outcome.written else "No file changed."
    return [*lines, f"{verb} {count(len(outcome.pinned), 'target')}. {advice}"]


def _diff(outcome: PinOutcome) -> list[str]:
    return [line for edit in outcome.edits for line in edit.diff()]


def _notes(outcome: PinOutcome) -> list[str]:
    """Give each note once, after the names of all the targets that have it."""
    targets_by_note = defaultdict(list)
    for pin in outcome.pins:
        if not pin.refusal:
            for note in pin.notes:
                targets_by_note[note].append(pin.name)
    return [f"{', '.join(names)}: {note}" for note, names in targets_by_note.items()]
