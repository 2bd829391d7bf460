"""A reduction from start to end: it runs, and its files are written if they give away no more than the user allows."""

from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from hil.checks.parity import CHECK as PARITY
from hil.compiling import Compiler
from hil.protocol.board import BoardInfo
from hil.protocol.files import Blob
from hil.reduction.files import WrittenFiles, free_folder, write_files
from hil.reduction.reducing import Reduction, reduce_case, reduce_for_compiler
from hil.runner.adhoc import CommandCase, hold


@dataclass(frozen=True)
class ReductionOutcome:
    reduction: Reduction
    withheld: list[str]  # The real `weights` or `inputs` that the fault needs, and that the user did not allow.
    written: WrittenFiles | None


def reduce_on_board(
    setup: CommandCase, out: Path | None, may_keep: Collection[str]
) -> tuple[ReductionOutcome, BoardInfo]:
    """`may_keep` has `weights` or `inputs` if the files may hold the real ones. Also return the board as it ran."""
    case = setup.case
    host_work = PARITY.prepare(case.settings.expect.parity, case)
    with hold(setup.inventory, setup.board, f"hil reduce {case.model_file.name}") as session:
        reduction, ran_on = reduce_case(session, case, host_work), session.info
    return _write_if_allowed(reduction, case.compiler, out, may_keep), ran_on


def reduce_compile_failure(
    model: Blob, compiler: Compiler, out: Path | None, may_keep: Collection[str]
) -> ReductionOutcome:
    return _write_if_allowed(reduce_for_compiler(model, compiler), compiler, out, may_keep)


def _write_if_allowed(
    reduction: Reduction, compiler: Compiler | None, out: Path | None, may_keep: Collection[str]
) -> ReductionOutcome:
    withheld: list[str] = [each for each in reduction.needs if each not in may_keep]
    written = None
    if reduction.failure and not withheld:
        written = write_files(free_folder(out), reduction.failure, reduction.needs, compiler)
    return ReductionOutcome(reduction, withheld, written)
