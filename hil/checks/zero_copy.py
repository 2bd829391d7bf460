"""Checks that frames reach the model through a real dma-buf without a copy, and give the same answers as copying."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Annotated, Literal

import numpy as np
from pydantic import Field, field_validator, model_validator

from hil.checks import BoardCheck, Case, Figure, HeldBoard, Observation
from hil.checks.stability.output_faults import OutputSequence, fail_on_output_fault, with_plain_run
from hil.checks.timed import measurement_in, shaped_like_first
from hil.checks.verdict import Verdict
from hil.config import Strict
from hil.diagnosis.cause import Cause
from hil.diagnosis.log import SearchableLog
from hil.diagnosis.log_causes import signature_findings
from hil.diagnosis.signatures import SIGNATURES
from hil.inputs.arrays import real_values, to_array
from hil.protocol.files import Outputs, OutputTensor
from hil.protocol.job import Job
from hil.protocol.zero_copy import Frame, ZeroCopyMeasurement, ZeroCopyTask
from hil.runtime.dmabuf.formats import FORMATS
from hil.runtime.dmabuf.paths import conflict
from hil.text import count, did_you_mean

OutputsAgree = Callable[[Outputs, Outputs], bool]
_HIDDEN_COPY = tuple(signature for signature in SIGNATURES if signature.code == "hidden-copy")
_NEUTRON_ZERO_COPY = "NEUTRON_ENABLE_ZERO_COPY"
_REMEDIES = {
    "unsupported": "Give the board what is missing, or remove `zero_copy` from this target.",
    "not-dma-buf": "Check that the delegate may open a heap in /dev/dma_heap, and that the kernel has its patches.",
    "permission-denied": "Add the board's user to the device's group, or grant access with a udev rule.",
    "format-not-applied": "Use rgba, bgra, rgbx or bgrx, or convert frames before the model and drop `camera_format`.",
}


class ZeroCopyExpectation(Strict):
    path: Literal["vx", "hal", "qnn", "cpu", "litert"]
    buffers: Annotated[int, Field(ge=1, le=16)] = 1
    camera_format: str | None = None
    allocator: str | None = None
    camera: str | None = None
    max_steps: Annotated[int, Field(ge=0)] = 0
    max_rel: Annotated[float, Field(ge=0)] = 1e-5

    @field_validator("camera_format")
    @classmethod
    def _known_format(cls, name: str | None) -> str | None:
        if name is not None and name.lower() not in FORMATS:
            raise ValueError(f"unknown camera format '{name:.60}'. {did_you_mean(name, FORMATS)}")
        return name and name.lower()

    @model_validator(mode="after")
    def _can_work(self) -> "ZeroCopyExpectation":
        if problem := conflict(self.path, self.buffers, bool(self.camera), self.allocator, self.camera_format):
            raise ValueError(problem)
        return self


class ZeroCopy(BoardCheck[ZeroCopyExpectation, None, OutputSequence]):
    name, expectation, compares_outputs = "zero_copy", ZeroCopyExpectation, True
    android_cannot = {"*": "always copies its inputs. Run zero_copy on a Linux board"}
    figures = {"frames": Figure(), "buffers": Figure()}

    def job(self, expectation: ZeroCopyExpectation, case: Case) -> Job:
        base = case.base_job
        # The buffers have a fixed size, so the input's shape must not change.
        samples = shaped_like_first(base.samples)
        task = ZeroCopyTask(**expectation.model_dump(exclude={"max_steps", "max_rel"}))
        return replace(base, samples=samples, task=task)

    def measure(self, expectation: ZeroCopyExpectation, board: HeldBoard[None]) -> Observation[None, OutputSequence]:
        return with_plain_run(board)

    def judge(self, expectation: ZeroCopyExpectation, seen: Observation[None, OutputSequence]) -> Verdict:
        measurement = measurement_in(seen, ZeroCopyMeasurement)
        if measurement.refusal:
            cause = Cause(measurement.refusal.kind, measurement.refusal.message, _REMEDIES[measurement.refusal.kind])
            return Verdict("fail", cause.message, (cause,))

        def same(found: Outputs, expected: Outputs) -> bool:
            steps, relative = _gap(found, expected)
            return steps <= expectation.max_steps and relative <= expectation.max_rel

        details = tuple(_details(expectation, measurement))
        figures = {"frames": float(len(measurement.frames)), "buffers": float(expectation.buffers)}
        wrong = [
            _with_neutron_remedy(cause, expectation, seen.job)
            for cause in _wrong_frames(expectation, measurement.frames, same)
        ]
        causes = (*_signs_of_copying(measurement, seen), *(wrong or _inputs_too_alike(measurement.frames, same)))
        if causes:
            return Verdict("fail", causes[0].message, causes, details, figures)
        frames, buffers = count(len(measurement.frames), "frame"), count(expectation.buffers, "dma-buf")
        through = f"{frames} through {buffers} of {measurement.exporter}"
        summary = f"{through}, path {expectation.path}: the same answers as by copying"
        # The host does not have the frames, so it cannot make a reference for them.
        shared = seen.measured and OutputSequence(seen.measured.case, [frame.shared for frame in measurement.frames])
        verdict = Verdict("pass", summary, (), details, figures)
        return fail_on_output_fault(verdict, seen.measured, shared)


CHECK = ZeroCopy()


def _details(expectation: ZeroCopyExpectation, measurement: ZeroCopyMeasurement) -> Iterator[str]:
    yield f"exporter: {measurement.exporter}"
    yield f"frames: {f'from {expectation.camera}' if expectation.camera else 'the inputs of the case'}"
    if expectation.camera_format:
        yield f"camera format: {expectation.camera_format}, compared with a conversion by the CPU"
    if expectation.path == "cpu":
        yield "a custom allocation shows only that TFLite reads the dma-buf; an accelerator may still copy from it"


def _signs_of_copying(measurement: ZeroCopyMeasurement, seen: Observation) -> Iterator[Cause]:
    """Find evidence that the frames were copied after all, even if the answers are right."""
    if measurement.exporter is None:
        yield Cause("not-dma-buf", "The kernel names no exporter for the buffers.", _REMEDIES["not-dma-buf"])
    yield from dict.fromkeys(each.cause for each in signature_findings(SearchableLog(seen.evidence.log), _HIDDEN_COPY))
    if measurement.delegate is None:
        return
    (spec,) = (spec for spec in seen.job.delegates if spec.name == measurement.delegate)
    if spec.kind == "qnn" and spec.options.get("backend_type") != "htp":
        yield Cause("hidden-copy", "QNN shares memory only with its htp backend.", "Set `backend_type: htp`.")
    placed = seen.evidence.placement.delegates if seen.evidence.placement else ()
    own = {node for delegate in placed if delegate.name == measurement.delegate for node in delegate.node_indices}
    tensor = seen.model.entry(seen.job.signature).inputs[0]
    readers = [node for node in seen.model.subgraphs[0].operators if tensor.index in node.inputs]
    if outside := [f"node {node.index} ({node.name})" for node in readers if node.index not in own]:
        yield Cause(
            "cpu-fallback",
            f"The input '{tensor.name}' is read by {', '.join(outside)}, which did not run on {measurement.delegate}.",
            "Export the model so that the accelerator runs its first op, as with an 8-bit input in place of QUANTIZE.",
        )


def _wrong_frames(expectation: ZeroCopyExpectation, frames: Sequence[Frame], same: OutputsAgree) -> tuple[Cause, ...]:
    """Diagnose the first frame whose answer through the dma-buf differs from its answer by copying."""
    wrong = [number for number, frame in enumerate(frames) if not same(frame.shared, frame.copied)]
    if not wrong:
        return ()
    first = frames[wrong[0]]
    where = f"Frame {wrong[0]}, in buffer {first.buffer},"
    evidence = (f"{len(wrong)} of {count(len(frames), 'frame')} differed from the copying path",)
    if earlier := [number for number in range(wrong[0]) if same(first.shared, frames[number].copied)]:
        old = frames[earlier[-1]].buffer
        message = f"{where} gave the answer to frame {earlier[-1]}: buffer {old}'s old contents were read."
        remedy = (
            "The delegate goes on reading the buffer that it was compiled with, as VX does. Use `buffers: 1`."
            if old != first.buffer
            else "The cache sync had no effect. Use an uncached heap, or attach a device to the buffer."
        )
        return (Cause("stale-buffer", message, remedy, evidence),)
    if first.unconverted and same(first.shared, first.unconverted):
        message = f"The delegate accepted the format {expectation.camera_format}, but gave the model the raw bytes."
        return (Cause("format-not-applied", message, _REMEDIES["format-not-applied"], evidence),)
    if all(same(frame.shared, first.shared) for frame in frames) and not _inputs_too_alike(frames, same):
        remedy = "Check in the log that the delegate took the buffer, and that it runs the model's first op."
        return (Cause("stale-buffer", "Every frame gave the same answer: the dma-buf is not read.", remedy, evidence),)
    return (_mismatch(expectation, frames, where, evidence),)


def _with_neutron_remedy(cause: Cause, expectation: ZeroCopyExpectation, job: Job) -> Cause:
    binds_once = any(spec.kind == "neutron" for spec in job.delegates) and job.env.get(_NEUTRON_ZERO_COPY) != "0"
    if cause.code != "stale-buffer" or expectation.path != "cpu" or not binds_once:
        return cause
    remedy = (
        "Neutron binds its input once, to memory of its own, and never reads another buffer. "
        f"Set {_NEUTRON_ZERO_COPY}=0 in the target's `env`, and it copies from yours at each invoke."
    )
    return replace(cause, remedy=remedy)


def _mismatch(
    expectation: ZeroCopyExpectation, frames: Sequence[Frame], where: str, evidence: tuple[str, ...]
) -> Cause:
    steps, relative = map(max, zip(*(_gap(frame.shared, frame.copied) for frame in frames), strict=True))
    needed = [f"max_steps: {steps:.0f}"] * bool(steps) + [f"max_rel: {relative * 1.01:.3g}"] * bool(relative)
    allow = f" If that much is rounding, `{', '.join(needed)}` allows it." if math.isfinite(steps + relative) else ""
    if expectation.camera_format:
        message = f"{where} gave another answer than {expectation.camera_format} converted by the CPU does."
        return Cause("format-not-applied", message, _REMEDIES["format-not-applied"] + allow, evidence)
    message = f"{where} gave another answer through the dma-buf than by copying."
    return Cause("output-mismatch", message, "Check the buffer's layout: rows must have no padding." + allow, evidence)


def _inputs_too_alike(frames: Sequence[Frame], same: OutputsAgree) -> tuple[Cause, ...]:
    """Fail if the frames' answers are so alike that a stale buffer, a wrong one or an ignored format would not show."""
    buffers = len({frame.buffer for frame in frames})
    # Each list pairs a frame's right answer with the answer that one of those faults would give.
    rewritten = [(frame.copied, before.copied) for frame, before in zip(frames[buffers:], frames, strict=False)]
    switched = [(frame.copied, frames[at - frame.buffer].copied) for at, frame in enumerate(frames) if frame.buffer]
    ignored = [(frame.copied, frame.unconverted) for frame in frames if frame.unconverted]
    faults = {"a stale buffer": rewritten}
    if switched:
        faults["the wrong buffer"] = switched
    if ignored:
        faults["an ignored format"] = ignored
    for what, pairs in faults.items():
        if all(same(*pair) for pair in pairs):
            remedy = "Give the case at least two `inputs:`, in colour, that the model answers differently."
            return (Cause("reference-constant", f"The answers vary too little for {what} to have shown.", remedy),)
    return ()


def _gap(found: Outputs, expected: Outputs) -> tuple[float, float]:
    """Return the largest difference among integers, in steps, and among floats, relative to the largest expected."""
    gaps = [_tensor_gap(*pair) for pair in zip(found, expected, strict=True)]
    return max((steps for steps, _ in gaps), default=0.0), max((relative for _, relative in gaps), default=0.0)


def _tensor_gap(found: OutputTensor, expected: OutputTensor) -> tuple[float, float]:
    if (found.shape, found.data) == (expected.shape, expected.data):
        return 0.0, 0.0
    if found.shape != expected.shape or expected.dtype == "string":
        return math.inf, 0.0
    stored = to_array(expected)
    values, reference = real_values(to_array(found)), real_values(stored)
    with np.errstate(invalid="ignore"):
        largest = float(np.nan_to_num(np.abs(values - reference), nan=np.inf, posinf=np.inf).max())
    if stored.dtype.kind in "iub":
        return largest, 0.0
    return 0.0, largest / max(float(np.abs(reference[np.isfinite(reference)]).max(initial=0.0)), 1e-30)
