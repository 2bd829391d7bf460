"""Holds a case's limits against all outputs, and asks whether they could have failed."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from hil.checks.parity.detections import (
    default_detections,
    post_process_min_score,
    post_process_scenes,
    read_detections,
)
from hil.checks.parity.expectation import Expectation, Limits
from hil.checks.parity.metrics import default_reading, given_readings
from hil.checks.parity.outputs import Incomparable, Output
from hil.checks.parity.reading import Reading
from hil.errors import UsageError
from hil.inputs.arrays import Array
from hil.inputs.tensor_specs import by_position

_TASKS = {
    "detections": "the SSD post-process, or a YOLO head such as [1, 84, 8400]",
    "mask": "an output with a height and a width",
}


@dataclass(frozen=True)
class Finding:
    output: Output
    limits: Limits
    reading: Reading
    of_boxes: bool = False  # the post-process's outputs, taken together

    def __str__(self) -> str:
        return f"{'detections' if self.of_boxes else self.output}: {self.reading.text}"


def limits_by_position(expectation: Expectation, outputs: Sequence[Output]) -> dict[int, Limits]:
    try:
        own = by_position(expectation.outputs, [output.spec for output in outputs], "parity.outputs")
    except UsageError as error:
        raise Incomparable("bad-input", str(error), "`hil inspect` lists the model's outputs.") from None
    return {output.spec.position: own.get(output.spec.position, expectation) for output in outputs}


def compare(outputs: Sequence[Output], limits: dict[int, Limits]) -> list[Finding]:
    scenes = post_process_scenes(outputs)
    findings = []
    boxes: list[Output] = []  # the outputs that box matching covers
    for output in outputs:
        own = limits[output.spec.position]
        if own.skip:
            continue
        readings = list(given_readings(output, own))
        if scenes and output.is_box_list and (own.detections or not readings):
            boxes.append(output)
        elif not readings:
            readings = [default_reading(output)]
        findings += [Finding(output, own, reading) for reading in readings]
    if boxes:
        lead = max(boxes, key=lambda output: limits[output.spec.position].detections is not None)
        own = limits[lead.spec.position]
        floor = post_process_min_score(lead)
        reading = (
            read_detections(scenes, own.detections, floor) if own.detections else default_detections(scenes, floor)
        )
        findings.append(Finding(lead, own, reading, of_boxes=True))
    return findings


def refuse_unsuited(findings: Sequence[Finding]) -> None:
    """Asking for boxes or masks where there are none is a mistake, which the defaults must not hide."""
    for key, needs in _TASKS.items():
        met = [finding.limits for finding in findings if key in finding.reading.fix]
        for finding in findings:
            if getattr(finding.limits, key) and finding.limits not in met:
                shape = list(finding.output.expected[0].shape)
                message = f"`{key}` does not suit {finding.output}, whose shape is {shape}."
                raise Incomparable("bad-input", message, f"It needs {needs}. Choose another limit.")


def tells_samples_apart(outputs: Sequence[Output], limits: dict[int, Limits]) -> bool:
    """Whether an answer to the wrong input would be noticed."""
    if any(output.varies for output in outputs if not limits[output.spec.position].skip):
        return True
    shifted = [
        output if output.varies else replace(output, got=output.expected[1:] + output.expected[:1])
        for output in outputs
    ]
    return not all(finding.reading.passed for finding in compare(shifted, limits))


def could_fail(outputs: Sequence[Output], limits: dict[int, Limits]) -> set[int]:
    """The positions of the outputs whose limits refuse at least one of a few plainly wrong answers."""
    judged = {position for position, own in limits.items() if not own.skip}
    strict: set[int] = set()
    for decoys in _decoys(outputs):
        for finding in compare(decoys, limits):
            if not finding.reading.passed and not finding.reading.vacuous:
                covered = [each for each in outputs if each.is_box_list] if finding.of_boxes else [finding.output]
                strict.update(each.spec.position for each in covered)
        if strict >= judged:
            break
    return strict & judged


def _decoys(outputs: Sequence[Output]) -> Iterator[list[Output]]:
    """Each value at the far end of the reference's range; then the range mirrored; then zeros."""

    def far_end(values: Array, low: float, high: float) -> Array:
        return np.where(values - low > high - values, low, high)

    for spoil in (far_end, lambda values, low, high: low + high - values, lambda values, *_: np.zeros_like(values)):
        yield [replace(each, got=tuple(spoil(values, *each.bounds) for values in each.expected)) for each in outputs]
