"""Runs one model on one board for `hil run`, and compares its outputs with nothing."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from hil.checks import Verdict
from hil.diagnosis.cause import Cause
from hil.diagnosis.diagnose import diagnose
from hil.errors import LabFault
from hil.lab.inventory import Board, Inventory
from hil.model import Model
from hil.protocol.evidence import Evidence
from hil.protocol.job import Job
from hil.protocol.tasks import InferTask
from hil.runner.adhoc import hold, prepare
from hil.runner.judge import job_failure, lab_fault


@dataclass(frozen=True)
class SingleRun:
    board: Board
    model: Model
    job: Job
    status: str  # This is the evidence's status, or `failed` or `lab-fault`.
    evidence: Evidence
    causes: tuple[Cause, ...]
    failure: Verdict | None = None


def run_once(
    inventory: Inventory, board: Board, model: Path, keys: dict[str, Any], inputs: str | None, timed_runs: int
) -> SingleRun:
    """`keys` are those of a case in a suite. `inputs` is a glob of files, without which one input is generated."""
    prepared = prepare(
        board,
        model=model,
        **keys,
        inputs={"random": 1} if inputs is None else {"files": inputs},
        expect={"parity": {"skip": "not compared"}},  # This saves making a reference on the host.
    )
    job = replace(prepared.base_job, task=InferTask(timed_runs=timed_runs))
    try:
        with hold(inventory, board, f"hil run {model.name}") as session:
            evidence = prepared.run(session, job)
    except LabFault as fault:
        return SingleRun(board, prepared.model, job, "lab-fault", Evidence(), lab_fault((str(fault),)).causes)
    if failure := job_failure(job, evidence, prepared.model):
        status = "failed" if evidence.status == "ok" else evidence.status
        return SingleRun(board, prepared.model, job, status, evidence, failure.causes, failure)
    return SingleRun(board, prepared.model, job, evidence.status, evidence, diagnose(job, evidence, prepared.model))
