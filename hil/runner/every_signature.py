"""Runs the base job's checks on every signature of a model, and merges each check's results into one."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from functools import partial

from hil.checks import Figure, Verdict
from hil.checks.delegation import CPU_NODES_OF
from hil.checks.placement import cpu_delegates, off_accelerator
from hil.checks.registry import BASE_JOB_CHECKS
from hil.diagnosis.cause import Cause
from hil.errors import LabFault, UsageError
from hil.lab.inventory.android.refusals import job_refusal
from hil.lab.inventory.board import Board
from hil.protocol.job import Job
from hil.protocol.placement import Placement
from hil.runner.attempts import RunWithRetries, on_first_unless_lost
from hil.runner.case import CaseRun
from hil.runner.judge import lab_fault
from hil.runner.prepared import PreparedCase
from hil.runner.result import Result
from hil.runner.siblings import Siblings
from hil.runner.signature_case import case_for, other_signatures
from hil.suite import Subject, Target

_WORST_FIRST = ("fail", "lab-fault", "inconclusive", "pass")
# With these causes, parity could not compare at all, because of the reference, the inputs or the limits.
_NO_COMPARISON = ("reference-constant", "reference-failed", "bad-input")


class AllSignaturesRun:
    """Holds a `CaseRun` for the main graph, and one for each other signature unless the case names a signature."""

    def __init__(
        self,
        target: Target,
        attempt: RunWithRetries,
        prepare: Callable[[Board], PreparedCase] | None = None,
        siblings: Siblings | None = None,
    ) -> None:
        self._main, self._attempt = CaseRun(target, attempt, prepare, siblings), attempt
        self._others: dict[str, CaseRun] = {}
        self._placements: dict[str, Placement] = {}  # The keys are the signatures' names.
        # True if a failure kept some signatures from running. A later check may still need a board for them.
        self._has_signatures_left = False

    def result(self, subject: Subject, boards: Sequence[Board]) -> Result:
        main = self._main.result(subject, boards)
        check = BASE_JOB_CHECKS.get(subject.check)
        if check is None or main.job is None or main.board is None:
            return main
        answered = main.board.name
        boards = sorted(boards, key=lambda board: board.name != answered)
        case = self._main.case_on(boards[0])
        if not (signatures := other_signatures(case)):
            return main
        results, untested = {}, {}
        # A failure of the main graph would usually repeat for the others, perhaps after another long wait.
        stopped = "" if main.verdict.outcome == "pass" else "the main graph failed"
        for signature in signatures:
            found = stopped or self._result_of(signature, subject, boards)
            if isinstance(found, Result):
                results[signature] = found
                stopped = "no board could give evidence" if found.verdict.outcome == "lab-fault" else ""
            elif check.compares_outputs and not stopped and self._may_be_accelerated(signature, case, main):
                results[signature] = _unproven(main, found)
            else:
                untested[signature] = found
        self._has_signatures_left = bool(stopped)
        if check.keeps_placement:
            main = self._with_cpu_nodes(main, results, boards)
        return _merged(main, _name_of_main_graph(case), results, untested)

    def retime(self, result: Result) -> Verdict | None:
        """Time only the main graph, since that is the time that a baseline holds."""
        return self._main.retime(result)

    def ready_to_judge(self, checks: Collection[str]) -> bool:
        runs = (self._main, *self._others.values())
        return not self._has_signatures_left and all(run.ready_to_judge(checks) for run in runs)

    def prepare(self, checks: Collection[str], board: Board) -> None:
        self._main.prepare(checks, board)

    def untimed_job(self, check: str, boards: Sequence[Board]) -> Job | None:
        """Return the main graph's job, which is the first that `result` runs."""
        return self._main.untimed_job(check, boards)

    def _result_of(self, signature: str, subject: Subject, boards: Sequence[Board]) -> Result | str:
        """Run the check on one signature, or return the reason why hil cannot test that signature."""
        main = self._main.case_on(boards[0])
        if all(each.key != signature for each in main.source.signatures):
            return f"{main.source_file.name} does not have it"
        if all(each.key != signature for each in main.model.signatures):
            lost = f"{main.model_file.name} does not have it, though its source does."
            cause = Cause("bad-model", lost, "If the application does not need it, name the one that it does.")
            return Result(subject, Verdict("fail", lost, (cause,)), source_model=main.source_file, job=main.base_job)
        if main.settings.engine == "litert" and not main.model.entry(signature).outputs:
            return "LiteRT runs no signature that has no outputs"
        if signature not in self._others:
            # A result names one board, so a sibling answers for a signature only if that board is lost.
            attempt = partial(on_first_unless_lost, self._attempt)
            self._others[signature] = CaseRun(self._main.target, attempt, partial(self._signature_case, signature))
        run = self._others[signature]
        try:
            case = run.case_on(boards[0])
            job = case.source_job
        except UsageError as error:
            return f"hil has no inputs for it: {error}"
        except LabFault as fault:  # The host itself failed while it searched for inputs.
            return Result(subject, lab_fault((str(fault),)))
        if not case.board.has_agent and (refusal := job_refusal(job, case.source)):
            return refusal
        result = run.result(subject, boards)
        if result.evidence and result.evidence.placement:
            self._placements[signature] = result.evidence.placement
        return _why_untestable(result, main) or result

    def _with_cpu_nodes(self, main: Result, results: Mapping[str, Result], boards: Sequence[Board]) -> Result:
        """Add a figure for each other signature that counts its nodes off the accelerator.

        By default no limit applies to those signatures, so only the baseline can notice that their nodes moved to the
        CPU.
        """
        figures, models = {}, {board.name: self._main.case_on(board).model for board in boards}
        for signature, each in results.items():
            if each.board and each.job and each.evidence and each.evidence.placement:
                model = models[each.board.name]
                figures[CPU_NODES_OF + signature] = len(off_accelerator(each.job, each.evidence.placement, model))
        declared = dict.fromkeys(figures, Figure())
        return replace(
            main, verdict=replace(main.verdict, figures={**main.verdict.figures, **figures}, declared=declared)
        )

    def _may_be_accelerated(self, signature: str, case: PreparedCase, main: Result) -> bool:
        """Tell whether an accelerator computes the signature's outputs, or might if hil could run it."""
        entry, placement = case.model.entry(signature), main.evidence and main.evidence.placement
        if not (entry.inputs and entry.outputs and main.job and placement):
            return False
        accelerators = placement.nodes_taken().keys() - cpu_delegates(main.job, placement)
        taken = self._placements[signature].nodes_taken() if signature in self._placements else {}
        return any(taken.get(name) != 0 for name in accelerators)

    def _signature_case(self, signature: str, board: Board) -> PreparedCase:
        return case_for(self._main.case_on(board), signature)


def _prefix(signature: str) -> str:
    return f"signature '{signature}': "


def _why_untestable(result: Result, main: PreparedCase) -> str | None:
    """Say why a result that did not pass shows a limit of the test and no fault of the signature, if it does."""
    verdict, evidence = result.verdict, result.evidence
    if verdict.outcome not in ("fail", "inconclusive") or evidence is None:
        return None
    compares_outputs = BASE_JOB_CHECKS[result.subject.check].compares_outputs
    if compares_outputs and verdict.causes and verdict.causes[0].code in _NO_COMPARISON:
        return verdict.summary
    if evidence.error_reason == "no-signature-runner":
        return "the board's TFLite library has no signature runner"
    # A delegate is applied to all graphs at once, but `exclude_nodes` covers only the graph that a job runs. So in this
    # job the delegate meets the main graph's excluded nodes, and may fail on them.
    fenced = {spec.name for spec in main.delegates if spec.exclude_nodes}
    dropped = {outcome.name for outcome in evidence.delegates if outcome.state == "dropped"}
    if fenced & dropped or (fenced and evidence.phase.startswith("delegate:")):
        return "the delegates fail without `exclude_nodes`, which applies only to the graph that a job runs"
    return None


def _unproven(main: Result, why: str) -> Result:
    """Make an inconclusive result for a signature that may run on an accelerator, but whose outputs went unchecked."""
    summary = (
        f"an accelerator may run it, and nothing shows that it does so rightly: {why.rstrip('.')}. "
        "Write a case with `signature` for each one that the application uses."
    )
    return replace(main, verdict=Verdict("inconclusive", summary), duration_s=0.0, lab_faults=())


def _name_of_main_graph(case: PreparedCase) -> str:
    return next((f"'{each.key}'" for each in case.model.signatures if not each.subgraph), "the main graph")


def _merged(main: Result, name: str, results: Mapping[str, Result], untested: Mapping[str, str]) -> Result:
    """Return the worst of the results. It takes the main graph's figures, since baselines hold those."""
    worst = min(results, key=lambda key: _WORST_FIRST.index(results[key].verdict.outcome), default=None)
    lines = {key: _detail_line(key, result, main) for key, result in results.items()}
    lines |= {key: f"signature '{key}' was not tested: {why}" for key, why in untested.items()}
    if worst is None or results[worst].verdict.outcome == "pass":
        result, verdict = main, replace(main.verdict, details=(*main.verdict.details, *lines.values()))
        if verdict.outcome == "pass":
            tested = ", ".join((name, *(f"'{key}'" for key in results)))
            left_out = "; not tested: " + ", ".join(f"'{key}'" for key in untested) if untested else ""
            verdict = replace(verdict, summary=f"{verdict.summary}; signatures tested: {tested}{left_out}")
    else:
        result, verdict = replace(results[worst], main_graph=main), _attributed_to(worst, results[worst].verdict)
        result = replace(result, failed_signature=(result.job and result.job.signature) or "")
        rest = (line for key, line in lines.items() if key != worst)
        details = (*verdict.details, f"the main graph passed: {main.verdict.summary}", *rest)
        verdict = replace(verdict, details=details, figures=main.verdict.figures, basis=main.verdict.basis)
        verdict = replace(verdict, declared=main.verdict.declared)
    misplaced = (_prefix(key) + each.misplaced for key, each in results.items() if each.misplaced)
    return replace(
        result,
        verdict=verdict,
        board=result.board or main.board,
        started=main.started,
        duration_s=sum(each.duration_s for each in (main, *results.values())),
        lab_faults=tuple(fault for each in (main, *results.values()) for fault in each.lab_faults),
        manifest=main.manifest,  # The gate recomputes these hashes from the case as the suite wrote it.
        untested_signatures=tuple(untested),
        misplaced=main.misplaced or next(misplaced, ""),
    )


def _detail_line(signature: str, result: Result, main: Result) -> str:
    elsewhere = (
        f" on {result.board.name}" if result.board and main.board and result.board.name != main.board.name else ""
    )
    outcome = "" if result.verdict.outcome == "pass" else f" ({result.verdict.outcome})"
    return f"signature '{signature}'{elsewhere}{outcome}: {result.verdict.summary}"


def _attributed_to(signature: str, verdict: Verdict) -> Verdict:
    """Name the signature in the verdict's summary and in its first cause."""
    where = _prefix(signature)
    alone = f"Write a case with `signature: {signature}`: any line or command here works only for such a case."
    verdict = replace(verdict, summary=where + verdict.summary)
    if not verdict.causes:
        return replace(verdict, details=(alone, *verdict.details))
    first, *rest = verdict.causes
    # The advice goes before the remedy, since a remedy may end in a line of YAML to copy.
    remedy = f"{alone} {first.remedy}" if verdict.outcome == "fail" else first.remedy
    return replace(verdict, causes=(replace(first, message=where + first.message, remedy=remedy), *rest))
