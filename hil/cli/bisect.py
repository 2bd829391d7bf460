"""`hil bisect`: the first node that a delegate gets wrong, and the exclusions that make the chain work."""

from functools import partial
from typing import NoReturn

from hil.checks.parity import CHECK as PARITY
from hil.cli import case_options as options
from hil.cli.common import BoardName, Boards, Compile, EngineOption, Exit, Json, finish
from hil.cli.record_options import REPORTS, Reports
from hil.compiling import CompileFailed
from hil.diagnosis.bisection import bisect
from hil.diagnosis.bisection_report import BisectedGraphs, bisection_json, bisection_lines, compile_failure_report
from hil.errors import UsageError
from hil.inputs.models import model_of
from hil.release.failed_boards import failed_on
from hil.runner.adhoc import hold, other_signatures_note, prepare_for_command
from hil.runner.bisecting import BisectionRunner
from hil.runner.inside_compiled import nodes_that_do_not_compile


def command(
    model: options.Failing,
    delegate: options.Delegates = None,
    source: options.Source = None,
    inputs: options.Inputs = None,
    max_steps: options.MaxSteps = None,
    max_abs: options.MaxAbs = None,
    threads: options.Threads = None,
    signature: options.Signature = None,
    timeout: options.Timeout = None,
    compile_command: Compile = None,
    boards: Boards = None,
    board: BoardName = None,
    reports: Reports = REPORTS,
    as_json: Json = False,
    engine: EngineOption = "tflite",
) -> None:
    """Find the nodes that a delegate gets wrong, or on which it fails, crashes or hangs."""
    given = options.case_keys(
        delegate, source, inputs, max_steps, max_abs, threads, signature, timeout, compile_command, engine
    )
    try:
        setup = prepare_for_command(model, boards, board, given, partial(failed_on, reports))
    except CompileFailed as failure:
        _bisect_the_compiler(failure, as_json)
    inventory, chosen, case, _ = setup
    if not case.base_job.delegates:
        raise UsageError("there is no delegate to bisect. Name one with --delegate.")
    graphs = BisectedGraphs(case.model.graph(case.settings.signature), case.uncompiled.graph(case.settings.signature))
    host_work = PARITY.prepare(case.settings.expect.parity, case)
    with hold(inventory, chosen, f"hil bisect {case.model_file.name}") as session:
        trials = BisectionRunner(session, case, host_work)
        found = bisect(case.delegates, graphs.run, trials)
        ran_on = session.info
    status = Exit.GOOD if trials.compares else Exit.INCONCLUSIVE
    note = trials.note if found.last.evidence.status == "ok" else ""  # The note is about outputs, so it needs some.
    line = found.working and trials.line_for(found.working)
    data = bisection_json(found, graphs, line or None) | {
        "note": note or None,
        "board": chosen.name,
        "simulated": ran_on.simulated,
    }
    lines = [
        options.heading(setup, ran_on),
        *bisection_lines(found, graphs, line or None),
        *filter(None, [note]),
        *other_signatures_note(case),
    ]
    finish(Exit.FINDING if found.culprits or found.first.causes else status, as_json=as_json, data=data, lines=lines)


def _bisect_the_compiler(failure: CompileFailed, as_json: bool) -> NoReturn:
    """Find the nodes that do not compile. This runs only the compiler, so it needs no board."""
    if not (failure.compiler and failure.model):
        raise failure
    model = model_of(failure.model)
    nodes = nodes_that_do_not_compile(model, 0, failure.compiler)
    data, lines = compile_failure_report(failure, model.subgraphs[0], nodes)
    finish(Exit.FINDING, as_json=as_json, data=data, lines=lines)
