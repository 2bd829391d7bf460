"""From a log to its causes, root first."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice

from hil.diagnosis import custom_ops, remedies
from hil.diagnosis.cause import Cause, Code
from hil.diagnosis.log import LogMatch, SearchableLog
from hil.diagnosis.log_placement import UNRESOLVED, Rollback
from hil.diagnosis.signatures import MISLEADING, REFUTED, SIGNATURES, LogSignature, Role

_MOST_HITS = 200  # a line that repeats says nothing new
_MOST_LINES = 6
_MISLEADING = re.compile("|".join(MISLEADING))
# A fault in one layer makes those above it fail too. The lowest comes first.
_LAYERS: tuple[tuple[Code, ...], ...] = (
    ("library-missing", "out-of-memory", "permission-denied", "version-mismatch", "wrong-target"),
    ("dsp-unavailable",),
    ("delegate-missing",),
    ("crash", "delegate-failed", "delegate-rollback", "nothing-delegated", "npu-fault"),
)
_LAYER_OF = {code: height for height, codes in enumerate(_LAYERS) for code in codes}
_FLEX_NODE = r"node number \d+ \((?P<op>flex\w+)\) failed to prepare"


@dataclass(frozen=True)
class RankedCause:
    role: Role
    start: int  # of its line: within one, a wrapper comes before the error that it wraps, so order says nothing
    cause: Cause
    library: str = ""  # the one that its line names


def signature_findings(log: SearchableLog, signatures: Iterable[LogSignature] = SIGNATURES) -> list[RankedCause]:
    """The most telling first, since the first finding of a code words its cause."""

    def rank(found: RankedCause) -> tuple[Role, int]:
        # An error sets off those after it. Symptoms all tell of one ending, so the table's order holds for them.
        return found.role, found.start if found.role < Role.SYMPTOM else 0

    return sorted(filter(None, (_finding(log, signature) for signature in signatures)), key=rank)


def _finding(log: SearchableLog, signature: LogSignature) -> RankedCause | None:
    telling = (hit for hit in log.find(signature.pattern) if not _MISLEADING.search(hit.line.lower()))
    hits = list(islice(telling, _MOST_HITS))
    if not hits or not log.has(signature.needs) or (signature.unless and log.has(signature.unless)):
        return None
    message = " ".join(_first_of_each_kind(signature.message.format(**hit.groups) for hit in hits)).strip()
    remedy, against = signature.remedy.format(**hits[0].groups), []
    for refuted in REFUTED:
        if refuted.remedy == signature.remedy and (against := list(islice(log.find(refuted.by), 1))):
            remedy = refuted.instead
            break
    cause = Cause(signature.code, message, remedy, _lines([*hits, *against]))
    return RankedCause(signature.role, log.line_start(hits[0].start), cause, hits[0].groups.get("library", ""))


def log_findings(log: SearchableLog, rollbacks: Sequence[Rollback]) -> list[RankedCause]:
    orphans = {rollback.orphan for rollback in rollbacks}
    findings = [*map(_rollback, rollbacks[-1:]), *_unresolved(log, orphans), *signature_findings(log)]
    if rollbacks and findings[0].role is Role.CAUSE:
        # The failure that set off a rollback is part of that story, not a cause before it.
        return [replace(each, role=Role.SYMPTOM) if each.cause.code == "delegate-failed" else each for each in findings]
    return findings


def in_order(findings: Iterable[RankedCause]) -> tuple[Cause, ...]:
    """One cause for each code, in the words of its first finding and with the lines of all of them."""
    by_code: dict[Code, list[RankedCause]] = {}
    for finding in findings:
        by_code.setdefault(finding.cause.code, []).append(finding)
    causes = []
    for group in sorted(by_code.values(), key=lambda group: min((each.role, each.start) for each in group)):
        lines = [line for each in sorted(group, key=lambda each: each.start) for line in each.cause.evidence]
        # A job gives the same line twice: bare as its error, and with a prefix in its log.
        whole = (line for line in lines if not any(other != line and other.endswith(line) for other in lines))
        causes.append(replace(group[0].cause, evidence=_first_distinct(whole)))
    return tuple(causes)


def leading_to_the_board(causes: tuple[Cause, ...]) -> tuple[Cause, ...]:
    """When the board or its software is at fault, the delegate fails as a result, and no node is to blame."""
    if not causes or causes[0].code not in _LAYER_OF:
        return causes
    root, follows = _LAYER_OF[causes[0].code], f"This follows from {causes[0].code}, so start there."
    return tuple(replace(each, remedy=follows) if _LAYER_OF.get(each.code, root) > root else each for each in causes)


def rollback_message(failed: str | None, removed: Sequence[str], orphans: Sequence[str]) -> str:
    if failed is None:
        message = "A delegate failed, and TFLite then removed every delegate."
    elif removed or orphans:
        others = " and ".join(removed) or "the one before it"
        message = f"{failed} failed first, and TFLite then removed every delegate, {others} too."
    else:
        message = f"{failed} failed, and TFLite removed it."
    if orphans:
        return f"{message} That {', '.join(orphans)} is unresolved is only the consequence."
    return f"{message} Any count of delegated nodes before that is void."


def _rollback(rollback: Rollback) -> RankedCause:
    message = rollback_message(rollback.failed, rollback.removed, [rollback.orphan] if rollback.orphan else [])
    cause = Cause("delegate-rollback", message, remedies.ROLLBACK, rollback.lines)
    # It is the heart of the matter when it costs a healthy delegate, and otherwise only what follows a failure.
    costly = rollback.failed and (rollback.removed or rollback.orphan)
    return RankedCause(Role.CAUSE if costly else Role.SYMPTOM, rollback.start + 1, cause)


def _unresolved(log: SearchableLog, orphans: set[str | None]) -> Iterator[RankedCause]:
    for pattern in (UNRESOLVED, _FLEX_NODE):
        hits = [hit for hit in islice(log.find(pattern), _MOST_HITS) if hit.groups["op"] not in orphans]
        for cause in custom_ops.unresolved(hit.groups["op"] for hit in hits):
            # A compiled graph is unresolved whenever its delegate is not there, so what failed before it says why.
            compiled = all(hit.groups["op"] in custom_ops.OWNERS for hit in hits)
            role = Role.SYMPTOM if compiled else Role.CAUSE
            yield RankedCause(role, log.line_start(hits[0].start), replace(cause, evidence=_lines(hits)))


def _lines(hits: Iterable[LogMatch]) -> tuple[str, ...]:
    return _first_distinct(hit.line for hit in hits)


def _first_of_each_kind(messages: Iterable[str]) -> tuple[str, ...]:
    """One sentence stands for all that differ from it only in a number. The log's lines have the others."""
    kinds: dict[str, str] = {}
    for message in messages:
        kinds.setdefault(re.sub(r"\b\d+\b", "", message), message)
    return _first_distinct(kinds.values())


def _first_distinct(texts: Iterable[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(texts))[:_MOST_LINES]
