"""Draws each node's error, and for the samples that the verdict speaks of, the answers and the error of each value."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from hil.answers import overlay
from hil.answers.kinds import Answer, Objects
from hil.checks import Picture, Recorded
from hil.checks.parity.comparison import OutputComparison
from hil.checks.parity.finding import ParityFinding
from hil.checks.parity.wording import SHOWN_SCORE
from hil.drawing import photos, svg
from hil.drawing.chart import Chart, ticks
from hil.inputs.arrays import Array, real_values, to_array
from hil.inputs.images import input_picture
from hil.inputs.tensor_specs import pair_by_name
from hil.nodes import NodeReport
from hil.protocol.files import Outputs, OutputTensor
from hil.text import some

_MOST_SAMPLES = 3
_MOST_BARS = 180


@dataclass(frozen=True)
class ParityPictures:
    """What to draw. The drawing waits until a report asks for it, or until a failure is recorded."""

    compared: OutputComparison
    samples: list[int]  # The worst comes first.
    output: int

    @classmethod
    def of(cls, compared: OutputComparison, finding: ParityFinding) -> "ParityPictures":
        ratios = finding.by_sample
        ranked = sorted(range(len(ratios)), key=lambda sample: -ratios[sample])
        also = [each for each in ranked[1:_MOST_SAMPLES] if not finding.passed and ratios[each] > max(ratios) / 4]
        named = (each.worst_sample for each in compared.failed if not each.is_lost_class)
        samples = list(dict.fromkeys([ranked[0], *named, *also]))[:_MOST_SAMPLES]
        return cls(compared, samples, finding.outputs[0].position)

    def for_the_record(self, passed: bool = False) -> dict[str, Any]:
        runs = self.compared.runs
        title = "detections" if runs.metric.task.name in ("detect", "instances") else "answers"
        samples = self.samples
        if not runs.real_inputs and title != "detections":
            # Classes or masks on a generated pattern show little, and take as long to draw as a warm case to run.
            samples = [] if passed else samples[:1]
        rows = [row for sample in samples if (row := self._row(sample))]
        return {"sample": self.samples[0], "output": self.output, "rows": rows, "title": title}

    def _row(self, sample: int) -> photos.PhotoRow | None:
        runs = self.compared.runs
        if runs.metric.task.name in ("embed", "tensor") or not runs.samples[sample]:
            return None
        answers, image = self.compared.against_noise.answers_of(sample), input_picture(runs.samples[sample][0])
        if not answers or not image:
            return None
        image = photos.scaled(image)
        drawn = (overlay.draw(image, _as_shown(answer), runs.metric.task) for answer in answers)
        return runs.name(sample), list(map(photos.panel, ("reference", "board"), drawn))


def _as_shown(answer: Answer) -> Answer:
    return answer.take(np.flatnonzero(answer.scores >= SHOWN_SCORE)) if isinstance(answer, Objects) else answer


def pictures(result: Recorded) -> Iterator[Picture]:
    verdict, stamp = result.verdict, result.stamp
    shown = (verdict.kept or {}) | (verdict.live.for_the_record(passed=True) if verdict.live else {})
    if shown.get("nodes"):
        yield Picture("node errors", _node_plot(stamp, shown["nodes"]))
    if shown.get("rows"):
        yield Picture(shown["title"], photos.gallery("Answers of the reference and the board", stamp, shown["rows"]))
    reference, outputs = verdict.reference, result.evidence.outputs
    both = range(min(len(reference), len(outputs)))
    # A verdict from a version 1 record, or on outputs that could not be compared, names no sample.
    candidates = [shown["sample"]] if "sample" in shown else both
    found = (
        (sample, tensors)
        for sample in candidates
        if sample in both and (tensors := _comparable(reference[sample], outputs[sample], shown.get("output", 0)))
    )
    if worst := max(found, key=lambda each: np.nan_to_num(_errors(*each[1]), nan=np.inf).max(initial=0), default=None):
        yield Picture("parity error", _error_plot(stamp, worst[0], *worst[1]))


def node_errors(report: NodeReport) -> dict[str, Any]:
    """For the record: each node's error over its limit, or None for one that was not compared."""
    errors = {each.node: round(each.over_limit, 2) for each in report.compared}
    every = errors | dict.fromkeys((each.node for each in report.not_compared), None)
    return {"nodes": [[node, every[node]] for node in sorted(every)]} if errors else {}


def _node_plot(stamp: str, nodes: list[list[Any]]) -> str:
    errors = [(node, error) for node, error in nodes if error is not None]
    wrong = [(node, error) for node, error in errors if error > 1]
    # A ruined node must not flatten all the others.
    highest = min(max(1.2, *(error for _, error in errors)), 5)
    chart = Chart("node", ticks(nodes[-1][0], whole=True), "error over its limit, up to 5", ticks(highest))
    parts = [chart.level(1, svg.RED), chart.dots((each for each in errors if each[1] <= 1), svg.BLUE)]
    parts += [chart.line([(node, 0), (node, error)], svg.RED) for node, error in wrong]
    parts += [
        chart.dots(wrong, svg.RED, 8),
        chart.dots(((node, 0) for node, error in nodes if error is None), svg.FAINT),
    ]
    legend = [(f"{len(errors) - len(wrong)} right", svg.BLUE)]
    legend += (
        [(f"wrong: node{'s' * (len(wrong) > 1)} {some([str(node) for node, _ in wrong], 6)}", svg.RED)] if wrong else []
    )
    legend += [(f"{len(nodes) - len(errors)} not compared", svg.FAINT)] if len(errors) < len(nodes) else []
    return chart.document("Each node against the plain kernel, from the same inputs", stamp, legend, parts)


def _errors(expected: OutputTensor, got: OutputTensor) -> Array:
    ours, theirs = (real_values(to_array(each), each.scale, each.zero_point).ravel() for each in (expected, got))
    with np.errstate(all="ignore"):
        return np.asarray(np.abs(theirs - ours) / (got.scale or 1))


def _comparable(reference: Outputs, outputs: Outputs, position: int) -> tuple[OutputTensor, OutputTensor] | None:
    partner = pair_by_name([each.name for each in reference], [each.name for each in outputs])[position]
    if partner is None or outputs[partner].dtype == "string" or outputs[partner].shape != reference[position].shape:
        return None
    return reference[position], outputs[partner]


def _error_plot(stamp: str, sample: int, expected: OutputTensor, got: OutputTensor) -> str:
    errors = _errors(expected, got)
    starts = np.arange(0, errors.size, errors.size // _MOST_BARS + 1)
    heights = np.maximum.reduceat(errors, starts)
    highest = float(np.max(errors, initial=0, where=np.isfinite(errors)))
    chart = Chart(
        "element of the output",
        ticks(errors.size, whole=True),
        "error in quantisation steps" if got.scale else "absolute error",
        ticks(highest, whole=bool(got.scale)),
    )
    width = max(2, min(14, (chart.at(errors.size / max(len(starts), 1), 0)[0] - chart.at(0, 0)[0]) - 1))
    parts = []
    for start, height in zip(starts.tolist(), heights.tolist(), strict=True):
        if height:
            finite = height < float("inf")
            (x, top), (_, bottom) = chart.at(start, height if finite else chart.y_ticks[-1]), chart.at(start, 0)
            parts.append(svg.rect(x, top, width, bottom - top, f'fill="{svg.BLUE if finite else svg.RED}"'))
    legend = [(f"largest {highest:.4g}; {np.count_nonzero(errors)} of {errors.size} elements differ", svg.BLUE)]
    if not np.isfinite(errors).all():
        legend.append(("NaN or infinite", svg.RED))
    return chart.document(f"Parity of {expected.name}, sample {sample}", stamp, legend, parts)
