"""Parity's own verdict on each healthy and each faulty run of one model."""

import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

from benchmarks.parity_calibration import harm
from benchmarks.parity_calibration.accelerators import ACCELERATORS, WIDEST_LIMITS, XNNPACK, Accelerator
from benchmarks.parity_calibration.damage import damaged_copies
from benchmarks.parity_calibration.subjects import Half, Subject
from fixtures.standins import build
from hil.checks import Observation, Verdict
from hil.checks.parity import CHECK, ParityExpectation
from hil.checks.parity.measurement import ParityMeasurement
from hil.lab.lab import host_session
from hil.protocol.evidence import Evidence
from hil.protocol.job import DelegateSpec
from hil.runner.adhoc import prepare

Target = Literal["false alarms", "caught", "located"] | None
_FEW_SAMPLES = 4
_UNLABELLED_COPIES = 4


@dataclass(frozen=True)
class Trial:
    model: str
    half: Half
    group: str
    target: Target  # None where the figure is only reported.
    counts: bool  # It is a false alarm, was caught, was located, or is whatever else its group names.
    what: str


class _Run:
    """One case on one accelerator. `file` takes the model's place on the board, as a target's own file does."""

    def __init__(self, subject: Subject, inputs: dict[str, Any], on: Accelerator, file: Path | None = None) -> None:
        files = {"model": file, "source_model": subject.path} if file else {"model": subject.path}
        self.case, self._on = prepare(host_session().board, **files, inputs=inputs, timeout_s=120), on
        self._job = on.chain(self.case.base_job)
        self.evidence: Evidence = on.run(self._job)

    @property
    def is_accelerated(self) -> bool:
        placement = self.evidence.placement
        return self.evidence.status == "ok" and bool(placement and placement.delegates[0].node_indices)

    def verdict(self, nodes: bool = True) -> Verdict:
        """Without nodes, it is the verdict that a compiled graph would get."""
        case, expectation = self.case, ParityExpectation.model_validate({"nodes": nodes})
        seen = Observation(self._job, self.evidence, case.model, case.source, CHECK.prepare(expectation, case))
        measurement = ParityMeasurement(expectation, seen)
        measurement.follow_up(self._on.run)
        return CHECK.judge(expectation, seen.with_measured(measurement))


def trials_of(subject: Subject) -> Iterator[Trial]:
    for group, target, counts, what in (*_healthy(subject), *_damaged(subject), *_spoilt_nodes(subject)):
        yield Trial(subject.name, subject.half, group, target, counts, what)


_Found = Iterator[tuple[str, Target, bool, str]]


def _healthy(subject: Subject) -> _Found:
    sets: list[tuple[str, dict[str, Any]]] = [("default inputs", {})]
    sets += [("real inputs", subject.real_inputs(_FEW_SAMPLES))] if subject.data else []
    for name, accelerator in ACCELERATORS.items():
        if name == "XNNPACK in float16" and not subject.is_float:
            continue
        more = [("default inputs", {"seed": seed}) for seed in (1, 2)] if name.startswith("XNNPACK") else []
        more += [("real inputs", subject.real_inputs())] if subject.data and name == "XNNPACK" else []
        for kind, inputs in (*sets, *more):
            if not (run := _Run(subject, inputs, accelerator)).is_accelerated:
                break
            yield from _of_a_healthy_run(run, name, kind, name in subject.goes_wrong_on)


def _of_a_healthy_run(run: _Run, name: str, kind: str, is_known_to_be_wrong: bool) -> _Found:
    verdict, by_outputs = run.verdict(), run.verdict(nodes=False)
    what, codes = f"{name}, {kind}: {verdict.summary}", {cause.code for cause in verdict.causes}
    # Some of these accelerators do have faults. Two measurements that share nothing but the run must both show one.
    if is_known_to_be_wrong or ("wrong-node" in codes and _differs(by_outputs)):
        yield f"real faults of {name}, named by their node", None, "wrong-node" in codes, what
        return
    yield f"false alarms on {kind}", "false alarms", verdict.outcome == "fail", what
    yield f"false alarms on {name}", None, verdict.outcome == "fail", what
    yield "healthy runs that were inconclusive", None, verdict.outcome == "inconclusive", what
    what = f"{name}, {kind}: {by_outputs.summary}"
    yield "without nodes: false alarms", None, _differs(by_outputs), what
    yield f"without nodes: asked for other inputs than {kind}", None, _asks_for_inputs(by_outputs), what


def _damaged(subject: Subject) -> _Found:
    """Each copy is held to the widest limits that any accelerator gets."""
    healthy = _Run(subject, subject.real_inputs(), WIDEST_LIMITS) if subject.labels else None
    with tempfile.TemporaryDirectory() as folder:
        for node, what, data in damaged_copies(subject.model, subject.damaged if healthy else _UNLABELLED_COPIES):
            (file := Path(folder, f"{what}.tflite")).write_bytes(data)
            if healthy is None:
                verdict = _Run(subject, {}, WIDEST_LIMITS, file).verdict()
                yield (
                    "any damage to a model without labels, caught",
                    None,
                    _differs(verdict),
                    f"{what}: {verdict.summary}",
                )
                continue
            on_real = _Run(subject, subject.real_inputs(), WIDEST_LIMITS, file)
            before, after = (harm.score(subject, run.case.task, run.evidence.outputs) for run in (healthy, on_real))
            if harm.is_harmful(before, after):
                what = f"{what}, {1 - after.whole / before.whole:.0%} of the score lost"
                yield from _of_harm(_Run(subject, {}, WIDEST_LIMITS, file), on_real, node, what)


def _of_harm(by_default: _Run, on_real: _Run, node: int, what: str) -> _Found:
    verdict = by_default.verdict()
    told = f"{what}: {verdict.summary}"
    yield "harmful damage on default inputs, caught", "caught", _differs(verdict), told
    yield "harmful damage on default inputs, at its node", "located", _names(verdict, node), told
    for inputs, run in (("default", by_default), ("all real", on_real)):
        verdict = run.verdict(nodes=False)
        group = f"without nodes: harmful damage on {inputs} inputs, not passed"
        yield group, None, verdict.outcome != "pass", f"{what}: {verdict.summary}"


def _spoilt_nodes(subject: Subject) -> _Found:
    """The stand-in spoils one node that it has taken, of a type that it can spoil."""

    def stand_in(fault: str) -> Accelerator:
        chain = (DelegateSpec("vx", "vx", str(build("vx")), {"fault": fault}), XNNPACK)
        return Accelerator(lambda job: replace(job, delegates=chain))

    if not (run := _Run(subject, {}, stand_in("sleep=0"))).is_accelerated or not run.evidence.placement:
        return
    graph = subject.model.subgraphs[0]
    taken = run.evidence.placement.delegates[0].node_indices
    ops = [graph.operators[node] for node in taken if node not in graph.constant_producers(range(len(graph.operators)))]
    nodes = [op.index for op in ops if graph.tensors[op.outputs[0]].dtype in ("int8", "uint8", "float32")]
    for name, node in (("wrong=5", nodes[len(nodes) // 2]), ("zeros=real", nodes[-1])) if nodes else ():
        verdict = _Run(subject, {}, stand_in(f"{name}@{node}")).verdict()
        yield (
            f"the stand-in's {name} at one node, named",
            None,
            _names(verdict, node),
            f"node {node}: {verdict.summary}",
        )


def _names(verdict: Verdict, node: int) -> bool:
    return verdict.outcome == "fail" and verdict.figures.get("first_wrong_node") == node


def _asks_for_inputs(verdict: Verdict) -> bool:
    return bool(verdict.causes) and verdict.causes[0].code == "reference-constant"


def _differs(verdict: Verdict) -> bool:
    return verdict.outcome == "fail" and not _asks_for_inputs(verdict)
