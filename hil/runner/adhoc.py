"""One board for one command."""

from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hil.config import Document
from hil.errors import UsageError
from hil.lab.inventory import Inventory, load_inventory
from hil.lab.inventory.board import Board
from hil.lab.lab import Lab
from hil.lab.session import Session
from hil.protocol.evidence import Evidence
from hil.protocol.files import Sample
from hil.protocol.job import Job
from hil.runner.prepared import Prepared
from hil.suite.schema import Settings


@dataclass(frozen=True)
class Bench:
    session: Session

    @property
    def board(self) -> Board:
        return self.session.board

    def job(
        self, model_path: Path, delegates: Sequence[str], threads: int = 1, samples: tuple[Sample, ...] | None = None
    ) -> Job:
        return prepare(self.board, samples, model=model_path, delegates=list(delegates), threads=threads).base_job

    def run(self, job: Job) -> Evidence:
        return self.session.run(job)


def prepare(board: Board, samples: tuple[Sample, ...] | None = None, **settings: Any) -> Prepared:
    """`settings` are the keys of a case."""
    return Prepared(Document(None, settings).validate(Settings), board, samples=samples)


def prepare_one_run(board: Board, model: Path, **settings: Any) -> Prepared:
    """For a command that compares no outputs, and so needs no reference."""
    return prepare(board, model=model, inputs={"random": 1}, expect={"parity": {"skip": "not compared"}}, **settings)


def choose_board(boards: Path | None, name: str | None) -> tuple[Inventory, Board]:
    if name and not boards and Path("boards").is_dir():
        boards = Path("boards")
    inventory = load_inventory(boards)
    if name is None and len(inventory.boards) > 1:
        raise UsageError(f"{boards} has several boards. Name one with --board: {', '.join(inventory.boards)}.")
    return inventory, inventory.board(name or next(iter(inventory.boards)))


@contextmanager
def hold(inventory: Inventory, board: Board, purpose: str) -> Iterator[Bench]:
    with closing(Lab(inventory)) as lab, lab.lease([board], purpose) as session:
        yield Bench(session)


@contextmanager
def open_bench(boards: Path | None, board: str | None, purpose: str) -> Iterator[Bench]:
    with hold(*choose_board(boards, board), purpose) as bench:
        yield bench
