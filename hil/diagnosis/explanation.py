"""All that can be told from a pasted log."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice, pairwise, takewhile
from typing import Literal

from hil.diagnosis import remedies
from hil.diagnosis.cause import Cause
from hil.diagnosis.log import LogMatch, SearchableLog
from hil.diagnosis.log_causes import RankedCause, in_order, leading_to_the_board, log_findings
from hil.diagnosis.log_placement import DISPATCH, GPU, XNNPACK, LogPlacement
from hil.diagnosis.refusals import GPU_BLOCK, OpRefusal, refusals
from hil.diagnosis.signatures import HARMLESS, SIGNATURES, Role
from hil.diagnosis.signatures.system import FRAME

_ALARMING = (
    r"(?:error|exception)(?::|\]| \d| code)|\b(?:failed|failure|fatal|panic|traceback|assertion|abort(?:ed|ing)?)\b"
    r"|\b(?:can ?not|can't|could ?not|couldn't|unable to|not found|not supported|unsupported|invalid|denied)\b"
    r"|\bfail(?:[.!]|(?m:$))|\bbad (?:input|output)|timed out|mismatch|incompatible"
    # The level, as QNN, logcat, TIM-VX and Abseil write it.
    r"|<e>|\b[ef][ /](?:tflite|litert|qnn\w*)\b|\d [ef] \w|(?m:^e \[|^[ef]\d{4} )"
)
_BENCHMARK = (
    r"(?:num threads|threads used for cpu inference): \[(?P<threads>\d{1,4})\]"
    r"|inference \(avg\): (?P<us>\d+(?:\.\d+)?(?:e\+\d\d)?)"
)
# People paste their program with its log. A message in a print statement is one that may never have been printed.
_PRINTERS = r"f?printf|print(?:ln)?|puts|Log\.[a-z]|A?LOG\w{0,8}|logg(?:er|ing)\.\w{1,9}|raise \w{1,40}"
_STREAMS = r"cerr|cout|LOG\w{0,8}\(\w{1,9}\)"
_PRINT_STATEMENT = re.compile(rf"\b(?:(?:{_PRINTERS})\((?:\w{{1,20}}, ?)?f?|(?:{_STREAMS}) ?<< ?)[\"'\u201c].*")
# Where nodes went is no error, at whatever level it is logged.
_COUNTS = (
    r"nodes delegated out of|node\(s\) with delegate|fallback unsupported op|refused by nnapi|in qualcomm compiler"
)
# These announce an error, and say nothing of it.
_HEADING = re.compile(r"FATAL EXCEPTION|Traceback \(most recent|\braise \w+\(")
_NO_GAIN = 0.05
_SHOWN = 6
_SAME_FAILURE = 1500  # characters; errors further apart than this belong to different failures
_FIRST_ERROR = (
    "Start with the first line quoted: hil does not know that error, and it came before the others. Failing that,"
)
_COMPILED_GRAPHS = ("NeutronDelegate", DISPATCH)
# Converting the input and decoding the output seldom takes more nodes than this, or a larger share of a big model.
_FEW_NODES, _SMALL_SHARE = 4, 0.15
_REASONS_SHOWN = 12


@dataclass(frozen=True)
class Explanation:
    status: Literal["fault", "harmless", "unknown"]
    causes: tuple[Cause, ...]
    notes: tuple[Cause, ...]  # no failure, but it may answer the question that the log was pasted with
    nodes_by_kernel: dict[str, int]
    interpreters: int


def explain(text: str) -> Explanation:
    log = SearchableLog(_PRINT_STATEMENT.sub("", text.replace("\r", "\n")))
    placement, refused = LogPlacement(log), refusals(log)
    findings = [*log_findings(log, placement.rollbacks), *_idle(placement), *_threads_without_gain(log, placement)]
    if note := _fallback_note(placement, refused):
        findings.append(RankedCause(Role.NOTE, 0, note))
    faults = [each for each in findings if each.role is not Role.NOTE]
    causes = _without_false_leads(in_order(faults))
    notes = in_order(each for each in findings if each.role is Role.NOTE)
    status: Literal["fault", "harmless", "unknown"] = "fault" if causes else "harmless"
    if not causes:
        strange = tuple(hit.line for hit in islice(_unexplained_errors(log, refused), _SHOWN))
        if strange or not (notes or placement.interpreters or any(map(log.has, HARMLESS))):
            status, causes = "unknown", (_unknown(strange),)
    else:
        causes = (_with_earlier_errors(causes, faults, log, refused), *causes[1:])
    return Explanation(status, causes, notes, placement.last.by_kernel(), placement.interpreters)


def _without_false_leads(causes: tuple[Cause, ...]) -> tuple[Cause, ...]:
    """Also leaves out a consequence that rests on the very lines of its cause."""
    return tuple(
        led
        for each, led in zip(causes, leading_to_the_board(causes), strict=True)
        if led is each or not set(each.evidence) <= set(causes[0].evidence)
    )


def _with_earlier_errors(
    causes: Sequence[Cause], faults: Sequence[RankedCause], log: SearchableLog, refused: Sequence[OpRefusal]
) -> Cause:
    """The root, led by the errors that hil does not know and that ran up to it. They may be the true cause."""
    root = causes[0]
    role, start = min((each.role, each.start) for each in faults if each.cause.code == root.code)
    if role is Role.SETUP:
        return root
    end, quoted = log.line_start(start), {line for cause in causes for line in cause.evidence}
    run: list[LogMatch] = []
    for hit in takewhile(lambda hit: hit.start < end, _unexplained_errors(log, refused)):
        if run and hit.start - run[-1].start > _SAME_FAILURE:
            run.clear()
        run.append(hit)
    lines = [hit.line for hit in run if hit.line not in quoted and not _HEADING.search(hit.line)][: _SHOWN // 2]
    if not lines or (role is Role.CAUSE and end - run[-1].start > _SAME_FAILURE):
        return root
    remedy = root.remedy if role is Role.CAUSE else f"{_FIRST_ERROR} {root.remedy[0].lower()}{root.remedy[1:]}"
    return replace(root, remedy=remedy, evidence=(*lines, *root.evidence))


def _idle(placement: LogPlacement) -> Iterator[RankedCause]:
    for kernel, nodes in placement.last.nodes.items():
        if not nodes:
            hit = placement.counts[kernel]
            hint = "The model has not been through neutron-converter. " if "Neutron" in kernel else ""
            message = f"{kernel} took no node, so the CPU runs the model."
            cause = Cause("nothing-delegated", message, hint + remedies.WHY_NOT_TAKEN, (hit.line,))
            yield RankedCause(Role.SYMPTOM, hit.start, cause)


def _threads_without_gain(log: SearchableLog, placement: LogPlacement) -> Iterator[RankedCause]:
    """Runs of benchmark_model on XNNPACK alone, one after another, where more threads changed nothing."""
    if not log.has("xnnpack delegate") or set(placement.counts) - {XNNPACK} or log.has("(?:gpu|external) delegate"):
        return
    runs, threads = [], 0
    for hit in log.find(_BENCHMARK):
        if "threads" in hit.groups:
            threads = int(hit.groups["threads"])
        elif threads:
            runs.append((threads, float(hit.groups["us"]), hit))
    for (few, before, first), (many, after, second) in pairwise(sorted(runs, key=lambda run: run[0])):
        if few == 1 < many and abs(after - before) <= _NO_GAIN * before:
            message = f"{many} threads take as long as one ({after:g} against {before:g} us): XNNPACK seems to use one."
            cause = Cause("threads-ignored", message, remedies.THREADS.format(threads=many), (first.line, second.line))
            yield RankedCause(Role.CAUSE, second.start, cause)


def _unexplained_errors(log: SearchableLog, refused: Sequence[OpRefusal]) -> Iterator[LogMatch]:
    notes = (signature.pattern for signature in SIGNATURES if signature.role is Role.NOTE)
    known = [re.compile(pattern) for pattern in ("|".join((*HARMLESS, _COUNTS, FRAME)), *notes)]
    blocks = [(hit.start, hit.start + len(hit.groups["block"]) + 60) for hit in islice(log.find(GPU_BLOCK), 99)]
    seen = set()
    for hit in log.find(_ALARMING):
        if hit.line not in seen and not any(start <= hit.start < end for start, end in blocks):
            seen.add(hit.line)
            explained = any(pattern.search(hit.line.lower()) for pattern in known)
            if not explained and not any(each.reason in hit.line for each in refused):
                yield hit


def _unknown(errors: tuple[str, ...]) -> Cause:
    message = (
        "The log has errors that hil does not know. These come first:"
        if errors
        else "Nothing in the log is known to hil."
    )
    remedy = "Give the whole of stderr, from the start of the program, or reproduce the fault with `hil run`."
    return Cause("unknown", message, remedy, errors)


def _fallback_note(placement: LogPlacement, refused: Sequence[OpRefusal]) -> Cause | None:
    """What the log says about the nodes that an accelerator left to the CPU."""
    tally = placement.last
    accelerators = {kernel: nodes for kernel, nodes in tally.nodes.items() if nodes and kernel != XNNPACK}
    left = (tally.total or 0) - sum(accelerators.values()) if accelerators else 0
    sentences = []
    if left > 0:
        sentences.append(f"{left} of {tally.total} nodes fell back from {' and '.join(accelerators)} to the CPU.")
    if refused:
        reasons = [f"{' or '.join(each.ops) or 'some op'} ({each.reason})" for each in refused]
        sentences.append(f"The delegate does not take: {'; '.join(reasons[:_REASONS_SHOWN])}.")
    if not sentences:
        return None
    lines = tuple(placement.counts[kernel].line for kernel in accelerators)
    return Cause("cpu-fallback", " ".join(sentences), _fallback_remedy(list(accelerators), left, placement), lines)


def _fallback_remedy(kernels: Sequence[str], left: int, placement: LogPlacement) -> str:
    see = "`hil run` lists the nodes that stay on the CPU, and `hil layers` shows what they cost."
    if left <= 0:
        return f"The log does not say how much of the model that is. {see}"
    if left <= max(_FEW_NODES, _SMALL_SHARE * (placement.last.total or 0)):
        return f"So few nodes are usually pre- and post-processing. {see}"
    if set(kernels).intersection(_COMPILED_GRAPHS) and not placement.last.compiled:
        return f"A compiled graph counts as one node, so only the converter's report gives the NPU's share. {see}"
    if GPU in kernels:
        return (
            "That is a large part of the model. The GPU delegate takes only its largest partition, so one op that it "
            f"refuses keeps supported ones on the CPU too. Replace that op, or raise `max_delegated_partitions`. {see}"
        )
    return f"That is a large part of the model. Replace the ops that the delegate refuses, or quantise them. {see}"
