"""`hil bisect`: the first node that a delegate gets wrong, and the exclusions that make the chain work."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import typer

from hil.checks import Observation
from hil.checks.parity import CHECK as PARITY
from hil.cli.common import BoardName, Boards, Engine, Exit, Json, finish
from hil.diagnosis.bisection import Chain, Trial, bisect
from hil.diagnosis.bisection_report import bisection_json, bisection_lines
from hil.diagnosis.diagnose import diagnose
from hil.diagnosis.layer_errors import steps_apart, with_outputs
from hil.errors import UsageError
from hil.protocol.evidence import Evidence
from hil.protocol.files import Blob
from hil.runner.adhoc import Bench, choose_board, hold, prepare
from hil.runner.judge import job_failure, judge
from hil.runner.message import board_label
from hil.runner.prepared import Prepared
from hil.runner.reference import host_reference

_FENCE_REFUSED = ("exclude_nodes cannot work", "with exclude_nodes")


def command(
    model: Annotated[Path, typer.Argument(help="The .tflite file that goes wrong.")],
    delegate: Annotated[list[str] | None, typer.Option(help="The chain, in order. Default: the board's.")] = None,
    source: Annotated[Path | None, typer.Option(help="What the model was compiled from, as the reference.")] = None,
    inputs: Annotated[str | None, typer.Option(metavar="GLOB", help="Input files. Default: generated.")] = None,
    max_steps: Annotated[int | None, typer.Option(min=0, help="Tolerance, as for the parity check.")] = None,
    max_abs: Annotated[float | None, typer.Option(min=0, help="Tolerance, as for the parity check.")] = None,
    threads: Annotated[int, typer.Option(min=1, max=256)] = 1,
    signature: Annotated[str | None, typer.Option(help="The entry point, for a model with several.")] = None,
    timeout: Annotated[float, typer.Option(help="Seconds after which a phase counts as hung.")] = 60,
    boards: Boards = None,
    board: BoardName = None,
    as_json: Json = False,
    engine: Engine = "tflite",
) -> None:
    """Find the first node whose delegation gives wrong outputs, or fails, crashes or hangs."""
    inventory, chosen = choose_board(boards, board)
    limits = {key: value for key, value in (("max_steps", max_steps), ("max_abs", max_abs)) if value is not None}
    keys: dict[str, Any] = {
        "delegates": delegate or None,
        "engine": engine,
        "threads": threads,
        "signature": signature,
        "timeout_s": timeout,
    }
    fed = {"files": inputs} if inputs else {}
    prepared = prepare(chosen, model=model, source_model=source, inputs=fed, expect={"parity": limits}, **keys)
    if not prepared.base_job.delegates:
        raise UsageError("there is no delegate to bisect. Name one with --delegate.")
    graph = prepared.model.subgraphs[prepared.model.entry(signature).subgraph]
    with hold(inventory, chosen, f"hil bisect {model.name}") as bench:
        trials = _Trials(bench, prepared)
        found = bisect(prepared.delegates, graph, trials.run, trials.own_error)
        where = board_label(bench.session.info)
    status = (
        Exit.FINDING if found.culprits or found.first.causes else Exit.GOOD if trials.reference else Exit.INCONCLUSIVE
    )
    note = trials.note if found.last.evidence.status == "ok" else None  # it is about outputs
    data = bisection_json(found, graph) | {"note": note, "board": chosen.name, "simulated": chosen.simulated}
    lines = [f"{model.name} on {where}", *bisection_lines(found, graph), *filter(None, [note])]
    finish(status, as_json=as_json, data=data, lines=lines)


class _Trials:
    """Runs chains on the board, and judges their outputs as the parity check does."""

    def __init__(self, bench: Bench, prepared: Prepared) -> None:
        self._bench, self._prepared = bench, prepared
        self.reference, self.note = self._find_reference()

    def run(self, chain: Chain) -> Trial:
        job = replace(self._prepared.base_job, delegates=chain)
        evidence = self._bench.run(job)
        if any(words in evidence.error for words in _FENCE_REFUSED):
            raise UsageError(f"cannot bisect on {self._bench.board.name}: {evidence.error}")
        case = self._prepared
        verdict = job_failure(job, evidence, case.model)
        if verdict is None and self.reference:
            seen = Observation(job, evidence, case.model, case.source, prepared=self.reference)
            verdict = judge(PARITY, case.settings.expect.parity, seen)
            if constant := [cause for cause in verdict.causes if cause.code == "reference-constant"]:
                self.reference, self.note = None, f"Outputs were not compared: {constant[0].message} Try --inputs."
                verdict = None
        if verdict is None or verdict.outcome == "pass":
            # Right answers say nothing of a delegate that took no node.
            return Trial(evidence, None, diagnose(job, evidence, self._prepared.model))
        return Trial(evidence, verdict.summary, verdict.causes)

    def own_error(self, node: int, *chains: Chain) -> float | None:
        prepared = self._prepared
        graph = prepared.model.subgraphs[0]
        tensors = graph.tensors_at(graph.operators[node].outputs[:1]) if prepared.settings.signature is None else ()
        if not tensors or not graph.outputs or tensors[0].dtype == "string":
            return None
        exposed = Blob.of_bytes(with_outputs(prepared.model, [tensors[0].index]), prepared.model_file.name)
        ours, theirs = (self._bench.run(replace(prepared.base_job, model=exposed, delegates=each)) for each in chains)
        if not ours.status == theirs.status == "ok":
            return None
        return max(steps_apart(got, wanted) for (got,), (wanted,) in zip(ours.outputs, theirs.outputs, strict=True))

    def _find_reference(self) -> tuple[Evidence | None, str | None]:
        prepared, chain = self._prepared, self._prepared.delegates
        if (evidence := host_reference(prepared.source_job)).status == "ok":
            return evidence, None
        accelerated = any(spec.kind != "xnnpack" for spec in chain)
        if accelerated and (evidence := host_reference(prepared.source_job, xnnpack=True)).status == "ok":
            return evidence, "The reference is XNNPACK on the host, since plain kernels cannot run the model."
        why = "the host's plain kernels cannot run the model. A compiled graph is opaque: give --source to check it."
        if len(chain) > 1 and prepared.source is prepared.model:
            evidence = self._bench.run(replace(prepared.base_job, delegates=chain[:1]))
            if evidence.status == "ok":
                return evidence, f"Outputs were compared only with those of {chain[0].name} alone, since {why}"
        return None, f"Outputs were not compared, since {why}"
