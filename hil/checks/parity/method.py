"""Decides how each output is compared."""

from dataclasses import dataclass
from typing import Literal

from hil.answers import Task
from hil.checks.parity.against_noise import AgainstNoise
from hil.checks.parity.outputs import OutputInfo
from hil.checks.parity.user_limits import UserLimits

ANSWERS = {
    "classify": "classes",
    "detect": "detections",
    "instances": "detections and masks",
    "segment": "masks",
    "pose": "poses",
    "embed": "embeddings",
}
# How an output is compared with the model's own noise. `shapes` means masks and keypoints only, because the user's
# limits cover the boxes. `empty` means that the model finds nothing. Any two empty answers agree, so the output is
# compared as a tensor, and it also fails if the board invents objects.
Default = Literal["answer", "answer and tensor", "shapes", "boxes", "empty", "tensor"]


@dataclass(frozen=True)
class ComparisonMethod:
    output: OutputInfo
    task: Task
    limits: tuple[str, ...] = ()  # the keys of the user's limits that apply to the output
    default: Default | None = None
    skip: str | None = None

    @property
    def as_tensor(self) -> bool:
        return self.default in ("answer and tensor", "empty", "tensor")

    @property
    def as_answer(self) -> bool:
        return self.default in ("answer", "answer and tensor")

    def __str__(self) -> str:
        if self.skip:
            return f"{self.output}: not compared: {self.skip}"
        defaults = {
            "answer": f"as {ANSWERS.get(self.task.name)}",
            "answer and tensor": f"as {ANSWERS.get(self.task.name)} and as a tensor, since few objects were found",
            "shapes": "by its masks or keypoints",
            "boxes": "box by box, since the detections are faint",
            "empty": "as a tensor, since the model finds nothing clear in these inputs",
            "tensor": "as a tensor",
        }
        ways = [f"by {key}" for key in self.limits] + ([defaults[self.default]] if self.default else [])
        return f"{self.output}: compared {' and '.join(ways)}"


def method_for(output: OutputInfo, task: Task, user: UserLimits, answers: AgainstNoise) -> ComparisonMethod:
    position = output.position
    if skip := user.limits[position].skip:
        return ComparisonMethod(output, task, skip=skip)
    limits = user.keys_of(position)
    if "detections" in limits:
        has_shapes = task.name != "detect" and (limits == ("detections",) or position in user.named_without_numbers)
        return ComparisonMethod(output, task, limits, "shapes" if has_shapes else None)
    if limits and position not in user.named_without_numbers:
        return ComparisonMethod(output, task, limits)
    if position not in task.outputs or not answers.has_answers:  # A batch has no single answer.
        return ComparisonMethod(output, task, limits, "tensor")
    if not answers.finds_something:
        has_faint_boxes = output.is_box_list and user.limits[position].detections and answers.shows_something
        return ComparisonMethod(output, task, limits, "boxes" if has_faint_boxes else "empty")
    return ComparisonMethod(output, task, limits, "answer and tensor" if answers.has_few_objects else "answer")
