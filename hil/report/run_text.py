"""The outcome of `hil run`, for the terminal and for programs."""

import statistics
from dataclasses import asdict
from typing import Any

from hil.checks.placement import off_accelerator, refusal_lines
from hil.diagnosis.cause import cause_lines
from hil.protocol.evidence import Evidence
from hil.protocol.placement import Placement
from hil.runner.message import board_label, log_lines
from hil.runner.single_run import SingleRun
from hil.text import count, table


def run_json(run: SingleRun) -> dict[str, Any]:
    evidence, times = run.evidence, run.evidence.invoke_ms
    return {
        "status": run.status,
        "phase": evidence.phase,
        "error": evidence.error,
        "signal": evidence.signal,
        "engine": evidence.engine and evidence.engine.kind,
        "runtime": evidence.engine and {"version": evidence.engine.version, "library": evidence.engine.library},
        "delegates": [
            {"name": each.name, "state": each.state, "status": each.status, "error": each.error}
            for each in evidence.delegates
        ],
        "placement": evidence.placement and asdict(evidence.placement),
        "unresolved_ops": list(evidence.unresolved_ops or ()),
        "causes": [cause.as_json() for cause in run.causes],
        "latency_ms": {"median": statistics.median(times) if times else None, "runs": len(times)},
        "log": evidence.log,
        "board": run.board.name,
        "simulated": (evidence.board or run.board).simulated,
    }


def run_lines(run: SingleRun, model_name: str) -> list[str]:
    if run.status == "lab-fault":
        return ["lab fault", *cause_lines(run.causes)]
    evidence = run.evidence
    where = board_label(evidence.board) if evidence.board else run.board.name
    on_cpu = off_accelerator(run.job, evidence.placement, run.model) if evidence.placement else ()
    lines = [f"{model_name} on {where}: {run.failure.summary if run.failure else 'ok'}", *_facts(evidence)]
    lines += [f"  {line}" for line in refusal_lines(on_cpu, run.model, evidence.log)]
    lines += cause_lines(run.causes)
    if run.failure:
        lines += log_lines("log", evidence.log)
    return lines


def _facts(evidence: Evidence) -> list[str]:
    rows = []
    if engine := evidence.engine:
        rows.append(("engine", f"{engine.kind} {engine.version} ({engine.library})"))
    if placement := evidence.placement:
        rows += [row for graph in (placement, *placement.subgraphs) for row in _placement_rows(graph)]
    if times := evidence.invoke_ms:
        rows.append(("latency", f"median {statistics.median(times):.3g} ms over {count(len(times), 'run')}"))
    return [f"  {line}" for line in table(rows)]


def _placement_rows(graph: Placement) -> list[tuple[str, str]]:
    prefix = f"subgraph {graph.subgraph}: " if graph.subgraph else ""
    total = count(graph.total_nodes, "node")
    rows = [
        (prefix + part.name, f"{len(part.node_indices)} of {total} in {count(part.partitions, 'partition')}")
        for part in graph.delegates
    ]
    if graph.undelegated:
        ops = ", ".join(sorted({node.op for node in graph.undelegated}))
        rows.append((f"{prefix}plain CPU", f"{len(graph.undelegated)} of {total}: {ops}"))
    return rows
