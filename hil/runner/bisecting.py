"""Runs chains of delegates for a bisection, and judges their outputs as the parity check does."""

from dataclasses import replace

from hil.checks import Observation
from hil.checks.parity import CHECK as PARITY
from hil.checks.parity.check import HostWork
from hil.diagnosis.bisection import Chain, Trial
from hil.diagnosis.diagnose import diagnose
from hil.diagnosis.layer_errors import steps_apart, with_outputs
from hil.diagnosis.quantisation import misread_scales
from hil.errors import UsageError
from hil.lab.session import Session
from hil.protocol.evidence import Evidence
from hil.protocol.files import Blob
from hil.runner.judge import job_failure, judge
from hil.runner.prepared import Prepared
from hil.runtime.errors import FenceError


class Trials:
    """`note` says what the outputs were compared with, when that is not the case's own reference."""

    def __init__(self, session: Session, case: Prepared, host_work: HostWork) -> None:
        self._session, self._case, self._work = session, case, host_work
        self._expectation = case.settings.expect.parity
        self._on_board: Evidence | None = None
        self.compares, self.note = True, ""
        if self._expectation.reference == "board-cpu":
            self._on_board = session.run(case.source_job)
        elif not host_work.reference:
            self._find_another_reference()
        elif case.needs_xnnpack:
            self.note = "The reference is XNNPACK on the host, since plain kernels cannot run the model."

    def run(self, chain: Chain) -> Trial:
        case, job = self._case, replace(self._case.base_job, delegates=chain)
        evidence = case.run(self._session, job)
        if evidence.error_type == FenceError.__name__:
            raise UsageError(f"cannot bisect on {self._session.board.name}: {evidence.error}")
        verdict = job_failure(job, evidence, case.model)
        if verdict is None and self.compares:
            seen = Observation(job, evidence, case.model, case.source, prepared=self._work, measured=self._on_board)
            verdict = judge(PARITY, self._expectation, seen)
            if verdict.causes and verdict.causes[0].code in ("reference-constant", "reference-failed"):
                self.compares, self.note = False, f"Outputs were not compared: {verdict.summary} Try --inputs."
                verdict = None
        if verdict is None or verdict.outcome == "pass":
            # Right answers say nothing of a delegate that took no node.
            return Trial(evidence, None, diagnose(job, evidence, case.model))
        return Trial(evidence, verdict.summary, verdict.causes)

    def own_error(self, node: int, *chains: Chain) -> float | None:
        case = self._case
        graph = case.model.subgraphs[0]
        tensors = graph.tensors_at(graph.operators[node].outputs[:1]) if case.settings.signature is None else ()
        if not tensors or not graph.outputs or tensors[0].dtype == "string":
            return None
        exposed = Blob.of_bytes(with_outputs(case.model, [tensors[0].index]), case.model_file.name)
        ours, theirs = (self._session.run(replace(case.base_job, model=exposed, delegates=each)) for each in chains)
        if not ours.status == theirs.status == "ok":
            return None
        return max(steps_apart(got, wanted) for (got,), (wanted,) in zip(ours.outputs, theirs.outputs, strict=True))

    def _find_another_reference(self) -> None:
        case, chain = self._case, self._case.delegates
        if any(spec.kind != "xnnpack" for spec in chain):
            self._work = PARITY.prepare(self._expectation.model_copy(update={"reference": "host-xnnpack"}), case)
            if self._work.reference:
                self.note = "The reference is XNNPACK on the host, since plain kernels cannot run the model."
                return
        why = "the host's plain kernels cannot run the model. A compiled graph is opaque: give --source to check it."
        if misread := next(misread_scales(case.source), None):
            why = f"{misread.message} {misread.remedy}"
        if len(chain) > 1 and case.source is case.model:
            self._on_board = case.run(self._session, replace(case.base_job, delegates=chain[:1]))
            if self._on_board.status == "ok":
                self.note = f"Outputs were compared only with those of {chain[0].name} alone, since {why}"
                return
        self.compares, self.note = False, f"Outputs were not compared, since {why}"
