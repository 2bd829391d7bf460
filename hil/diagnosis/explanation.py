"""All that can be told from a pasted log."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice, pairwise
from typing import Literal

from hil.diagnosis import remedies
from hil.diagnosis.cause import Cause
from hil.diagnosis.log import Log
from hil.diagnosis.log_causes import Finding, in_order, log_findings
from hil.diagnosis.log_placement import LogPlacement
from hil.diagnosis.signatures import HARMLESS, SIGNATURES, Role
from hil.model.ops import BUILTIN_CODES, CUSTOM, builtin_name

_XNNPACK = "TfLiteXNNPackDelegate"
_ALARMING = r"(?:error|exception)(?::|\]| \d| code)|\b(?:failed|fatal|panic|traceback)\b|<e>|\b[ef][ /]tflite\b"
_GPU_REFUSALS = r"not supported by gpu delegate:(?P<block>(?s:.{0,8000}?))operations will run on the gpu"
_BENCHMARK = (
    r"(?:num threads|threads used for cpu inference): \[(?P<threads>\d{1,4})\]"
    r"|inference \(avg\): (?P<us>\d+(?:\.\d+)?(?:e\+\d\d)?)"
)
# People paste their program with its log. A message in a print statement is one that may never have been printed.
_PRINTERS = r"f?printf|print(?:ln)?|puts|Log\.[a-z]|A?LOG\w{0,8}|logg(?:er|ing)\.\w{1,9}|raise \w{1,40}"
_STREAMS = r"cerr|cout|LOG\w{0,8}\(\w{1,9}\)"
_PRINT_STATEMENT = re.compile(rf"\b(?:(?:{_PRINTERS})\((?:\w{{1,20}}, ?)?f?|(?:{_STREAMS}) ?<< ?)[\"'\u201c].*")
# Where nodes went is no error, at whatever level it is logged.
_COUNTS = r"nodes delegated out of|node\(s\) with delegate|fallback unsupported op|refused by nnapi"
_NO_GAIN = 0.05
_SHOWN = 6


@dataclass(frozen=True)
class Explanation:
    status: Literal["fault", "harmless", "unknown"]
    causes: tuple[Cause, ...]
    notes: tuple[Cause, ...]  # no failure, but it may answer the question that the log was pasted with
    nodes_by_kernel: dict[str, int]
    interpreters: int


def explain(text: str) -> Explanation:
    log = Log(_PRINT_STATEMENT.sub("", text.replace("\r", "\n")))
    placement = LogPlacement(log)
    findings = [*log_findings(log, placement.rollbacks), *_idle(placement), *_fallbacks(log, placement)]
    findings += _threads_without_gain(log, placement)
    causes = in_order(each for each in findings if each.role is not Role.NOTE)
    notes = in_order(each for each in findings if each.role is Role.NOTE)
    status: Literal["fault", "harmless", "unknown"] = "fault" if causes else "harmless"
    if not causes:
        strange = tuple(islice(_unexplained_errors(log), _SHOWN))
        if strange or not (notes or placement.interpreters or any(map(log.has, HARMLESS))):
            status, causes = "unknown", (_unknown(strange),)
    return Explanation(status, causes, notes, placement.last.by_kernel(), placement.interpreters)


def _idle(placement: LogPlacement) -> Iterator[Finding]:
    for kernel, nodes in placement.last.nodes.items():
        if not nodes:
            hit = placement.counts[kernel]
            hint = "The model has not been through neutron-converter. " if "Neutron" in kernel else ""
            message = f"{kernel} took no node, so the CPU runs the model."
            cause = Cause("nothing-delegated", message, hint + remedies.WHY_NOT_TAKEN, (hit.line,))
            yield Finding(Role.SYMPTOM, hit.start, cause)


def _fallbacks(log: Log, placement: LogPlacement) -> Iterator[Finding]:
    tally = placement.last
    accelerators = {kernel: nodes for kernel, nodes in tally.nodes.items() if nodes and kernel != _XNNPACK}
    sentences, lines = [], [placement.counts[kernel].line for kernel in accelerators]
    if accelerators and tally.total and (left := tally.total - sum(accelerators.values())) > 0:
        sentences.append(f"{left} of {tally.total} nodes fell back from {' and '.join(accelerators)} to the CPU.")
    if refused := sorted(set(_refused_ops(log))):
        sentences.append(f"The delegate does not take: {', '.join(refused)}.")
    if sentences:
        remedy = "That is normal for pre- and post-processing. `hil run` lists the nodes, and `cpu_ops` pins them."
        yield Finding(Role.NOTE, 0, Cause("cpu-fallback", " ".join(sentences), remedy, tuple(lines)))


def _refused_ops(log: Log) -> Iterator[str]:
    for hit in log.find(r"fallback unsupported op (?P<code>\d{1,4}) to tflite"):
        code = int(hit.groups["code"])
        yield "a custom op (such as TFLite_Detection_PostProcess)" if code == CUSTOM else builtin_name(code)
    for hit in log.find(r"operator (?P<op>\w{1,60}) \(v\d+\) refused by nnapi delegate"):
        yield hit.groups["op"]
    for hit in islice(log.find(_GPU_REFUSALS), _SHOWN):
        names = re.findall(r"\b(CUSTOM [\w-]+|[A-Z][A-Z_\d]{1,40}): ", hit.groups["block"])
        yield from (name for name in names if name.startswith("CUSTOM ") or name in BUILTIN_CODES)


def _threads_without_gain(log: Log, placement: LogPlacement) -> Iterator[Finding]:
    """Runs of benchmark_model on XNNPACK alone, one after another, where more threads changed nothing."""
    if not log.has("xnnpack delegate") or set(placement.counts) - {_XNNPACK} or log.has("(?:gpu|external) delegate"):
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
            cause = Cause("threads-ignored", message, remedies.THREADS, (first.line, second.line))
            yield Finding(Role.CAUSE, second.start, cause)


def _unexplained_errors(log: Log) -> Iterator[str]:
    known = re.compile("|".join((*HARMLESS, _COUNTS)))
    notes = [signature.pattern for signature in SIGNATURES if signature.role is Role.NOTE]
    refusals = [(hit.start, hit.start + len(hit.groups["block"]) + 60) for hit in islice(log.find(_GPU_REFUSALS), 99)]
    seen = set()
    for hit in log.find(_ALARMING):
        if hit.line not in seen and not any(start <= hit.start < end for start, end in refusals):
            seen.add(hit.line)
            line = hit.line.lower()
            if not known.search(line) and not any(re.search(pattern, line) for pattern in notes):
                yield hit.line


def _unknown(errors: tuple[str, ...]) -> Cause:
    message = "The log has errors that hil does not know." if errors else "Nothing in the log is known to hil."
    remedy = "Give the whole of stderr, from the start of the program, or reproduce the fault with `hil run`."
    return Cause("unknown", message, remedy, errors)
