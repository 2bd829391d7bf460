"""Runs a catalogue of op probes on a board, with the help of idle boards of the same kind."""

import hashlib
import json
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import hil
from hil.agent.tasks.graph_cache import without_cache
from hil.checks.parity.follow_up import run_a_copy
from hil.compiling import Compiler, giving_way
from hil.config import Document
from hil.config.secrets import redact
from hil.diagnosis.diagnose import describe_failure
from hil.errors import LabFault, UsageError
from hil.lab.health.known_good import MODEL
from hil.lab.inventory import Inventory
from hil.lab.inventory.board import Board
from hil.lab.lab import Lab
from hil.lab.session import Session
from hil.ops.probe import OpProbe
from hil.ops.store import TableStore, keep_faulty
from hil.ops.table import OpTable
from hil.protocol.codec import encode
from hil.protocol.job import Job
from hil.protocol.tasks import TapTask
from hil.runner.attempts import attempt
from hil.runner.prepared import PreparedCase
from hil.runner.probing import BatchOutcome, probe_batch
from hil.runner.siblings import Siblings
from hil.runner.snapshots import setup
from hil.runner.sweep_queue import BatchQueue
from hil.suite.schema import Settings

T = TypeVar("T")
_PURPOSE = "hil ops"


class Sweep:
    """One run of `hil ops`. `keys` are a case's keys for the delegates, engine, threads, deadline and compiler."""

    def __init__(self, inventory: Inventory, board: Board, keys: Mapping[str, Any]) -> None:
        if not board.has_agent:
            raise UsageError(f"board '{board.name}' runs benchmark_model, which does not say where each node ran.")
        self._inventory, self._board = inventory, board
        no_reference = {"inputs": {"random": 1}, "expect": {"parity": {"skip": "not compared"}}}
        given = Document(None, {"model": MODEL, **keys, **no_reference}).validate(Settings)
        self._settings = given.model_copy(update={"compile": None})
        self._job = self._job_for(board)
        timeout_s = self._job.first_invoke_timeout_s
        self._compiler = Compiler(given.compile.words, given.compile.folder, timeout_s) if given.compile else None

    def run(self, probes: Sequence[OpProbe], out: Path) -> OpTable:
        table = self._on_the_board(partial(self._sweep, probes))
        return replace(table, probes=keep_faulty(table.probes, probes, out))

    def remembered(self) -> OpTable | None:
        """Return the table that earlier sweeps made with the software that the board has now."""
        # The list keeps a missing table apart from the None that means that no board answered.
        return self._on_the_board(lambda session: [self._store(self._table_heading(session)).load()])[0]

    def _on_the_board(self, work: Callable[[Session], T]) -> T:
        with closing(Lab(self._inventory)) as lab:
            attempts = attempt(lab, [self._board], _PURPOSE, work)
        if attempts.value is None:
            raise LabFault(attempts.faults[-1])
        return attempts.value

    def _job_for(self, board: Board) -> Job:
        return replace(without_cache(PreparedCase(self._settings, board).base_job), task=TapTask())

    def _table_heading(self, session: Session) -> OpTable:
        """Make a table with no rows that describes the board's software. A small model is run to identify it."""
        evidence, job = run_a_copy(session, self._job), self._job
        if evidence.engine is None or any(each.state == "not-created" for each in evidence.delegates):
            raise UsageError(f"nothing can be probed on {session.board.name}: a job {describe_failure(evidence)}")
        info = evidence.board or session.info
        options = ([f"{key}={value}" for key, value in spec.options.items()] for spec in job.delegates)
        chain = tuple(redact(" ".join([spec.name, *own])) for spec, own in zip(job.delegates, options, strict=True))
        command = redact(self._compiler.command) if self._compiler else ""
        return OpTable(
            info.name, info.soc, info.simulated, job.engine, chain, command, setup(info, evidence), hil.__version__
        )

    def _store(self, heading: OpTable) -> TableStore:
        """Return the store for this software and job. Boards with the same software share a store."""
        job = encode(replace(self._job, timeout_s=0, first_invoke_timeout_s=0, threads=1))
        facts = [encode(replace(heading, board="")), job, self._compiler and self._compiler.identity]
        return TableStore(hashlib.sha256(json.dumps(facts, sort_keys=True).encode()).hexdigest()[:24])

    def _sweep(self, probes: Sequence[OpProbe], session: Session) -> OpTable:
        heading = self._table_heading(session)
        store = self._store(heading)
        work = BatchQueue(probes, store)

        def help_out(sibling: Session, must_leave: Callable[[], bool]) -> None:
            if replace(self._table_heading(sibling), board=heading.board) == heading:
                with giving_way(sibling.letting_go):
                    work.run_batches(partial(self._probe, sibling), must_leave)

        with Siblings(self._inventory, _PURPOSE).helping(session, self._siblings(), help_out, work.has_batches):
            while not work.is_done:  # A sibling may add batches, or hand back one that it did not finish.
                work.run_batches(partial(self._probe, session), lambda: False)
                work.wait()
        rows = tuple(work.rows[probe.name] for probe in probes)
        table = replace(heading, probes=rows, only_together=work.only_together())
        store.finish(table)
        return table

    def _probe(self, session: Session, probes: Sequence[OpProbe]) -> BatchOutcome:
        return probe_batch(probes, self._job, self._compiler, session)

    def _siblings(self) -> list[Board]:
        """Return the other boards of this SoC that would be sent exactly the same job."""
        alike = []
        for board in self._inventory.boards.values():
            with suppress(UsageError):  # The board lacks a delegate of the chain.
                if board is not self._board and board.soc == self._board.soc and board.has_agent:
                    alike += [board] if self._job_for(board) == self._job else []
        return alike
