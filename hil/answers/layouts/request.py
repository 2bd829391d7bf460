"""What is known of a model before its layout is."""

from dataclasses import dataclass

from hil.answers.clues import Clues
from hil.answers.kinds import BoxFormat, TaskName


@dataclass(frozen=True)
class LayoutRequest:
    clues: Clues
    task: TaskName | None  # as the user or the metadata named it
    label_count: int
    box_format: BoxFormat | None
