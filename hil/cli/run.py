"""`hil run`: one model on one board, with where it ran and how fast."""

import statistics
from dataclasses import asdict, replace
from pathlib import Path
from typing import Annotated, Any

import typer

from hil.checks.placement import off_accelerator, refusal_lines
from hil.cli.chain_options import chain_from
from hil.cli.common import BoardName, Boards, Compile, Engine, Exit, Json, finish
from hil.diagnosis.cause import Cause, cause_lines
from hil.diagnosis.diagnose import diagnose
from hil.errors import LabFault
from hil.protocol.evidence import Evidence
from hil.protocol.placement import Placement
from hil.protocol.tasks import InferTask
from hil.runner.adhoc import choose_board, hold, prepare
from hil.runner.judge import job_failure, lab_fault
from hil.runner.message import board_label, log_lines
from hil.text import count, table


def command(
    model: Annotated[Path, typer.Argument(help="A .tflite file.")],
    delegate: Annotated[list[str] | None, typer.Option(help="Repeat it for a chain, in order. Default: none.")] = None,
    option: Annotated[
        list[str] | None,
        typer.Option(metavar="[DELEGATE.]KEY=VALUE", help="An option of a delegate. Repeat it for more."),
    ] = None,
    exclude_nodes: Annotated[
        list[str] | None, typer.Option(metavar="[DELEGATE=]N,N", help="Nodes to keep a delegate off.")
    ] = None,
    inputs: Annotated[str | None, typer.Option(metavar="GLOB", help="Input files. Default: generated.")] = None,
    threads: Annotated[int, typer.Option(min=1, max=256)] = 1,
    runs: Annotated[int, typer.Option(min=1, max=100_000, help="Timed invokes.")] = 10,
    signature: Annotated[str | None, typer.Option(help="The entry point, for a model with several.")] = None,
    timeout: Annotated[float | None, typer.Option(help="Seconds for each phase. Default: 60; 300 to compile.")] = None,
    compile_command: Compile = None,
    boards: Boards = None,
    board: BoardName = None,
    as_json: Json = False,
    engine: Engine = "tflite",
) -> None:
    """Run a model, and show where its nodes ran and how long it took."""
    inventory, chosen = choose_board(boards, board)
    chain = chain_from(delegate or [], option or [], exclude_nodes or [])
    keys = {"delegates": chain, "threads": threads, "signature": signature, "timeout_s": timeout}
    # No outputs are compared, so no reference is needed.
    once = {
        "inputs": {"random": 1} if inputs is None else {"files": inputs},
        "expect": {"parity": {"skip": "not compared"}},
    }
    prepared = prepare(chosen, model=model, engine=engine, compile=compile_command, **keys, **once)
    job = replace(prepared.base_job, task=InferTask(timed_runs=runs))
    try:
        with hold(inventory, chosen, f"hil run {model.name}") as session:
            evidence = prepared.run(session, job)
    except LabFault as fault:
        causes = lab_fault((str(fault),)).causes
        data = _as_json("lab-fault", Evidence(), causes) | {"board": chosen.name, "simulated": chosen.simulated}
        finish(Exit.LAB_FAULT, as_json=as_json, data=data, lines=["lab fault", *cause_lines(causes)])
    failure = job_failure(job, evidence, prepared.model)
    causes = failure.causes if failure else diagnose(job, evidence, prepared.model)
    status = "failed" if failure and evidence.status == "ok" else evidence.status
    data = _as_json(status, evidence, causes) | {
        "board": chosen.name,
        "simulated": (evidence.board or chosen).simulated,
    }
    where = board_label(evidence.board) if evidence.board else chosen.name
    on_cpu = off_accelerator(job, evidence.placement, prepared.model) if evidence.placement else ()
    lines = [
        f"{model.name} on {where}: {failure.summary if failure else 'ok'}",
        *_facts(evidence),
        *(f"  {line}" for line in refusal_lines(on_cpu, prepared.model, evidence.log)),
        *cause_lines(causes),
    ]
    lines += log_lines("log", evidence.log) if failure else []
    finish(Exit.FINDING if failure or causes else Exit.GOOD, as_json=as_json, data=data, lines=lines)


def _as_json(status: str, evidence: Evidence, causes: tuple[Cause, ...]) -> dict[str, Any]:
    times = evidence.invoke_ms
    return {
        "status": status,
        "phase": evidence.phase,
        "error": evidence.error,
        "signal": evidence.signal,
        "engine": evidence.engine and evidence.engine.kind,
        "runtime": evidence.engine and {"version": evidence.engine.version, "library": evidence.engine.library},
        "delegates": [asdict(outcome) for outcome in evidence.delegates],
        "placement": evidence.placement and asdict(evidence.placement),
        "unresolved_ops": list(evidence.unresolved_ops or ()),
        "causes": [cause.as_json() for cause in causes],
        "latency_ms": {"median": statistics.median(times) if times else None, "runs": len(times)},
        "log": evidence.log,
    }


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
