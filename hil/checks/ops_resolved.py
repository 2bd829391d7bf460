"""Checks that every custom and Flex op has a kernel, from the runtime, a delegate or the case's own library."""

from hil.checks import Observation
from hil.checks.board_check import BaseJobCheck
from hil.checks.verdict import Verdict
from hil.text import count


class OpsResolved(BaseJobCheck[None]):
    name, expectation = "ops_resolved", None

    def judge(self, expectation: None, seen: Observation) -> Verdict:
        unresolved = seen.evidence.unresolved_ops
        if unresolved is None:
            return Verdict("fail", "the board did not say which ops it resolved")
        if unresolved:
            return Verdict("fail", f"{count(len(unresolved), 'unresolved op')}: {', '.join(unresolved)}")
        entry = seen.model.entry(seen.job.signature)
        custom = sorted({op.name for op in seen.model.operators(entry.subgraph) if op.custom})
        return Verdict("pass", f"all ops resolved, including {', '.join(custom)}" if custom else "all ops resolved")


CHECK = OpsResolved()
