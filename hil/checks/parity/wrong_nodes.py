"""Decides which wrong nodes fail a case, and words the node comparison for the verdict."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import replace

from hil.checks import Case
from hil.checks.parity.expectation import ParityExpectation
from hil.checks.parity.follow_up import FollowUp
from hil.compiling import SourceView
from hil.diagnosis.cause import Cause
from hil.diagnosis.exclusions import delegates_line, keep_off_the_npu, why_no_fence, without_nodes
from hil.nodes import NodeResult, describe_node
from hil.protocol.job import Job
from hil.text import count, some

_MOST_DESCRIBED = 8


class NodeVerdict:
    """The node comparison of one case. `by_default` lists the outputs that the user's own limits do not cover."""

    def __init__(
        self, expectation: ParityExpectation, case: Case, job: Job, found: FollowUp, by_default: Collection[int]
    ) -> None:
        self._case, self._job, self.follow_up, self._report = case, job, found, found.nodes
        self._subgraph = case.uncompiled.entry(job.signature).subgraph
        self._ignored = expectation.nodes.ignore if expectation.nodes else ()
        self.wrong = [each for each in self._report.wrong if each.node not in self._ignored]
        relevant = self._nodes_behind(by_default) if self.wrong else set()
        self.failing = [each for each in self.wrong if each.node in relevant]
        # If the wrong nodes are ignored or covered by the user's limits, so is the uninitialised memory behind them.
        self.uninitialised = found.uninitialised if self.failing or (by_default and not found.nodes.wrong) else None

    @property
    def prove_the_board(self) -> bool:
        """Whether every delegated node was compared, and at least one on each delegate could have failed."""
        report = self._report
        telling = {each.delegate for each in report.compared if not each.is_flat}
        left_out = any(each.delegate and each.node not in self._ignored for each in report.not_compared)
        return bool(telling) and not left_out and telling >= {each.delegate for each in report.compared} - {""}

    @property
    def are_all_right(self) -> bool:
        return self.prove_the_board and not self._report.wrong

    @property
    def are_the_sources(self) -> bool:
        return self._report.is_like_the_source

    @property
    def are_mostly_wrong(self) -> bool:
        delegated = [each for each in self._report.compared if each.delegate == self.failing[0].delegate]
        return len(self.failing) > max(2, len(delegated) / 2)

    def figures(self) -> dict[str, float]:
        first = {"first_wrong_node": self.wrong[0].node} if self.wrong else {}
        wrong = {"wrong_nodes": len(self.wrong)} if self._report.compared else {}
        return {"nodes_compared": len(self._report.compared), **wrong, **first}

    def summary(self) -> str:
        report = self._report
        if not report.compared:
            why = f", since {report.not_compared[0].reason}" if report.had_a_failed_job and report.not_compared else ""
            return f"no node was compared{why}"
        total = len(report.compared) + len(report.not_compared)
        right = len(report.compared) - len(report.wrong)
        words = f"all {total} nodes are right" if right == total > 1 else f"{right} of {count(total, 'node')} right"
        return (
            words
            + " against the file's own" * (not report.is_like_the_source)
            + " (from an earlier run)" * self.follow_up.is_recalled
        )

    def details(self) -> list[str]:
        report, left_out = self._report, defaultdict(list)
        if self.follow_up.why_no_nodes:
            return [f"nodes: not compared, since {self.follow_up.why_no_nodes}"]
        lines = [f"nodes: {len(report.compared)} compared, {len(report.wrong)} wrong"]
        if self.follow_up.is_recalled:
            lines[0] += (
                "; this is an earlier result, which stands since the board, the files and the outputs are the same"
            )
        if not report.is_like_the_source:
            lines.append(
                f"{self._job.model.name} is not quite its source, so only the outputs can show that it is right"
            )
        for node in report.not_compared:
            left_out[node.reason].append(node.node)
        lines += [f"not compared: {_listed(nodes)}, since {reason}" for reason, nodes in left_out.items()]
        if flat := [each.node for each in report.compared if each.is_flat]:
            lines.append(f"{_listed(flat)} met or gave one value throughout, so real inputs may test more")
        if report.right_alone:
            lines.append(f"{_listed(report.right_alone)} looked wrong in the tapped model, but not when run alone")
        for each in [each for each in report.wrong if each not in self.failing][:_MOST_DESCRIBED]:
            why = "it is listed under `nodes.ignore`" if each.node in self._ignored else "your limits cover the outputs"
            lines.append(f"note: {self._describe(each)}. That does not fail the case, since {why}")
        return lines

    def cause(self, outputs_agree: bool) -> Cause:
        first, *others = self.failing
        more = f" {count(len(others), 'more node')} {'is' if len(others) == 1 else 'are'} wrong." * bool(others)
        evidence = [self._describe(each) for each in others[:_MOST_DESCRIBED]]
        evidence += [f"and {_listed(each.node for each in others[_MOST_DESCRIBED:])}"] * (len(others) > _MOST_DESCRIBED)
        return Cause("wrong-node", f"{self._describe(first)}.{more}", self._remedy(outputs_agree), tuple(evidence))

    def _remedy(self, outputs_agree: bool) -> str:
        first = self.failing[0]
        if first.is_the_files_fault:
            return (
                f"The board computes {self._job.model.name} rightly, but that file's weights or options differ from "
                "the source's. Convert it again. If they differ on purpose, make it the case's `model`."
            )
        if not first.delegate:
            return "The board's own TFLite computes it otherwise than the host's. Try another build of that library."
        if self.are_mostly_wrong:
            return f"Most nodes on {first.delegate} are wrong, so suspect its driver, its firmware or its buffers."
        ignored = sorted({*self._ignored, *(each.node for each in self.failing)})
        is_harmless = outputs_agree and not self.uninitialised
        accept = f" To accept the error, write `parity: {{nodes: {{ignore: {ignored}}}}}`." * is_harmless
        if self._case.uncompiled.subgraphs[self._subgraph].operators[first.node].calls:
            return (
                f"The fault is in its body, where `exclude_nodes` does not reach. Leave {first.delegate} out.{accept}"
            )
        failing = self.failing
        if compiler := self._case.compiler:
            kept = SourceView(self._case.uncompiled, self._case.model, self._job.signature).kept
            if first.node not in kept:
                graph = self._case.uncompiled.subgraphs[self._subgraph]
                return keep_off_the_npu(graph, first.node, compiler.name) + accept
            # `exclude_nodes` counts the nodes of the compiled file.
            failing = [replace(each, node=kept[each.node]) for each in failing if each.node in kept]
        if reason := why_no_fence(next(spec for spec in self._job.delegates if spec.name == first.delegate)):
            return f"Report it to the vendor with the small model that `hil reduce` writes, since {reason}.{accept}"
        line = delegates_line(without_nodes(self._job.delegates, failing), self._case.settings.delegates or ())
        return (
            f"Run it elsewhere with `{line}`, which `hil bisect` and this test's name will try. "
            f"`hil reduce` writes a small model for the vendor.{accept}"
        )

    def _describe(self, result: NodeResult) -> str:
        node = describe_node(self._case.uncompiled, self._subgraph, result.node)
        return f"{node} on {result.delegate or 'the plain kernels'}: {result.text}"

    def _nodes_behind(self, positions: Collection[int]) -> set[int]:
        """Return the nodes that the outputs at `positions` depend on.

        All nodes count if the model has state, or if the file is not the source and so may order its outputs otherwise.
        """
        model, entry = self._case.uncompiled, self._case.uncompiled.entry(self._job.signature)
        operators = model.subgraphs[self._subgraph].operators
        if positions and (model is not self._case.source or model.is_stateful):
            return {op.index for op in operators}
        needed, nodes = {entry.outputs[position].index for position in positions}, set()
        for op in reversed(operators):
            if needed.intersection(op.outputs):
                nodes.add(op.index)
                needed.update(op.inputs)
        return nodes


def _listed(nodes: Iterable[int]) -> str:
    """List node numbers with consecutive ones joined, as in `nodes 3, 7 to 20`."""
    runs: list[list[int]] = []
    for node in nodes:
        if runs and node == runs[-1][-1] + 1:
            runs[-1].append(node)
        else:
            runs.append([node])
    parts = [f"{run[0]} to {run[-1]}" if len(run) > 2 else ", ".join(map(str, run)) for run in runs]
    return f"node{'s' * (sum(map(len, runs)) > 1)} {some(parts, 20)}"
